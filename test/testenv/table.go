package testenv

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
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

// Ring returns a ring and its table. Here and below, an embedded ring is named as NAMESPACE/NAME.
func (c *Cluster) Ring(ctx context.Context, ring string) (*v1alpha1.ControllerRing, *v1alpha1.RingAssignment, error) {
	if namespace, name, embedded := strings.Cut(ring, "/"); embedded {
		lease := &coordinationv1.Lease{}
		err := c.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name + protocol.TableSuffix}, lease)
		obj, table := protocol.ParseTableLease(lease)
		return obj, table.Object(), err
	}
	obj, table := &v1alpha1.ControllerRing{}, &v1alpha1.RingAssignment{}
	return obj, table, errors.Join(c.Client.Get(ctx, client.ObjectKey{Name: ring}, obj), c.Client.Get(ctx, client.ObjectKey{Name: ring}, table))
}

// Reports returns what each shard of a ring last reported, by name.
func (c *Cluster) Reports(ctx context.Context, ring, namespace string) (map[string]protocol.Report, error) {
	leases, reports := &coordinationv1.LeaseList{}, map[string]protocol.Report{}
	label := client.MatchingLabels{v1alpha1.LabelRing: ring}
	if _, name, embedded := strings.Cut(ring, "/"); embedded {
		label = client.MatchingLabels{protocol.LabelEmbedded: name}
	}
	err := c.Client.List(ctx, leases, client.InNamespace(namespace), label)
	for i := range leases.Items {
		lease := protocol.ParseLease(&leases.Items[i])
		reports[lease.Shard] = lease.Report
	}
	return reports, err
}

// Settled returns the ring's shares if exactly the named shards have all of its partitions between them.
// Each must have its part by weight, unless partitions were moved for their load. Otherwise it says what is amiss.
func (c *Cluster) Settled(ctx context.Context, ring string, shards ...string) (Shares, error) {
	_, table, err := c.Ring(ctx, ring)
	if err != nil {
		return nil, err
	}
	shares := Shares{}
	var all partition.Set
	reports, err := c.Reports(ctx, ring, table.Spec.LeaseNamespace)
	if err != nil {
		return nil, err
	}
	weight := func(shard string) int { return new(reports[shard]).WeightOrDefault() }
	weights := 0
	for _, shard := range shards {
		weights += weight(shard)
	}
	byLoad := slices.ContainsFunc(table.Spec.Shards, func(row v1alpha1.ShardAssignment) bool { return row.Share > 0 })
	for _, row := range table.Spec.Shards {
		granted, err := partition.Parse(row.Granted)
		if err != nil {
			return nil, err
		}
		if !granted.Intersect(all).Empty() {
			return nil, fmt.Errorf("partitions %v are granted twice", granted.Intersect(all))
		}
		least := int(table.Spec.Partitions) * weight(row.Name) / weights
		if row.Incoming != "" || granted.Empty() && least > 0 || !byLoad && (granted.Len() < least || granted.Len() > least+1) {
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
