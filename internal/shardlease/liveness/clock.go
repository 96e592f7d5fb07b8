package liveness

import (
	"time"

	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// State is what an observer can tell about a membership.
type State int

const (
	// Alive is a membership whose Lease is being renewed.
	Alive State = iota
	// Late has not been renewed for half its duration. Its shard may still be at work.
	Late
	// Expired has not been renewed for its whole duration. It may be evicted by compare-and-swap,
	// which fails if the observer has missed a renewal.
	Expired
	// Missing has no Lease in sight, which proves nothing until a live read confirms it.
	Missing
	// Lingering cannot be renewed any more, but its shard may not have fenced itself yet.
	Lingering
	// Ended is final: nothing runs under the membership, and nothing will.
	Ended
)

func (s State) String() string {
	return [...]string{"Alive", "Late", "Expired", "Missing", "Lingering", "Ended"}[s]
}

// Clock follows one membership, which is one Lease UID. It goes by the time since the observer last
// saw the Lease renewed, never by the times written in it, so the wall clocks of shards do not matter.
type Clock struct {
	lease protocol.Lease
	// duration is the longest one seen, so that an edit of the Lease cannot cut a wait short.
	duration time.Duration
	renewed  time.Time
	grace    time.Time
	missing  bool
	// endsAt is set once no renewal can succeed any more.
	endsAt time.Time
}

// Expect returns the clock of a membership that is known to have existed. It is Missing until its
// Lease is observed. Only the Lease's identity and duration need be set.
func Expect(lease protocol.Lease) Clock {
	lease.Version = ""
	return Clock{lease: lease, duration: lease.Duration, missing: true}
}

// Lease returns the latest version of the Lease. It must not be changed.
func (c *Clock) Lease() *protocol.Lease { return &c.lease }

// Duration returns the lease duration.
func (c *Clock) Duration() time.Duration { return c.duration }

// Renewed returns when the latest renewal was seen.
func (c *Clock) Renewed() time.Time { return c.renewed }

// InSight reports whether the Lease is thought to exist.
func (c *Clock) InSight() bool { return !c.missing }

// Observe takes note of a version of the Lease. Versions may come twice and in any order.
func (c *Clock) Observe(now time.Time, lease *protocol.Lease) {
	if protocol.Newer(c.lease.Version, lease.Version) {
		return
	}
	if c.lease.Version == "" || lease.Renewal != c.lease.Renewal {
		c.renewed = now
	}
	if c.lease.Version != lease.Version || c.endsAt.IsZero() {
		c.missing = false
	}
	c.lease = *lease
	if lease.Problem == "" {
		c.duration = max(c.duration, lease.Duration)
	}
	switch {
	case !lease.Ended():
	case lease.Evicted == protocol.EvictionUnresponsive:
		c.endBy(now.Add(c.duration))
	default:
		c.endBy(now)
	}
}

// Lose takes note that the Lease went out of sight. It may only have lost its label.
func (c *Clock) Lose() { c.missing = true }

// ConfirmGone takes note that a live read, answered by now, did not find the Lease. No renewal that
// is sent from now on can succeed.
func (c *Clock) ConfirmGone(now time.Time) {
	c.missing = true
	c.endBy(now.Add(c.duration))
}

// Excuse takes note that the API server was away until now, and gives the shard time to renew.
func (c *Clock) Excuse(now time.Time) { c.grace = now.Add(c.duration / 2) }

func (c *Clock) endBy(t time.Time) {
	if c.endsAt.IsZero() || t.Before(c.endsAt) {
		c.endsAt = t
	}
}

// StateAt returns the state at now, and when it next changes if nothing more is observed. That time
// is zero if it never does.
func (c *Clock) StateAt(now time.Time) (state State, until time.Time) {
	switch {
	case c.endsAt.IsZero():
	case now.Before(c.endsAt):
		return Lingering, c.endsAt
	default:
		return Ended, time.Time{}
	}
	if c.missing {
		return Missing, time.Time{}
	}
	if late := c.renewed.Add(c.duration / 2); now.Before(late) {
		return Alive, late
	}
	expiry := c.renewed.Add(c.duration)
	if c.grace.After(expiry) {
		expiry = c.grace
	}
	if now.Before(expiry) {
		return Late, expiry
	}
	return Expired, time.Time{}
}
