package simulation

import (
	"strconv"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

const (
	mixedModes = "open in different modes"
	staleGrant = "is granted as accounted for"
	// resource is the one that simulated reconciles write to.
	resource = "things"
)

var cacheFaults = []fault{
	onWorld("cache changed", func(w *world) {
		if w.api.ring == nil {
			return
		}
		w.recalled = true
		ring := w.api.ring.DeepCopy()
		ring.Generation++
		ring.Spec.Cache = map[bool]v1alpha1.Cache{true: v1alpha1.CacheShare, false: v1alpha1.CacheWhole}[ring.Spec.Cache == v1alpha1.CacheWhole]
		w.api.setRing(ring)
		w.after(w.upTo(pick(w, lease/100, lease)), nil, func() { w.api.markReady(ring) })
	}),
	// While its watch skips ahead, a shard can lose a partition and be granted it again.
	onShard("shard misses a round trip", func(w *world, s *shard) {
		visitor := w.startShard(pick(w, shardNames...))
		s.onLoss = func() {
			if !w.faulty {
				return
			}
			s.tableWatch.interrupt(2 * lease)
			w.after(lease/10, nil, visitor.exit)
			w.after(lease*3/2, nil, pick(w, s.stop, func() { w.startShard(pick(w, shardNames...)) }))
		}
	}),
}

// markReady is the labeller's verdict on one generation of the ring.
func (a *apiServer) markReady(of *v1alpha1.ControllerRing) {
	if a.ring != nil && a.ring.UID == of.UID && a.ring.Generation == of.Generation {
		ring := a.ring.DeepCopy()
		meta.SetStatusCondition(&ring.Status.Conditions, metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, ObservedGeneration: ring.Generation})
		a.setRing(ring)
	}
}

// write lands a write in a partition, and returns its resource version.
func (w *world) write(p int) int {
	w.revision++
	w.lastWrite[p] = w.revision
	return w.revision
}

func versionOf(written protocol.Written) int {
	version, _ := strconv.Atoi(written.Versions()[resource])
	return version
}

// passBarrier is what a shard waits for before it works in gained partitions. Its cache is never further.
func (s *shard) passBarrier(gained partition.Set) {
	if s.version = max(s.version, versionOf(s.grant.Written)); !gained.Minus(s.grant.Accounted).Empty() {
		s.version = s.w.revision
	}
}

func (s *shard) written() protocol.Written {
	if s.version == 0 || s.w.sabotage == brokenAccount {
		return ""
	}
	return protocol.Versions{resource: strconv.Itoa(s.version)}.Written()
}

// checkAccount is the third promise, for a table that replaces another.
func (w *world) checkAccount(before, table *protocol.Table) {
	if before.Whole != table.Whole {
		w.count("api", "mode changed")
	}
	for i := range table.Rows {
		granted := table.Rows[i].Granted.Intersect(table.Accounted)
		if row := before.Row(table.Rows[i].LeaseUID); row != nil {
			granted = granted.Minus(row.Granted).Minus(row.Offered) // What was declined has had no other owner.
		}
		for p := range granted.All() {
			w.seen["accounted grant"]++
			if version := versionOf(table.Written); version < w.lastWrite[p] {
				w.fail("partition %d %s up to version %d, but was written at %d", p, staleGrant, version, w.lastWrite[p])
			}
		}
	}
}

// replaceUnable is the user's answer to a Balanced message that names shards.
func (w *world) replaceUnable() {
	if w.api.ring == nil || w.api.ring.Spec.Cache != v1alpha1.CacheWhole {
		return
	}
	for _, s := range w.running() {
		if !s.opts.Whole {
			s.stop()
		}
	}
}

// Random schedules seldom leave a crashed shard's writes as the latest for this long.
func TestShardDoesNotAccountForAnOwnerThatItMissed(t *testing.T) {
	for name, end := range map[string]func(w *world, s *shard){
		"it leaves":          func(_ *world, s *shard) { s.stop() },
		"it is revoked anew": func(*world, *shard) {},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(1, true)
			w.api.createRing()
			w.api.ring.Spec = v1alpha1.ControllerRingSpec{LeaseNamespace: namespace, Partitions: 8, Cache: v1alpha1.CacheWhole}
			w.startSharder()
			s := w.startShard("stays")
			w.runFor(lease)

			s.onLoss = func() { s.tableWatch.interrupt(2 * lease) }
			visitor := w.startShard("visitor")
			w.runFor(lease / 10)
			visitor.exit()
			w.runFor(lease * 3 / 2)
			end(w, s)
			next := w.startShard("next")
			if w.runFor(lease); w.violation != nil || w.seen["accounted grant"] == 0 || next.open().Empty() {
				report(t, 1, w)
			}
		})
	}
}
