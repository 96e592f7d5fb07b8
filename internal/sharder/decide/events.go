package decide

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// Reason is the reason of an Event.
type Reason string

// The changes of membership.
const (
	EventJoined       Reason = "ShardJoined"
	EventLeft         Reason = "ShardLeft"
	EventDied         Reason = "ShardDied"
	EventUnresponsive Reason = "ShardEvicted"
	EventLost         Reason = "ShardLeaseLost"
)

// Event is a row that came into the table or left it.
type Event struct {
	Reason Reason
	Shard  string
	Lease  protocol.Lease
}

// Type is Warning if something went wrong.
func (e Event) Type() string {
	if e.Reason == EventJoined || e.Reason == EventLeft {
		return corev1.EventTypeNormal
	}
	return corev1.EventTypeWarning
}

// Message describes the event.
func (e Event) Message() string {
	if e.Lease.Evicted == protocol.EvictionTerminated {
		return "Shard " + e.Shard + " was evicted: its container has terminated"
	}
	return "Shard " + e.Shard + " " + map[Reason]string{
		EventJoined:       "joined",
		EventLeft:         "released its Lease and left",
		EventDied:         "stopped renewing its Lease and was evicted",
		EventUnresponsive: "was evicted: it renewed its Lease, but did not report on a hand-over in time",
		EventLost:         "was dropped: its Lease was deleted, and its lease duration has passed",
	}[e.Reason]
}

// announce records the rows that have come and gone since an earlier version of the table.
func (r *Ring) announce(previous *protocol.Table) {
	had := make(map[types.UID]bool, len(previous.Rows))
	for _, row := range previous.Rows {
		had[row.LeaseUID] = true
		if m := r.leases.Member(row.LeaseUID); m.Row == nil {
			r.events = append(r.events, Event{Reason: whyGone(m.Lease()), Shard: row.Shard, Lease: *m.Lease()})
		}
	}
	for _, row := range r.table.Rows {
		if !had[row.LeaseUID] {
			r.events = append(r.events, Event{Reason: EventJoined, Shard: row.Shard, Lease: *r.leases.Member(row.LeaseUID).Lease()})
		}
	}
}

func whyGone(lease *protocol.Lease) Reason {
	switch {
	case lease.Version == "" || !lease.Ended():
		return EventLost
	case lease.Evicted == protocol.EvictionUnresponsive:
		return EventUnresponsive
	case lease.Evicted != "":
		return EventDied
	default:
		return EventLeft
	}
}
