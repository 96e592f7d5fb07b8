package membership

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ringshard/ringshard/internal/ring/partition"
)

// drains are partitions in which nothing new may start, grouped by when that began.
type drains []drain

type drain struct {
	partitions partition.Set
	began      time.Time
	// until is when an offer runs out, when work is cancelled or, once it has been, when the shard gives up.
	until   time.Time
	aborted bool
}

// follow keeps exactly the partitions of the set, and starts the time of those that are new.
func (ds *drains) follow(now time.Time, set partition.Set, timeout time.Duration) {
	for i := range *ds {
		d := &(*ds)[i]
		d.partitions = d.partitions.Intersect(set)
		set = set.Minus(d.partitions)
	}
	*ds = slices.DeleteFunc(*ds, func(d drain) bool { return d.partitions.Empty() })
	if !set.Empty() {
		*ds = append(*ds, drain{partitions: set, began: now, until: now.Add(timeout)})
	}
}

// drain times the work that is left in the busy partitions.
func (m *Machine) drain(now time.Time, busy partition.Set) {
	m.drains.follow(now, busy, m.opts.DrainTimeout)
	for i := range m.drains {
		d := &m.drains[i]
		switch {
		case now.Before(d.until):
		case d.aborted:
			m.failure = fmt.Errorf("work in partitions %s has not ended %s after it was cancelled: make it honour its context, or raise --drain-timeout",
				d.partitions, m.opts.DrainTimeout)
		default:
			// Counted from now, so that a process that was paused gives its work time to notice.
			d.aborted, d.until = true, now.Add(m.opts.DrainTimeout)
			m.workload.Abort(d.partitions)
		}
		m.wakeAt(d.until)
	}
}

// doubts are the partitions in which a write may still commit.
type doubts struct {
	// mu guards posted.
	mu     sync.Mutex
	posted partition.Set
	// waits are in order of their end.
	waits []doubt
}

type doubt struct {
	partitions partition.Set
	until      time.Time
}

func (d *doubts) post(set partition.Set) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.posted = d.posted.Union(set)
}

// collect starts the wait for what has been posted among the held partitions, and returns all that
// are waiting.
func (d *doubts) collect(now time.Time, held partition.Set, wait time.Duration) (waiting partition.Set) {
	d.mu.Lock()
	posted := d.posted.Intersect(held)
	d.posted = partition.Set{}
	d.mu.Unlock()

	if !posted.Empty() {
		// Each wait has some slack for later doubts to share, which bounds their number.
		if n := len(d.waits); n == 0 || d.waits[n-1].until.Before(now.Add(wait)) {
			d.waits = append(d.waits, doubt{until: now.Add(wait + wait/16)})
		}
		last := &d.waits[len(d.waits)-1]
		last.partitions = last.partitions.Union(posted)
	}
	d.waits = slices.DeleteFunc(d.waits, func(w doubt) bool { return !now.Before(w.until) })
	for i := range d.waits {
		waiting = waiting.Union(d.waits[i].partitions)
	}
	return waiting
}

// next returns when the first wait ends, or zero.
func (d *doubts) next() time.Time {
	if len(d.waits) == 0 {
		return time.Time{}
	}
	return d.waits[0].until
}
