package ringstatus

import (
	"fmt"
	"slices"

	"github.com/ringshard/ringshard/api/v1alpha1"
)

// CheckDrain returns an error unless the ring's other shards can take all of the named one's partitions.
func (r *Ring) CheckDrain(name string, maxPerShard *int32) error {
	others := map[string]bool{}
	for i := range r.Shards {
		s := &r.Shards[i]
		if s.Name != name && s.Pool == "" && s.State.Alive() && s.State != Leaving && !s.Drained && (s.report.Whole || r.Cache != v1alpha1.CacheWhole) {
			others[s.Name] = true
		}
	}
	switch {
	case len(others) == 0:
		return fmt.Errorf("%s is the last shard of ring %s that can work, so nothing would be reconciled: add a shard, or uncordon one", name, r.Name)
	case maxPerShard != nil && len(others)*int(*maxPerShard) < r.Partitions:
		return fmt.Errorf("without %s, ring %s has room for %d of its %d partitions: add a shard, or raise spec.maxPartitionsPerShard",
			name, r.Name, len(others)*int(*maxPerShard), r.Partitions)
	}
	return nil
}

// DrainProgress says what the drain of a shard waits for, or returns "" if the others work in all that it had.
func (r *Ring) DrainProgress(name string) string {
	left, waitsFor, pins := 0, "the sharder", ""
	for i := range r.Shards {
		s := &r.Shards[i]
		if s.Name != name {
			continue
		}
		if left += s.Partitions.Count; s.Pinned != nil {
			pins = ". " + s.explainPins()
			if s.Pinned.Count == s.Partitions.Count {
				waitsFor = "its pinned partitions to be quiet"
			}
		}
	}
	if i := slices.IndexFunc(r.Moves, func(m Move) bool { return m.From == name || m.To != "" }); i >= 0 {
		waitsFor = r.Moves[i].Message
	} else if left == 0 && r.Unowned.Count == 0 {
		return ""
	}
	return fmt.Sprintf("%s has %d of %d partitions; waiting for %s%s", name, left, r.Partitions, waitsFor, pins)
}
