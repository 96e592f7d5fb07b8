// Package restart decides when a supervised child is started, asked to stop and killed. It does no
// I/O and is told the time.
package restart

import (
	"time"

	"github.com/ringshard/ringshard/internal/ring/partition"
)

const (
	// MostDelays bounds, in delays, how long changes that keep coming can put off a restart.
	MostDelays = 5
	// recheck is how soon a start is tried again that found the Lease overdue.
	recheck = 100 * time.Millisecond
)

// Action is what to do to the child.
type Action int

const (
	// Wait is nothing.
	Wait Action = iota
	// Start starts a child on Decision.Partitions.
	Start
	// Terminate sends SIGTERM.
	Terminate
	// KillFenced sends SIGKILL, since the Lease no longer covers the child.
	KillFenced
	// KillOverdue sends SIGKILL, since the child has outlasted the drain timeout.
	KillOverdue
	// GiveUp says that the child has outlasted SIGKILL by the drain timeout. No other will start.
	GiveUp
)

// Decision is the outcome of Decide.
type Decision struct {
	Action     Action
	Partitions partition.Set
	// Wake is when Decide is due again after a Wait, if nothing happens. It is zero for never.
	Wake time.Time
}

// Policy keeps one child running on exactly the granted partitions.
type Policy struct {
	// Delay is how long the grant must stand still before a child is started or restarted for it.
	// DrainTimeout is the time from SIGTERM to SIGKILL.
	Delay, DrainTimeout time.Duration

	// allowed is the grant, or nothing while the shard is fenced. seen is allowed at the last Decide.
	allowed, seen partition.Set
	// firstChange is that of the changes which no child serves yet. It is zero if there are none.
	firstChange, lastChange time.Time
	child                   *child
	// over says that no child will start again.
	over bool
}

type child struct {
	partitions partition.Set
	// last is the latest action taken on it, and until when that should have had its effect.
	last  Action
	until time.Time
	// dueKill is the kill to carry out at once, or Wait.
	dueKill Action
}

// Assign replaces the grant. A fence dooms the child even if it is lifted before the next Decide.
func (p *Policy) Assign(granted partition.Set, fenced bool) {
	p.allowed = granted
	if fenced {
		p.allowed = partition.Set{}
		p.Fence()
	}
}

// Fence dooms the child, if there is one.
func (p *Policy) Fence() {
	if p.child != nil {
		p.child.dueKill = KillFenced
	}
}

// Abort dooms the child if it works in any of the partitions.
func (p *Policy) Abort(set partition.Set) {
	if c := p.child; c != nil && c.dueKill == Wait && !c.partitions.Intersect(set).Empty() {
		c.dueKill = KillOverdue
	}
}

// Running returns the partitions of the child, from the decision to start it until it is gone.
func (p *Policy) Running() partition.Set {
	if p.child == nil {
		return partition.Set{}
	}
	return p.child.partitions
}

// Busy returns the partitions that the child has and may not have.
func (p *Policy) Busy() partition.Set { return p.Running().Minus(p.allowed) }

// Gone takes note that the child and all its descendants have ended. Unless it was being stopped,
// it is the last child.
func (p *Policy) Gone() (byItself bool) {
	byItself = p.child.last == Start && p.child.dueKill == Wait
	p.child, p.over = nil, p.over || byItself
	return byItself
}

// Decide returns the next action, which the caller must take, and then call Decide again. covered says
// whether the Lease covers work at now: after a pause, the grant may be out of date.
func (p *Policy) Decide(now time.Time, covered bool) Decision {
	if p.allowed != p.seen {
		p.seen, p.lastChange = p.allowed, now
		if p.firstChange.IsZero() {
			p.firstChange = now
		}
	}
	due := p.lastChange.Add(p.Delay)
	if latest := p.firstChange.Add(MostDelays * p.Delay); latest.Before(due) {
		due = latest
	}
	if p.child != nil {
		return p.decideForChild(now, due)
	}

	switch {
	case p.over || p.allowed.Empty():
		p.firstChange = time.Time{}
		return Decision{}
	case now.Before(due):
		return Decision{Wake: due}
	case !covered:
		return Decision{Wake: now.Add(recheck)}
	default:
		p.child, p.firstChange = &child{partitions: p.allowed, last: Start}, time.Time{}
		return Decision{Action: Start, Partitions: p.allowed}
	}
}

func (p *Policy) decideForChild(now, due time.Time) Decision {
	c := p.child
	take := func(action Action) Decision {
		c.last, c.until = action, now.Add(p.DrainTimeout)
		return Decision{Action: action}
	}
	killed := c.last == KillFenced || c.last == KillOverdue
	switch {
	case c.last == GiveUp:
		return Decision{}
	case c.dueKill != Wait && !killed:
		return take(c.dueKill)
	case c.last != Start && now.Before(c.until):
		return Decision{Wake: c.until}
	case killed:
		p.over = true
		return take(GiveUp)
	case c.last == Terminate:
		return take(KillOverdue)
	case c.partitions == p.allowed:
		p.firstChange = time.Time{}
		return Decision{}
	case p.Busy().Empty() && now.Before(due):
		// Only a gain can wait. After a loss another shard is waiting, and the drain timeout runs.
		return Decision{Wake: due}
	default:
		return take(Terminate)
	}
}
