package shardcache

import (
	"fmt"
	"time"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

const (
	// lasting is how long a watch must stay open to count as working. client-go reports a broken
	// connection as a watch that ends at once.
	lasting = 500 * time.Millisecond
	// silence is too long for a watch that has had a bookmark, and so gets one every minute.
	silence = 150 * time.Second
)

// lag knows since when an informer's watch has not worked. It is told the time.
type lag struct {
	// since is zero if no watch is needed. It means nothing once the present one works.
	since time.Time
	why   string
	// opened is when the present watch was accepted, or zero, and heard when it last gave anything.
	opened, heard time.Time
	bookmarks     bool
}

func (l *lag) works(now time.Time) bool {
	return !l.opened.IsZero() && (!l.heard.IsZero() || now.Sub(l.opened) >= lasting)
}

// asked says that a watch is requested, in place of any that is open.
func (l *lag) asked(now time.Time) {
	if l.since.IsZero() || !l.opened.IsZero() {
		*l = lag{since: now, why: "its watch does not start"}
	}
}

func (l *lag) ended(now time.Time, err error) {
	next := lag{since: l.since, why: "it gets no watch that lasts"}
	if l.works(now) {
		next.since = now
	}
	if err != nil {
		next.why = err.Error()
	}
	*l = next
}

func (l *lag) age(now time.Time) (_ time.Duration, why string) {
	switch {
	case l.bookmarks && now.Sub(l.heard) > silence:
		return now.Sub(l.heard), "its watch has gone silent"
	case l.since.IsZero(), l.works(now):
		return 0, ""
	default:
		return now.Sub(l.since), l.why
	}
}

func (c *Cache) noteWatch(i *informer, note func(*lag)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	note(&c.informers[i].lag)
}

// Behind returns for how long an informer has not followed the API server.
func (c *Cache) Behind() (behind protocol.Delay) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, p := range c.informers {
		age, why := p.lag.age(time.Now())
		if !p.synced {
			age, why = time.Since(p.started), "its first list or watch has not been answered"
		}
		if p.lastErr != nil {
			age, why = max(age, time.Since(p.failingSince)), p.lastErr.Error()
		}
		behind = behind.OrLonger(protocol.NewDelay(age, fmt.Sprintf("%s: %s", i.kind, why)))
	}
	return behind
}

// Unhandled returns for how long an event has waited for a handler.
func (c *Cache) Unhandled() (waited protocol.Delay) {
	for _, i := range c.all() {
		i.mu.Lock()
		for _, l := range i.listeners {
			waited = waited.OrLonger(protocol.NewDelay(l.waited(), "an event handler for "+i.kind.String()))
		}
		i.mu.Unlock()
	}
	return waited
}

// Objects returns how many objects, of all types, each partition has.
func (c *Cache) Objects() (objects [partition.Max]int) {
	for _, i := range c.all() {
		i.mu.Lock()
		for p, n := range &i.view.counts {
			objects[p] += int(n)
		}
		i.mu.Unlock()
	}
	return objects
}
