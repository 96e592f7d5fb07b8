package testenv

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
)

// Shares says which partitions are granted to each shard, by name.
type Shares map[string]partition.Set

// Holder returns the shard that has the partition, or "".
func (s Shares) Holder(p int) string {
	for name, share := range s {
		if share.Has(p) {
			return name
		}
	}
	return ""
}

// MovedSince returns the partitions that have another holder than before.
func (s Shares) MovedSince(before Shares) partition.Set {
	var moved partition.Set
	for name, share := range s {
		moved = moved.Union(share.Minus(before[name]))
	}
	return moved
}

// Settled returns the ring's shares if exactly the named shards have all of its partitions between
// them, with shares that differ by at most one. Otherwise it says what is amiss.
func (c *Cluster) Settled(ctx context.Context, ring string, shards ...string) (Shares, error) {
	table := &v1alpha1.RingAssignment{}
	if err := c.Client.Get(ctx, client.ObjectKey{Name: ring}, table); err != nil {
		return nil, err
	}
	shares := Shares{}
	var all partition.Set
	least := int(table.Spec.Partitions) / len(shards)
	for _, row := range table.Spec.Shards {
		granted, err := partition.Parse(row.Granted)
		if err != nil {
			return nil, err
		}
		if !granted.Intersect(all).Empty() {
			return nil, fmt.Errorf("partitions %v are granted twice", granted.Intersect(all))
		}
		if granted.Len() < least || granted.Len() > least+1 {
			return nil, fmt.Errorf("shard %s has %d of %d partitions", row.Name, granted.Len(), table.Spec.Partitions)
		}
		shares[row.Name], all = granted, all.Union(granted)
	}
	if names := slices.Sorted(maps.Keys(shares)); !slices.Equal(names, slices.Sorted(slices.Values(shards))) {
		return nil, fmt.Errorf("the table has shards %v, not %v", names, shards)
	}
	if unowned := partition.First(int(table.Spec.Partitions)).Minus(all); !unowned.Empty() {
		return nil, fmt.Errorf("partitions %v are granted to nobody", unowned)
	}
	return shares, nil
}
