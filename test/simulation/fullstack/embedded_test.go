package fullstack

import (
	"encoding/json"
	"slices"
	"strconv"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/cli/ringstatus"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

var tableKey = key{"leases", namespace, ringName + protocol.TableSuffix}

// embeddedRing also returns the revision of its last change, and what `ringshard status` makes of the planner.
func (w *world) embeddedRing() (ring *v1alpha1.ControllerRing, table *protocol.Table, revision int, planner ringstatus.SharderState) {
	w.api.system.Lock()
	defer w.api.system.Unlock()
	ring, table = protocol.EmbeddedRing(namespace, ringName, nil), &protocol.Table{}
	var leases []protocol.Lease
	for k, stored := range w.api.system.objects {
		if k.resource != tableKey.resource {
			continue
		}
		obj := &coordinationv1.Lease{}
		utilruntime.Must(json.Unmarshal(stored.json, obj))
		if k == tableKey {
			ring, table = protocol.ParseTableLease(obj)
			revision = stored.revision
		} else if lease := protocol.ParseLease(obj); lease.Embedded {
			leases = append(leases, lease)
		}
	}
	return ring, table, revision, ringstatus.JudgePlanner(ring, leases, time.Now()).State
}

// planner returns the shard of the first row, or else the first shard.
func (w *world) planner() *process {
	_, table, _, _ := w.embeddedRing()
	for _, p := range w.shards {
		if p != nil && len(table.Rows) > 0 && p.name == table.Rows[0].Shard {
			return p
		}
	}
	return w.shards[0]
}

func onPlanner(how impairment) fault {
	return fault{"planner: " + string(how), func(w *world, lasts time.Duration) {
		w.planner().impair(how, lasts)
		w.lasts(lasts)
	}}
}

func onTable(name string, spoil func(*store)) fault {
	return fault{name, func(w *world, _ time.Duration) {
		w.api.system.Lock()
		defer w.api.system.Unlock()
		spoil(w.api.system)
	}}
}

var (
	plannerLosses = []fault{
		{"planner: killed", func(w *world, _ time.Duration) { w.planner().kill() }}, onPlanner(heldLeases), onPlanner(cutOff),
	}
	embeddedFaults = slices.Concat(moves, plannerLosses, []fault{
		impairing(cutOff), impairing(heldLeases), impairing(usurping),
		{"planner: stopped", func(w *world, _ time.Duration) { w.planner().stop() }},
		onTable("table deleted", func(s *store) { s.remove(tableKey) }),
		onTable("table garbled", func(s *store) {
			if stored := s.objects[tableKey]; stored != nil {
				obj := stored.DeepCopy()
				obj.SetAnnotations(map[string]string{"ringshard.dev/state": "{"})
				s.put(tableKey, obj)
			}
		}),
	})
)

func TestEmbeddedSchedules(t *testing.T) {
	for i := range uint64(*schedules) {
		t.Run(strconv.FormatUint(*firstSeed+i, 10), func(t *testing.T) {
			t.Parallel()
			inWorld(t, *firstSeed+i, func(w *world) {
				w.embedded = true
				w.start(1 + w.rand.IntN(3))
				w.inflict(embeddedFaults)
			}).mustPass(t)
		})
	}
}

func TestEmbeddedFailover(t *testing.T) {
	other := fault{"another shard killed", func(w *world, _ time.Duration) {
		w.shards[(slices.Index(w.shards[:], w.planner())+1)%3].kill()
	}}
	for _, f := range append(plannerLosses, other) {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			inWorld(t, 1, func(w *world) {
				w.embedded, w.quiet = true, true
				w.start(3)
				w.runFor(2 * lease)
				f.inject(w, 2*lease)
				// By then the victim has fenced itself.
				w.runFor(lease - 4*tick)
				for i := range objects {
					w.set(secrets, i)
				}
				w.runFor(tick / 2)
				if k, _ := w.oldestChange(); k == (key{}) {
					w.fail("no change waits for the victim")
				}
				w.runFor(7*tick - tick/2)
				if k, _ := w.oldestChange(); k != (key{}) {
					w.fail("%v waits 3 s after the lease duration", k)
				}
				w.comeToRest()
			}).mustPass(t)
		})
	}
}

func TestEveryShardPlansAtOnce(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.embedded = true
		w.start(3)
		w.runFor(2 * lease)
		planners := slices.Clone(w.shards[:3])
		for _, p := range planners {
			p.impair(usurping, 10*lease)
			p.tableWrites.Store(0)
		}
		for range 3 {
			w.shards[3] = w.startShard(shardName(3))
			w.runFor(lease)
			w.shards[3].kill()
			w.shards[3] = nil
			w.runFor(2 * lease)
		}
		for _, p := range planners {
			if p.tableWrites.Load() == 0 {
				w.fail("%s has not tried to write the table", p.name)
			}
		}
		w.comeToRest()
	}).mustPass(t)
}
