// Package ringstatus turns what was read of a ring into what `ringshard status` shows. It does no I/O.
// The JSON names are a public format, which docs/reference.md specifies.
package ringstatus

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// Ring is the state of one ring. Held, Moving and Unowned are those of the shards in no pool, and add up to Partitions.
type Ring struct {
	Name           string               `json:"name"`
	LeaseNamespace string               `json:"leaseNamespace"`
	PartitionBy    v1alpha1.PartitionBy `json:"partitionBy"`
	// Cache is the mode that the shards work in, which can be behind the spec's.
	Cache      v1alpha1.Cache     `json:"cache"`
	Partitions int                `json:"partitions"`
	Sharder    Sharder            `json:"sharder"`
	Conditions []metav1.Condition `json:"conditions"`
	Held       Partitions         `json:"held"`
	Moving     Partitions         `json:"moving"`
	Unowned    Partitions         `json:"unowned"`
	Shards     []Shard            `json:"shards"`
	Moves      []Move             `json:"moves"`
	Pools      []Pool             `json:"pools,omitempty"`
	// Plans has each distinct plan of the live shards once.
	Plans []Plan `json:"plans,omitempty"`
	// Resources is nil if objects were not counted.
	Resources []Resource `json:"resources,omitzero"`
	Problems  []string   `json:"problems"`

	sides *protocol.Sides
}

// Plan says where the parts of a program run, in the words of its shards.
type Plan struct {
	Shards []string `json:"shards"`
	Parts  []Part   `json:"parts"`
}

// Part is a controller or a runnable.
type Part struct {
	Name string `json:"name"`
	Runs string `json:"runs"`
	Why  string `json:"why"`
}

// Partitions is a set of partitions.
type Partitions struct {
	Count  int           `json:"count"`
	Ranges partition.Set `json:"ranges"`
	// Objects is how many objects are in one of them, or nil if objects were not counted.
	Objects *int `json:"objects,omitempty"`
}

// Shard is one membership.
type Shard struct {
	Name  string `json:"name"`
	State State  `json:"state"`
	// Pool is the selector of its pool.
	Pool string `json:"pool,omitempty"`
	// Drained says that the ring gives it no partitions.
	Drained bool `json:"drained,omitempty"`
	// Weight and Load are those of a live shard. Load is in workers, and nil if the shard does not say.
	Weight int      `json:"weight,omitempty"`
	Load   *float64 `json:"load,omitempty"`
	// Cached is nil unless a live shard says that it caches something.
	Cached *Cached `json:"cached,omitempty"`
	// Version is that of Ringshard in the shard, if it says.
	Version string `json:"version,omitempty"`
	// Lease is the name of the Lease, which may be missing.
	Lease     string       `json:"lease"`
	RenewTime *metav1.Time `json:"renewTime,omitempty"`
	// Partitions are all that the table has in its row, those that it is releasing included.
	Partitions Partitions `json:"partitions"`

	// Pinned is nil unless the shard has declined to give up some of them.
	Pinned *Pinned `json:"pinned,omitempty"`

	// report and faults are those of a live shard.
	report protocol.Report
	faults []Obstacle
}

// Cached is what a shard keeps in memory of the ring's resources.
type Cached struct {
	Objects int64 `json:"objects"`
	// Whole are the types of which a shard of a Share ring holds every object.
	Whole []WholeType `json:"whole"`
}

// WholeType is a type, as Kind.group, and the line of the program that needs all of it. Both are the shard's words.
type WholeType struct {
	Type  string `json:"type"`
	Cause string `json:"cause"`
}

// Pinned are partitions that a shard goes on working in, although they were to move.
type Pinned struct {
	Partitions
	// Causes is the shard's own word on why, and on what would free them.
	Causes string `json:"causes"`
}

// State is what a shard's Lease and row say of it.
type State string

// The states of a shard.
const (
	Active  State = "Active"
	Standby State = "Standby"
	Joining State = "Joining"
	Leaving State = "Leaving"
	Silent  State = "Silent"
	Left    State = "Left"
	Evicted State = "Evicted"
	Missing State = "Missing"
	Invalid State = "Invalid"
)

// Move is some partitions on their way from a shard or to it. The table does not say where a
// partition will go until its last holder has let go of it, so only one of From and To is set.
type Move struct {
	From       string     `json:"from,omitempty"`
	To         string     `json:"to,omitempty"`
	Pool       string     `json:"pool,omitempty"`
	Partitions Partitions `json:"partitions"`
	WaitingFor Wait       `json:"waitingFor"`
	Message    string     `json:"message"`
}

// Wait is what a Move waits for.
type Wait string

// The stages of a hand-over, in order, and what takes their place when a shard has failed.
const (
	ForRevocation  Wait = "RevocationSeen"
	ForDrain       Wait = "Drain"
	ForSharder     Wait = "Sharder"
	ForGrant       Wait = "GrantSeen"
	ForLoad        Wait = "Load"
	ForLeaseExpiry Wait = "LeaseExpiry"
)

// Resource counts the objects of one of the ring's resources.
type Resource struct {
	Group    string `json:"group"`
	Resource string `json:"resource"`
	// Labelled objects carry a partition of the ring. Unlabelled ones should, and do not.
	Labelled   int `json:"labelled"`
	Unlabelled int `json:"unlabelled"`
	// Placed counts the ring's objects with cache Whole, where the other two are zero.
	Placed int `json:"placed,omitempty"`
}

// Census is a count of a ring's objects.
type Census struct {
	ByPartition [partition.Max]int
	// ByNamespace has the same for each namespace, with cache Whole.
	ByNamespace map[string]map[int]int
	Resources   []Resource
	// Problems name the parts of the ring's spec that could not be looked up.
	Problems []string
}

func (c *Census) of(set partition.Set) Partitions {
	described := Partitions{Count: set.Len(), Ranges: set}
	if c != nil {
		described.Objects = new(0)
		for p := range set.All() {
			*described.Objects += c.ByPartition[p]
		}
	}
	return described
}
