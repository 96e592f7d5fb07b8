package decide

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
	Lease  LeaseRef
}

// Warning reports whether something went wrong.
func (e Event) Warning() bool { return e.Reason != EventJoined && e.Reason != EventLeft }

// Message describes the event.
func (e Event) Message() string {
	return "Shard " + e.Shard + " " + map[Reason]string{
		EventJoined:       "joined",
		EventLeft:         "released its Lease and left",
		EventDied:         "stopped renewing its Lease and was evicted",
		EventUnresponsive: "was evicted: it renewed its Lease, but did not report on a hand-over in time",
		EventLost:         "was dropped: its Lease was deleted, and its lease duration has passed",
	}[e.Reason]
}

func (r *Ring) announce(m *member, shard string, reason Reason) {
	r.events = append(r.events, Event{Reason: reason, Shard: shard, Lease: m.ref()})
}
