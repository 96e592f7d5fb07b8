// Package leaderlock keeps a ring and an unsharded leader from working at the same time. All shards
// hold the program's leader Lease together, under one identity, since an old binary knows no other lock.
//
// The Lease is never released: a shard cannot know that it is the last.
package leaderlock

import (
	"time"

	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// Record is what an elector of client-go sees of a Lease. It takes the Lease once that has not changed
// for Duration.
type Record struct {
	Holder string
	// Renewed is in seconds, as the elector compares it.
	Renewed  int64
	Duration time.Duration
}

// Verb is the kind of a Request.
type Verb int

// Update applies only to the version that was last read or written.
const (
	Get Verb = iota
	Create
	Update
)

// Request is a call to the API server about the leader Lease.
type Request struct {
	Verb   Verb
	Record Record

	sent time.Time
}

// Machine makes one shard's decisions about the lock. It does no I/O, and is told the time.
//
// A shard need not renew the Lease itself. If two reads show different renewals by the ring, the later
// was made after the first read was sent, and counts from then. So about one shard writes at a time.
type Machine struct {
	identity string
	duration time.Duration

	// seen is the latest record, or nil. It was not yet replaced at asked, and was first seen at since.
	seen         *Record
	asked, since time.Time
	until        time.Time

	next     Verb
	due      time.Time
	inFlight bool
}

// NewMachine takes the identity that the ring's shards share, and this shard's lease duration.
func NewMachine(identity string, duration time.Duration) *Machine {
	return &Machine{identity: identity, duration: duration}
}

// Until returns how long the shard may work. That leaves a third of the duration before others may.
func (m *Machine) Until() time.Time { return m.until }

// Rival returns the holder of the Lease if that is not the ring, or "".
func (m *Machine) Rival() string {
	if m.seen == nil || m.seen.Holder == m.identity {
		return ""
	}
	return m.seen.Holder
}

// Decide returns what to send now, or else when to ask again. No request follows until Done is called.
func (m *Machine) Decide(now time.Time) (_ *Request, wake time.Time) {
	if m.inFlight {
		return nil, time.Time{}
	}
	if now.Before(m.due) {
		return nil, m.due
	}
	m.inFlight = true
	record := Record{Holder: m.identity, Renewed: now.Unix(), Duration: m.duration}
	if m.seen != nil {
		record.Renewed = max(record.Renewed, m.seen.Renewed+1)
		if m.seen.Holder == m.identity {
			record.Duration = max(record.Duration, m.seen.Duration) // Another shard may rely on it.
		}
	}
	return &Request{Verb: m.next, Record: record, sent: now}, time.Time{}
}

// Done takes the outcome of a request, and the record that a Get has read.
func (m *Machine) Done(now time.Time, req *Request, outcome protocol.Outcome, read Record) {
	m.inFlight, m.next, m.due = false, Get, now.Add(m.duration/10)
	switch {
	case outcome == protocol.Failed:
		m.due = now.Add(min(m.duration/15, time.Second))
	case outcome == protocol.Stale && req.Verb == Get:
		m.seen, m.next, m.due = nil, Create, now
	case outcome == protocol.Stale:
		m.due = now.Add(m.duration / 100)
	case req.Verb == Get:
		m.read(now, req.sent, read)
	default:
		m.seen, m.asked, m.until = &req.Record, req.sent, req.sent.Add(protocol.FenceAfter(m.duration))
	}
}

func (m *Machine) read(now, sent time.Time, record Record) {
	changed := m.seen == nil || *m.seen != record
	if changed {
		m.since = now
	}
	var write bool
	if record.Holder == m.identity {
		if until := m.asked.Add(protocol.FenceAfter(min(m.duration, record.Duration))); changed && m.seen != nil && until.After(m.until) {
			m.until = until
		}
		write = m.until.Sub(now) < m.duration/2
	} else {
		if m.until.After(now) {
			m.until = now
		}
		write = record.Holder == "" || !now.Before(m.since.Add(record.Duration))
	}
	m.seen, m.asked = &record, sent
	if write {
		m.next, m.due = Update, now
	}
}
