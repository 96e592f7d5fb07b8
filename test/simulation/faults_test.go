package simulation

import (
	"slices"
	"time"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// setup is what stays the same throughout a schedule.
type setup struct {
	sabotage           sabotage
	drift, mixedLeases bool
	// caches lets the ring be Whole, and oldShards is the share of shards that cannot serve that.
	caches    bool
	oldShards float64
	// locked makes the shards hold the leader lock, against unsharded leaders.
	locked bool
	// evidence puts the shards in pods. balancing gives them load and weights, and drains some.
	evidence, balancing bool
	weights             map[string]int
	// offers is the share of shards that can decline a move. In looping, each that opens one starts background work.
	offers    float64
	looping   partition.Set
	lossRate  float64
	faults    []fault
	stepSizes []int
}

var shardNames = []string{"s-1", "s-11", "s-2", "s-3", "s-4"}

type fault struct {
	name   string
	inject func(w *world)
}

// onShard makes a fault that strikes one running shard.
func onShard(name string, inject func(w *world, s *shard)) fault {
	return fault{name, func(w *world) {
		if running := w.running(); len(running) > 0 {
			s := pick(w, running...)
			w.count(s.name, name)
			inject(w, s)
		}
	}}
}

func onSharder(name string, inject func(w *world, s *sharder)) fault {
	return fault{name, func(w *world) {
		if len(w.sharders) > 0 {
			s := pick(w, w.sharders...)
			w.count(s.name, name)
			inject(w, s)
		}
	}}
}

func onLease(name string, inject func(w *world, l protocol.Lease)) fault {
	return fault{name, func(w *world) {
		if len(w.api.leases) > 0 {
			l := pick(w, w.api.leases...)
			w.count(string(l.UID), name)
			inject(w, *l)
		}
	}}
}

func onWorld(name string, inject func(w *world)) fault {
	return fault{name, func(w *world) {
		w.count("world", name)
		inject(w)
	}}
}

// spell is how long a fault lasts: a moment, or about as long as a fence or an expiry takes, or more.
func (w *world) spell() time.Duration {
	d := pick(w, w.upTo(lease/5), lease/2+w.upTo(lease*2/3), w.upTo(longestSpell))
	w.logf("", "   for %s", d)
	return d
}

const longestSpell = 3 * lease

func staleWatch(w *world, p *process) {
	if s := pick(w, p.streams...); w.chance(0.5) {
		s.lag(w.spell())
	} else {
		s.interrupt(w.spell())
	}
}

func restartLater(w *world, s *shard) {
	if w.chance(0.7) {
		w.after(w.upTo(pick(w, lease/10, lease)), nil, func() { w.startShard(s.opts.Name) })
	}
}

var (
	commonFaults = []fault{
		onWorld("shard started", func(w *world) { w.startShard(pick(w, shardNames...)) }),
		onShard("shard stopped", func(w *world, s *shard) { s.stop(); restartLater(w, s) }),
		onShard("shard crashed", func(w *world, s *shard) { s.exit(); restartLater(w, s) }),
		onShard("shard paused", func(w *world, s *shard) { s.pause(w.spell()) }),
		onShard("shard cut off", func(w *world, s *shard) { s.cutUntil = w.now + w.spell() }),
		onShard("shard's watch stale", func(w *world, s *shard) { staleWatch(w, &s.process) }),
		onShard("shard misses a move", func(w *world, s *shard) {
			s.tableWatch.lag(longestSpell)
			w.startShard(pick(w, shardNames...))
		}),
		onSharder("sharder crashed", func(w *world, s *sharder) { s.exit(); w.after(w.spell(), nil, w.startSharder) }),
		onSharder("sharder paused", func(w *world, s *sharder) { s.pause(w.spell()) }),
		onSharder("sharder cut off", func(w *world, s *sharder) { s.cutUntil = w.now + w.spell() }),
		onSharder("sharder's watch stale", func(w *world, s *sharder) { staleWatch(w, &s.process) }),
		onWorld("second leader", func(w *world) {
			if len(w.sharders) < 2 {
				w.startSharder()
			}
		}),
		onWorld("API server away", func(w *world) { w.downUntil = w.now + w.spell() }),
	}
	// leaseFaults erase the evidence of a shard.
	leaseFaults = []fault{
		onLease("Lease deleted", func(w *world, l protocol.Lease) { w.api.deleteLease(l.UID) }),
		onLease("Lease unlabelled", func(w *world, l protocol.Lease) {
			if !l.Ended() {
				l.Ring, l.Report, l.Problem = "", protocol.Report{}, "no label"
				w.api.updateLease(l)
			}
		}),
		onLease("report garbled", func(w *world, l protocol.Lease) {
			l.Report, l.Problem = protocol.Report{}, "garbled"
			w.api.updateLease(l)
		}),
	}
	tableFault = onWorld("table deleted", func(w *world) { w.api.setTable(nil) })
	ringFault  = onWorld("ring made again", func(w *world) {
		w.api.setRing(nil)
		w.after(w.upTo(pick(w, lease/100, lease)), nil, func() {
			if w.api.ring == nil {
				w.api.createRing()
			}
		})
	})
)

// chooseFaults gives a schedule some of the faults, so that rare ones meet more often than if each
// schedule had them all. It leaves out only the cases that docs/internals/protocol.md lists as limits.
func (w *world) chooseFaults() {
	w.drift, w.lossRate = w.chance(0.7), pick(w, 0, 0.02, 0.1, 0.3)
	w.stepSizes = pick(w, nil, []int{0, 1, 3}, []int{2})
	var all []fault
	switch w.rand.IntN(4) {
	case 0:
		w.mixedLeases, all = true, slices.Concat(commonFaults, []fault{tableFault, ringFault})
	case 1:
		w.mixedLeases, all = true, slices.Concat(commonFaults, leaseFaults)
	default:
		all = slices.Concat(commonFaults, leaseFaults, []fault{leaseFaults[0], tableFault, tableFault})
	}
	if w.caches = w.chance(0.5); w.caches {
		w.oldShards, all = pick(w, 0, 0.3), slices.Concat(all, cacheFaults, cacheFaults)
	}
	if w.locked = w.chance(0.3); w.locked {
		all = slices.Concat(all, lockFaults, lockFaults[:2])
	}
	if w.evidence = w.chance(0.5); w.evidence {
		all = slices.Concat(all, evidenceFaults)
	}
	if w.balancing = w.chance(0.3); w.balancing {
		w.weights = pick(w, nil, map[string]int{shardNames[1]: 10, shardNames[2]: 250})
		all = slices.Concat(all, balanceFaults, balanceFaults)
	}
	if w.offers = pick(w, 0, 0.7, 1, 1); w.offers > 0 {
		all = slices.Concat(all, offerFaults, offerFaults)
		w.looping = pick(w, partition.Set{}, partition.Set{}, partition.Of(0, 2, 7, 12, 15, 40, 41, 60), partition.First(61))
	}
	for len(w.faults) == 0 {
		w.faults = slices.DeleteFunc(slices.Clone(all), func(fault) bool { return w.chance(0.45) })
	}
}
