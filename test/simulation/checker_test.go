package simulation

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/sharder/decide"
)

const overlap = "open on two shards"

// checkExclusive is the first promise. It looks only at the workloads, never at the table.
func (w *world) checkExclusive() {
	var taken partition.Set
	var first *shard
	for i, s := range w.shards {
		open := s.open()
		if open.Empty() {
			continue
		}
		if first == nil {
			first = s
		}
		if both := open.Intersect(taken); !both.Empty() {
			other := w.shards[slices.IndexFunc(w.shards[:i], func(o *shard) bool { return !o.open().Intersect(both).Empty() })]
			w.fail("partitions [%s] are %s: %s and %s", both, overlap, other.name, s.name)
		}
		// Partitions of different rings cannot be compared: any two may share an object.
		if s.grant.Ring.UID != first.grant.Ring.UID {
			w.fail("different rings are %s: %s and %s", overlap, first.name, s.name)
		}
		// Nor can those of different modes.
		if s.grant.Whole != first.grant.Whole {
			w.fail("partitions are %s: %s and %s", mixedModes, first.name, s.name)
		}
		taken = taken.Union(open)
	}
	if l := w.activeLeader(); l != nil && first != nil {
		w.fail("%s %s %s", first.name, besideLeader, l.name)
	}
}

func (w *world) running() []*shard {
	return slices.DeleteFunc(slices.Clone(w.shards), func(s *shard) bool { return s.dead || s.stopping })
}

// unbalanced returns what keeps the ring from being at rest, or nil.
func (w *world) unbalanced() error {
	if w.activeLeader() != nil {
		return nil
	}
	shares := map[string]int{}
	total, pinned := 0, w.pinned()
	for _, s := range w.shards {
		if s.dead {
			continue
		}
		if s.stopping {
			return fmt.Errorf("%s has not stopped", s.name)
		}
		n := s.open().Len()
		if n > 0 && s.grant.Ring.UID != w.api.ring.UID {
			return fmt.Errorf("%s works for a deleted ring", s.name)
		}
		shares[s.opts.Name] += n // Of several processes of one name, all but one stand by.
		total += n
		if waiting := s.grant.Offered.Union(s.grant.Pinned.Minus(s.loops)); !waiting.Empty() {
			return fmt.Errorf("%s has yet to answer for [%s]", s.name, waiting)
		}
	}
	spec := w.api.ring.Spec
	if len(shares) == 0 {
		return errors.New("no leader works, and no shard runs")
	}
	if table := w.api.table; table == nil || table.Whole != (spec.Cache == v1alpha1.CacheWhole) {
		return fmt.Errorf("the table is not in the mode %q", spec.Cache)
	}
	want, reason := int(spec.Partitions), decide.ReasonBalanced
	if limit := spec.MaxPartitionsPerShard; limit != nil {
		room := len(shares) * int(*limit)
		for name := range w.allPinned() {
			room += max(0, shares[name]-int(*limit))
		}
		if room < want {
			want, reason = room, decide.ReasonTooFewShards
		}
	}
	if total != want {
		return fmt.Errorf("%d partitions should be held, but the shares are %v", want, shares)
	}
	if err := w.unfair(shares, total); err != nil {
		return err
	}
	for _, s := range w.sharders {
		if got := s.status; got == nil || got.Reason != reason && (got.Reason != decide.ReasonPinned || pinned == 0) || got.Pinned != pinned || got.Held != want || got.Unowned != int(spec.Partitions)-want ||
			got.Shards != len(shares) || got.AvailableShards != len(shares) {
			return fmt.Errorf("with %d partitions held by %d shards, %s has the status %+v", want, len(shares), s.name, got)
		}
	}
	return nil
}
