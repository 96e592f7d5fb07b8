package gate

import (
	"iter"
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
	// background has low priority. There are as many as the ring is large, so it is late only if all stand still.
	background bool
	// replay is a replay or a resync, and not one of the requeues that inherit their priority.
	replay bool
}

func (w *waits[R]) begin(now time.Time, req R, p int, opts priorityqueue.AddOpts) {
	if opts.RateLimited {
		return // Only the queue knows when it is due.
	}
	if w.requests == nil {
		w.epoch, w.requests, w.backgroundMoved = now, map[R]wait{}, 0
	}
	next := wait{due: now.Add(max(opts.After, 0)).Sub(w.epoch), partition: uint16(p), background: ptr.Deref(opts.Priority, 0) < 0}
	next.replay = next.background && opts.After <= 0
	if before, ok := w.requests[req]; ok && (next.background || !before.background) {
		if before.due <= next.due {
			next.replay = before.replay
		}
		next.due, next.background = min(next.due, before.due), before.background
	}
	w.requests[req] = next
}

// end returns now for a request whose time is not known.
func (w *waits[R]) end(now time.Time, req R) (due time.Time, replay bool) {
	one, known := w.requests[req]
	if !known {
		return now, false
	}
	if delete(w.requests, req); one.background {
		w.backgroundMoved = now.Sub(w.epoch)
	}
	return w.epoch.Add(one.due), one.replay
}

// forWorkers yields when each request is due that is load, and needs nothing but a worker then.
func (w *waits[R]) forWorkers(open partition.Set) iter.Seq[time.Time] {
	return func(yield func(time.Time) bool) {
		for _, one := range w.requests {
			if !one.replay && open.Has(int(one.partition)) && !yield(w.epoch.Add(one.due)) {
				return
			}
		}
	}
}

func (w *waits[R]) leave(drained func(req R, partition int) bool) {
	maps.DeleteFunc(w.requests, func(req R, one wait) bool { return drained(req, int(one.partition)) })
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
