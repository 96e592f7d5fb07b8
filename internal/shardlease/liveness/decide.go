package liveness

import (
	"slices"
	"time"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// Verb is the kind of a Request.
type Verb int

const (
	// Read reads live the Leases with the ring's label in Request.Namespace, if that is set, and then
	// by name each of Request.Known that was not among those.
	Read Verb = iota
	// Evict clears the holder of Request.Lease and records its Evicted, if its version is unchanged.
	Evict
	// Delete deletes Request.Lease, if its UID is unchanged.
	Delete

	verbs
)

func (v Verb) String() string { return [...]string{"read Leases", "evict", "delete Lease"}[v] }

// Request is a call to the API server.
type Request struct {
	Verb      Verb
	Lease     protocol.Lease
	Namespace string
	Known     []protocol.Lease

	sent  time.Time
	asked int
}

// slowRead is how long a live read may take before the API server counts as having been away.
const slowRead = time.Second

// Decide brings each member's state up to date. It returns what to do now, or nil, and when the next
// decision is due if nothing is seen until then. A request's result must go to Done before that.
func (t *Tracker) Decide(now time.Time) (*Request, time.Time) {
	var alarm Alarm
	t.judge(now, &alarm)
	t.pending, t.due, t.unjudged = t.request(now, &alarm), false, false
	return t.pending, alarm.Time
}

// judge also forgets the members of which nothing is left.
func (t *Tracker) judge(now time.Time, alarm *Alarm) {
	serving := t.table.Serves(t.ring)
	t.members = slices.DeleteFunc(t.members, func(m *Member) bool {
		state, until := m.StateAt(now)
		alarm.Set(until)
		if state != m.State {
			m.State, m.checked = state, false
		}
		if m.Valid {
			t.longest = max(t.longest, m.Duration())
		}
		var due partition.Set
		if serving {
			due = m.owes(t.table)
		}
		m.owe(now, due)

		forget := state == Ended && m.Row == nil && !m.InSight()
		if forget {
			delete(t.byUID, m.Lease().UID)
		}
		return forget
	})
}

// request picks the most urgent request.
func (t *Tracker) request(now time.Time, alarm *Alarm) *Request {
	may := func(verb Verb) bool { return alarm.Reached(now, t.retry[verb].Until) }
	if t.needsRead() && may(Read) {
		return t.read(now)
	}
	if t.Passive {
		return nil
	}
	for _, m := range t.members {
		if why := m.eviction(now, alarm); why != "" && t.Listed() && !t.outage && may(Evict) {
			req := &Request{Verb: Evict, Lease: *m.Lease()}
			req.Lease.Holder, req.Lease.Evicted = "", why
			return req
		}
	}
	// An ended Lease is the proof that frees its row, so it goes only after the row has.
	for _, m := range t.members {
		if m.State == Ended && m.Row == nil && may(Delete) {
			return &Request{Verb: Delete, Lease: *m.Lease()}
		}
	}
	return nil
}

func (t *Tracker) needsRead() bool {
	// Silence may be the fault of the watch or of the API server, and not the shard's.
	return !t.Listed() || t.outage || slices.ContainsFunc(t.members, func(m *Member) bool {
		return m.State == Missing || !m.checked && (m.State == Late || m.State == Expired)
	})
}

// Checking reports whether the members' states wait for a decision, or for a live read that is likely
// to be answered.
func (t *Tracker) Checking() bool {
	return t.unjudged || !t.outage && (t.needsRead() || t.pending != nil && t.pending.Verb == Read)
}

func (t *Tracker) read(now time.Time) *Request {
	req := &Request{Verb: Read, sent: now, asked: t.asked}
	if t.ring != nil {
		req.Namespace = t.ring.Spec.LeaseNamespace
	}
	for _, m := range t.members {
		req.Known = append(req.Known, *m.Lease())
		m.checked = true
	}
	return req
}

// Done takes the outcome of the request that Decide returned, and the Leases that it read or wrote.
func (t *Tracker) Done(now time.Time, outcome protocol.Outcome, leases []protocol.Lease) {
	req := t.pending
	t.pending = nil
	if req.Verb == Delete && outcome == protocol.Stale {
		outcome = protocol.OK
	}
	if outcome != protocol.OK {
		t.retry[req.Verb].Fail(now)
		if outcome == protocol.Stale {
			t.Relist()
		} else if req.Verb != Delete {
			t.outage = true
		}
		return
	}
	t.retry[req.Verb] = Backoff{}

	switch req.Verb {
	case Read:
		t.readDone(now, req, leases)
	case Evict:
		t.SeeLease(now, &leases[0])
	case Delete:
		t.LoseLease(now, &req.Lease)
	}
}

// readDone merges a live read. It proves the absence only of what was known before it was sent.
func (t *Tracker) readDone(now time.Time, req *Request, leases []protocol.Lease) {
	found := make(map[*Member]bool, len(leases))
	for i := range leases {
		t.SeeLease(now, &leases[i])
		found[t.byUID[leases[i].UID]] = true
	}
	for i := range req.Known {
		if m := t.byUID[req.Known[i].UID]; !found[m] {
			m.ConfirmGone(now)
		}
	}

	// Shards could not renew while the API server was away. Evicting them the moment it is back
	// would reshuffle a healthy ring.
	slow := now.Sub(req.sent) > slowRead
	for _, m := range t.members {
		if t.outage || slow && !m.excused {
			m.Excuse(now)
			m.excused, m.owedSince = true, now
		}
	}
	t.answered, t.outage, t.unjudged = req.asked, false, true
}
