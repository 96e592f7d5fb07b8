package protocol

import (
	"fmt"
	"time"

	"github.com/ringshard/ringshard/api/v1alpha1"
)

// DefaultMaxWait is the maxWait of a ring that sets none.
const DefaultMaxWait = time.Minute

// Health says whether a shard gets its work done. It decides the Serving condition, and no hand-over.
type Health struct {
	// Measured says that Cache and Queue would be set if there were a delay.
	Measured bool `json:"measured,omitempty"`
	// Cache is for how long a cache has not followed the API server.
	Cache Delay `json:"cache,omitzero"`
	// Queue is for how long the oldest request or event has waited.
	Queue Delay `json:"queue,omitzero"`
	// Fenced says that no work may start.
	Fenced bool `json:"fenced,omitempty"`
	// Leader is empty unless the program has something that runs on one shard only.
	Leader Leadership `json:"leader,omitempty"`
	// Lacks names the rights that the shard has come to need since it joined.
	Lacks    string   `json:"lacks,omitempty"`
	Outcomes Outcomes `json:"outcomes,omitzero"`
}

// Leadership is a shard's part in the election for singletons.
type Leadership string

// The parts that a shard can have.
const (
	Candidate Leadership = "Candidate"
	Elected   Leadership = "Elected"
)

// Delay is something that a shard has been waiting for. It is zero if there is nothing.
type Delay struct {
	Seconds int32 `json:"seconds"`
	// What is for people.
	What string `json:"what"`
}

// NewDelay rounds down, so that a shard which keeps up reports the same each time.
func NewDelay(age time.Duration, what string) Delay {
	if age < time.Second {
		return Delay{}
	}
	return Delay{Seconds: int32(age / time.Second), What: fmt.Sprintf("%.300s", what)}
}

// Age returns how long the delay has lasted.
func (d Delay) Age() time.Duration { return time.Duration(d.Seconds) * time.Second }

// OrLonger returns the longer of the two. A tie goes by the text, so that the answer does not change.
func (d Delay) OrLonger(other Delay) Delay {
	if other.Seconds > d.Seconds || other.Seconds == d.Seconds && other.What < d.What {
		return other
	}
	return d
}

// Patience is how long things may take before a ring is not Serving.
type Patience struct {
	// Queue is for a request. Outage is for a partition that is not open and for a cache that is cut
	// off: it is no longer than a failover would have taken.
	Queue, Outage time.Duration
}

// PatienceOf returns that of a ring whose shards have the lease duration.
func PatienceOf(ring *v1alpha1.ControllerRing, leaseDuration time.Duration) Patience {
	limit := DefaultMaxWait
	if ring.Spec.MaxWait != nil {
		limit = ring.Spec.MaxWait.Duration
	}
	return Patience{Queue: limit, Outage: max(min(limit, leaseDuration), time.Second)}
}
