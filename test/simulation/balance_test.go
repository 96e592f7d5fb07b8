package simulation

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

var balanceFaults = []fault{
	onShard("load shifted", func(w *world, s *shard) {
		w.hot = s.grant.Partitions.Highest(2 + w.rand.IntN(6))
		// The next fault is to meet the moves.
		for end := w.now + 3*lease; w.now < end && w.violation == nil; w.runFor(4 * time.Millisecond) {
			if t := w.api.table; t != nil && slices.ContainsFunc(t.Rows, func(row protocol.Row) bool { return !row.Incoming.Empty() }) {
				w.count("world", "move for load")
				return
			}
		}
	}),
	onWorld("shards drained", func(w *world) { w.drain(pick(w, shardNames...), pick(w, shardNames...)) }),
}

func (w *world) drain(shards ...string) {
	if w.api.ring != nil && w.balancing {
		ring := w.api.ring.DeepCopy()
		ring.Annotations = map[string]string{v1alpha1.AnnotationDrained: strings.Join(shards, ",")}
		w.api.setRing(ring)
	}
}

func (s *shard) sample() protocol.Load {
	if !s.w.balancing && s.w.looping.Empty() || !s.opts.Whole { // A shard that is too old for one is too old for the other.
		return protocol.Load{}
	}
	load := protocol.Load{Sample: 1 + int64(s.w.now/time.Second), Partitions: s.grant.Partitions.Minus(s.loading)}
	load.Busy, load.Objects = numbers(load.Partitions, s.w.hot, 10_000), numbers(load.Partitions, s.w.looping.Union(s.loops), 1)
	return load
}

// numbers has n for the partitions in some, and zero for the others.
func numbers(of, some partition.Set, n uint64) protocol.Numbers {
	return protocol.NumbersOf(of, func(p int) uint64 {
		if some.Has(p) {
			return n
		}
		return 0
	})
}

// unfair returns an error unless each share is within one partition of what the weights make it. Load may
// have changed the shares of the rows that say so, and a limit those of unequal shards. A shard that has only pins may have more.
func (w *world) unfair(shares map[string]int, total int) error {
	weight := func(name string) int { return (&protocol.Report{Weight: int32(w.weights[name])}).WeightOrDefault() }
	weights, full := 0, w.allPinned()
	for name, n := range shares {
		if full[name] {
			total -= n
		} else {
			weights += weight(name)
		}
	}
	for _, row := range w.api.table.Rows {
		if full[row.Shard] {
			continue
		}
		fair := float64(total*weight(row.Shard)) / float64(weights)
		limited := w.api.ring.Spec.MaxPartitionsPerShard != nil && len(w.weights) > 0
		if !row.Incoming.Empty() || row.Share == 0 && !limited && math.Abs(float64(shares[row.Shard])-fair) >= 1 {
			return fmt.Errorf("%s should have %.1f partitions and none incoming, but the shares are %v", row.Shard, fair, shares)
		}
	}
	return nil
}

// allPinned returns the shards that have partitions, and could give up none of them.
func (w *world) allPinned() map[string]bool {
	full := map[string]bool{}
	for _, s := range w.running() {
		if !s.grant.Pinned.Empty() && s.grant.Partitions.Minus(s.grant.Pinned.Intersect(s.loops)).Empty() {
			full[s.opts.Name] = true
		}
	}
	return full
}
