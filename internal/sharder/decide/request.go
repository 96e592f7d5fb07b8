package decide

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// Verb is the kind of a Request.
type Verb int

const (
	// Read reads live, in this order: the table, the ring, the Leases with the ring's label, and by
	// name each of Request.Leases that was not among those.
	Read Verb = iota
	// Evict clears the holder of Request.Lease and records its Evicted, if its version is unchanged.
	Evict
	// CreateTable creates Request.Table.
	CreateTable
	// UpdateTable writes Request.Table, if its version is unchanged.
	UpdateTable
	// DeleteTable deletes Request.Table, if its UID is unchanged.
	DeleteTable
	// DeleteLease deletes Request.Lease, if its UID is unchanged.
	DeleteLease

	verbs
)

func (v Verb) String() string {
	return [...]string{"read", "evict", "create table", "update table", "delete table", "delete Lease"}[v]
}

// LeaseRef says where the Lease of a membership should be.
type LeaseRef struct {
	types.NamespacedName
	UID types.UID
}

// Request is a call to the API server.
type Request struct {
	Verb   Verb
	Table  *protocol.Table
	Lease  *protocol.Lease
	Leases []LeaseRef

	sent time.Time
	// ring is the one that was known when a Read was sent. Table is the table.
	ring types.UID
}

// Result is the answer to a Request: the objects that were read or written. One that a Read did not
// find is nil.
type Result struct {
	Outcome protocol.Outcome
	Err     error
	Ring    *v1alpha1.ControllerRing
	Table   *protocol.Table
	Leases  []protocol.Lease
}

// slowRead is how long a live read may take before the API server counts as having been away.
const slowRead = time.Second

// unwatchedRead is the time between live reads of a ring or table that no watch has shown yet.
const unwatchedRead = 2 * time.Second

// backoff spaces out the failures of one verb, so that they hold up no other.
type backoff struct {
	delay time.Duration
	until time.Time
	err   error
}

// due reports whether a request of this verb may be sent, and otherwise asks for a Step by then.
func (r *Ring) due(now time.Time, verb Verb) bool {
	if until := r.retry[verb].until; now.Before(until) {
		r.wakeAt(until)
		return false
	}
	return true
}

// Done takes note of the result of the request that Step returned.
func (r *Ring) Done(now time.Time, req *Request, res Result) {
	retry := &r.retry[req.Verb]
	if req.Verb == DeleteLease && res.Outcome == protocol.Stale {
		res.Outcome = protocol.OK
	}
	if res.Outcome != protocol.OK {
		retry.delay = min(max(2*retry.delay, 10*time.Millisecond), time.Second)
		retry.until, retry.err = now.Add(retry.delay), nil
		if res.Outcome == protocol.Failed {
			retry.err = res.Err
			r.outage = r.outage || req.Verb == Read || req.Verb == Evict
		}
		r.unsure = r.unsure || res.Outcome == protocol.Stale
		return
	}
	*retry = backoff{}

	switch req.Verb {
	case Read:
		r.readDone(now, req, res)
	case Evict:
		r.SeeLease(now, &res.Leases[0])
	case CreateTable, UpdateTable:
		r.mergeTable(now, res.Table)
	case DeleteTable:
		r.LoseTable(req.Table.UID)
	case DeleteLease:
		r.LoseLease(now, req.Lease)
	}
}

func (r *Ring) read(now time.Time) *Request {
	r.lastRead = now
	req := &Request{Verb: Read, Table: r.table, sent: now, Leases: make([]LeaseRef, len(r.members))}
	if r.ring != nil {
		req.ring = r.ring.UID
	}
	for i, m := range r.members {
		req.Leases[i] = m.ref()
		m.checked = true
	}
	return req
}

func (m *member) ref() LeaseRef {
	lease := m.clock.Lease()
	return LeaseRef{NamespacedName: types.NamespacedName{Namespace: lease.Namespace, Name: lease.Name}, UID: lease.UID}
}

// readDone merges a live read. It proves the absence only of what was known before it was sent.
func (r *Ring) readDone(now time.Time, req *Request, res Result) {
	if res.Ring != nil {
		r.mergeRing(res.Ring)
	} else {
		r.LoseRing(req.ring)
	}
	// If a watch has meanwhile shown another ring, this read does not cover its Leases.
	r.unsure = r.ring != nil && (res.Ring == nil || res.Ring.UID != r.ring.UID)

	found := make(map[types.UID]bool, len(res.Leases))
	for i := range res.Leases {
		r.SeeLease(now, &res.Leases[i])
		found[res.Leases[i].UID] = true
	}
	for _, ref := range req.Leases {
		if m := r.byUID[ref.UID]; m != nil && !found[ref.UID] {
			m.clock.ConfirmGone(now)
		}
	}

	switch {
	case res.Table != nil:
		r.mergeTable(now, res.Table)
		if !res.Table.Serves(res.Ring) || res.Ring.DeletionTimestamp != nil {
			r.orphan = res.Table.UID
		} else if !r.unsure {
			r.census.take(now, res.Table, res.Ring)
		}
	case req.Table != nil:
		r.LoseTable(req.Table.UID)
	}

	// Shards could not renew while the API server was away. Evicting them the moment it is back
	// would reshuffle a healthy ring.
	slow := now.Sub(req.sent) > slowRead
	for _, m := range r.members {
		if r.outage || slow && !m.indulged {
			m.clock.Excuse(now)
			m.indulged, m.owedSince = true, now
		}
	}
	r.outage = false
}
