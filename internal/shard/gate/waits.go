package gate

import (
	"maps"
	"time"

	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"

	"github.com/ringshard/ringshard/internal/ring/partition"
)

// waits knows since when each request has been due, until the reconciler is called or the request is
// dropped. The queue itself cannot say, and does not count what is parked or handed back.
type waits[R comparable] struct {
	// epoch makes the times small.
	epoch    time.Time
	requests map[R]wait
	// backgroundMoved is when a request of the background last had its turn.
	backgroundMoved time.Duration
}

type wait struct {
	due       time.Duration
	partition uint16
	// background is a replay or a resync. It is as long as the ring is large, and late only if it stands still.
	background bool
}

func (w *waits[R]) begin(now time.Time, req R, p int, opts priorityqueue.AddOpts) {
	if opts.RateLimited {
		return // Only the queue knows when it is due.
	}
	if w.requests == nil {
		w.epoch, w.requests, w.backgroundMoved = now, map[R]wait{}, 0
	}
	next := wait{due: now.Add(max(opts.After, 0)).Sub(w.epoch), partition: uint16(p), background: ptr.Deref(opts.Priority, 0) < 0}
	if before, ok := w.requests[req]; ok && (next.background || !before.background) {
		next.due, next.background = min(next.due, before.due), before.background
	}
	w.requests[req] = next
}

func (w *waits[R]) end(now time.Time, req R) {
	if w.requests[req].background {
		w.backgroundMoved = now.Sub(w.epoch)
	}
	delete(w.requests, req)
}

func (w *waits[R]) leave(partitions partition.Set) {
	maps.DeleteFunc(w.requests, func(_ R, one wait) bool { return partitions.Has(int(one.partition)) })
}

func (w *waits[R]) longest(now time.Time, open partition.Set) (longest time.Duration) {
	if len(w.requests) == 0 {
		w.requests = nil // A map keeps the memory of its largest size.
	}
	at := now.Sub(w.epoch)
	for _, one := range w.requests {
		if one.background {
			one.due = max(one.due, w.backgroundMoved)
		}
		if open.Has(int(one.partition)) {
			longest = max(longest, at-one.due)
		}
	}
	return longest
}

// Waited returns how long the oldest request in an open partition has waited. It looks at every one.
func (g *Gate[R]) Waited() time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.waits.longest(time.Now(), g.Holdings.State().Open)
}

func (g *Gate[R]) endWait(req R) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.waits.end(time.Now(), req)
}
