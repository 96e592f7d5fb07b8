package fullstack

import (
	"time"

	"github.com/ringshard/ringshard/api/v1alpha1"
)

type fault struct {
	name   string
	inject func(w *world, lasts time.Duration)
}

func entry(main string, controlled ...string) (r v1alpha1.RingResource) {
	r.Resource = main
	for _, name := range controlled {
		r.ControlledResources = append(r.ControlledResources, v1alpha1.GroupResource{Resource: name})
	}
	return r
}

var rightResources = []v1alpha1.RingResource{entry(secrets, configMaps)}

// onShard makes a fault that strikes one shard. The first is never scaled away.
func onShard(name string, inject func(w *world, p *process, lasts time.Duration)) fault {
	return fault{name, func(w *world, lasts time.Duration) {
		p := pick(w, w.shards[:]...)
		if p == nil {
			p = w.shards[0]
		}
		w.logf("   on %s", p.name)
		inject(w, p, lasts)
	}}
}

func impairing(how impairment) fault {
	return onShard(string(how), func(w *world, p *process, lasts time.Duration) {
		p.impair(how, lasts)
		w.lasts(lasts)
	})
}

func listing(name string, resources ...v1alpha1.RingResource) fault {
	return fault{name, func(w *world, lasts time.Duration) {
		w.edit(func(spec *v1alpha1.ControllerRingSpec) { spec.Resources = resources })
		w.after(lasts, func() {
			w.logf("** the resources are corrected")
			w.edit(func(spec *v1alpha1.ControllerRingSpec) { spec.Resources = rightResources })
		})
	}}
}

var (
	// moves are in every schedule, since most faults do harm only when they meet one.
	moves = []fault{
		onShard("shard stopped", func(_ *world, p *process, _ time.Duration) { p.stop() }),
		onShard("shard crashed", func(_ *world, p *process, _ time.Duration) { p.kill() }),
		{"scaled", func(w *world, _ time.Duration) {
			if i := 1 + w.rand.IntN(len(w.shards)-1); w.shards[i] == nil {
				w.shards[i] = w.startShard(shardName(i))
			} else {
				w.shards[i].stop()
				w.shards[i] = nil
			}
		}},
	}
	mishaps = []fault{
		impairing(cutOff), impairing(slowLists), impairing(failingLists), impairing(deniedWatches), impairing(briefWatches), impairing(hungWatches),
		impairing(staleRing), impairing(staleTable), impairing(hungWorkers), impairing(busyWorkers), impairing(hungHandler),
		listing("main resource mistyped", entry("secretz", configMaps)),
		listing("resource without a controller", entry(secrets, configMaps), entry(configMaps)),
		{"cache changed", func(w *world, _ time.Duration) {
			w.edit(func(spec *v1alpha1.ControllerRingSpec) {
				spec.Cache = map[bool]v1alpha1.Cache{true: v1alpha1.CacheShare, false: v1alpha1.CacheWhole}[spec.Cache == v1alpha1.CacheWhole]
			})
		}},
		{"too few partitions allowed", func(w *world, lasts time.Duration) {
			w.edit(func(spec *v1alpha1.ControllerRingSpec) { spec.MaxPartitionsPerShard = new(int32(2)) })
			w.after(lasts, func() { w.edit(func(spec *v1alpha1.ControllerRingSpec) { spec.MaxPartitionsPerShard = nil }) })
		}},
		{"sharder down", func(w *world, lasts time.Duration) {
			if !w.sharder.dead.Load() {
				w.sharder.kill()
				w.after(lasts, func() { w.sharder = w.startSharder() })
			}
		}},
		{"compaction", func(w *world, _ time.Duration) { w.changeObjects((*store).compact) }},
	}
	// Each schedule has one of these. A resource that is not the ring's has controller-runtime's cache,
	// which a restore leaves stale, sharded or not.
	restoreFault = fault{"etcd restored", func(w *world, lasts time.Duration) {
		if w.restoring {
			return
		}
		var restore func()
		w.restoring = true
		w.changeObjects(func(s *store) { restore = s.snapshot() })
		w.after(lasts, func() {
			w.logf("** the snapshot is restored")
			w.restoring = false
			w.changeObjects(func(*store) { restore() })
		})
	}}
	looseChildrenFault = listing("controlled resource removed", entry(secrets))
)
