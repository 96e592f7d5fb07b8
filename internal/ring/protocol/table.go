package protocol

import (
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
)

// MaxRows is the most rows that the API server accepts in a table.
const MaxRows = 2048

// Row is one membership's part of a Table.
type Row struct {
	Shard              string
	LeaseUID           types.UID
	LeaseDuration      time.Duration
	Pool               string
	Granted, Releasing partition.Set
	ReleasingSince     int64
	// Offered are those of Releasing that the shard may decline to give up.
	Offered partition.Set
	// Share and Incoming are what balancing by load has decided. They give the shard no right.
	Share    int
	Incoming partition.Set
}

// Held returns the partitions that no other row of its pool may have.
func (r *Row) Held() partition.Set { return r.Granted.Union(r.Releasing) }

// Table is a parsed RingAssignment. It is not changed once it is shared.
type Table struct {
	Ring string
	UID  types.UID
	// Version is the resourceVersion.
	Version    string
	Generation int64

	RingUID        types.UID
	Partitions     int
	PartitionBy    v1alpha1.PartitionBy
	LeaseNamespace string
	Settling       bool
	// Whole is the mode that the shards work in.
	Whole     bool
	Written   Written
	Accounted partition.Set
	Rows      []Row
	Sides     *Sides

	// Problem says why the table cannot be obeyed. Only an edit by hand leads to one.
	Problem string
}

// NewTable returns the table that a ring starts with.
func NewTable(ring *v1alpha1.ControllerRing) *Table {
	return &Table{
		Ring: ring.Name, RingUID: ring.UID, Settling: true, Whole: CacheOf(ring, nil) == v1alpha1.CacheWhole,
		Partitions: int(ring.Spec.Partitions), PartitionBy: ring.Spec.PartitionBy, LeaseNamespace: ring.Spec.LeaseNamespace,
	}
}

// Serves reports whether the table is the ring's, and can be obeyed. Either may be nil.
func (t *Table) Serves(ring *v1alpha1.ControllerRing) bool {
	return t != nil && ring != nil && t.Problem == "" && t.RingUID == ring.UID &&
		t.Partitions == int(ring.Spec.Partitions) && t.PartitionBy == ring.Spec.PartitionBy &&
		t.LeaseNamespace == ring.Spec.LeaseNamespace
}

// Row returns the row of a membership, or nil.
func (t *Table) Row(lease types.UID) *Row {
	for i := range t.Rows {
		if t.Rows[i].LeaseUID == lease {
			return &t.Rows[i]
		}
	}
	return nil
}

// Unheld returns the partitions that are in no row of a pool, or of none.
func (t *Table) Unheld(pool string) partition.Set {
	unheld := partition.First(t.Partitions)
	for i := range t.Rows {
		if t.Rows[i].Pool == pool {
			unheld = unheld.Minus(t.Rows[i].Held())
		}
	}
	return unheld
}

// ParseTable reads a RingAssignment. It never fails, since the rows of a garbled table still name
// shards that may be at work: what is wrong is in Problem.
func ParseTable(obj *v1alpha1.RingAssignment) *Table {
	t := &Table{
		Ring: obj.Name, UID: obj.UID, Version: obj.ResourceVersion, Generation: obj.Generation,
		RingUID: obj.Spec.RingUID, Partitions: min(max(int(obj.Spec.Partitions), 0), partition.Max),
		PartitionBy: obj.Spec.PartitionBy, LeaseNamespace: obj.Spec.LeaseNamespace, Settling: obj.Spec.Settling,
		Whole: obj.Spec.Cache == v1alpha1.CacheWhole, Written: Written(obj.Spec.Written),
		Rows: make([]Row, len(obj.Spec.Shards)),
	}
	t.Accounted, _ = partition.Parse(obj.Spec.Accounted) // None is the safe reading.
	t.Sides, t.Problem = parseSides(&obj.Spec)
	all, taken := partition.First(t.Partitions), map[string]partition.Set{}
	seen := make(map[types.UID]bool, len(t.Rows))
	for i, shard := range obj.Spec.Shards {
		granted, grantedErr := partition.Parse(shard.Granted)
		releasing, releasingErr := partition.Parse(shard.Releasing)
		t.Rows[i] = Row{
			Shard: shard.Name, LeaseUID: shard.LeaseUID, LeaseDuration: time.Duration(shard.LeaseDurationSeconds) * time.Second,
			Pool: shard.Pool, Granted: granted, Releasing: releasing, ReleasingSince: shard.ReleasingSince, Share: int(shard.Share),
		}
		t.Rows[i].Incoming, _ = partition.Parse(shard.Incoming) // None is the safe reading.
		offered, _ := partition.Parse(shard.Offered)
		t.Rows[i].Offered = offered.Intersect(releasing)
		held := t.Rows[i].Held()
		err := errors.Join(grantedErr, releasingErr)
		switch {
		case seen[shard.LeaseUID]:
			err = errors.New("an earlier row has the same leaseUID")
		case !held.Minus(all.Minus(taken[shard.Pool])).Empty() || !granted.Intersect(releasing).Empty():
			err = errors.New("a partition is listed twice, or is not one of the ring's")
		case t.Settling && !held.Empty():
			err = errors.New("it has partitions although the table is settling")
		}
		if err != nil && t.Problem == "" {
			t.Problem = fmt.Sprintf("spec.shards[%d]: %v", i, err)
		}
		seen[shard.LeaseUID] = true
		taken[shard.Pool] = taken[shard.Pool].Union(held)
	}
	return t
}

// Object returns the table as a RingAssignment that its ring owns.
func (t *Table) Object() *v1alpha1.RingAssignment {
	obj := &v1alpha1.RingAssignment{
		ObjectMeta: metav1.ObjectMeta{
			Name: t.Ring, UID: t.UID, ResourceVersion: t.Version, Generation: t.Generation,
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: v1alpha1.GroupVersion.String(), Kind: "ControllerRing", Name: t.Ring, UID: t.RingUID, Controller: new(true),
			}},
		},
		Spec: v1alpha1.RingAssignmentSpec{
			RingUID: t.RingUID, Partitions: int32(t.Partitions), PartitionBy: t.PartitionBy,
			LeaseNamespace: t.LeaseNamespace, Settling: t.Settling,
			Written: string(t.Written), Accounted: t.Accounted.String(),
			Namespaces: t.Sides.groups(), NamespacesSince: t.Sides.Changed(), NamespacesUnaccounted: t.Sides.Lost(),
		},
	}
	if t.Whole {
		obj.Spec.Cache = v1alpha1.CacheWhole
	}
	for i := range t.Rows {
		row := &t.Rows[i]
		obj.Spec.Shards = append(obj.Spec.Shards, v1alpha1.ShardAssignment{
			Name: row.Shard, LeaseUID: row.LeaseUID, LeaseDurationSeconds: int32(row.LeaseDuration / time.Second),
			Pool: row.Pool, Granted: row.Granted.String(), Releasing: row.Releasing.String(), ReleasingSince: row.ReleasingSince,
			Offered: row.Offered.String(), Share: int32(row.Share), Incoming: row.Incoming.String(),
		})
	}
	return obj
}
