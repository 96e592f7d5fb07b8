package shard

import (
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

type (
	rateLimiter       = workqueue.TypedRateLimiter[reconcile.Request]
	rateLimitingQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]
	priorityQueue     = priorityqueue.PriorityQueue[reconcile.Request]
)

// filteredQueue drops the requests for other shards' objects, wherever they come from. It is a
// PriorityQueue because controller-runtime turns priorities off for any other kind.
type filteredQueue struct {
	priorityqueue.PriorityQueue[reconcile.Request]
	gate    *gate
	dropped prometheus.Counter
	waiting prometheus.Gauge
}

// newQueue returns a constructor of the queue that opts ask for, behind the gate's filter.
func (g *gate) newQueue(ring string, opts controller.Options) func(string, rateLimiter) rateLimitingQueue {
	return func(name string, limiter rateLimiter) rateLimitingQueue {
		var inner rateLimitingQueue
		switch {
		case opts.NewQueue != nil:
			inner = opts.NewQueue(name, limiter)
		case ptr.Deref(opts.UsePriorityQueue, true):
			inner = priorityqueue.New(name, func(o *priorityqueue.Opts[reconcile.Request]) {
				o.Log, o.RateLimiter = opts.Logger.WithValues("controller", name), limiter
			})
		default:
			inner = workqueue.NewTypedRateLimitingQueueWithConfig(limiter,
				workqueue.TypedRateLimitingQueueConfig[reconcile.Request]{Name: name})
		}
		prioritized, ok := inner.(priorityQueue)
		if !ok {
			prioritized = withoutPriorities{inner}
		}
		g.holdings.mu.Lock()
		defer g.holdings.mu.Unlock()
		g.queue = &filteredQueue{
			PriorityQueue: prioritized, gate: g,
			dropped: droppedRequests.WithLabelValues(ring, name), waiting: waitingRequests.WithLabelValues(ring, name),
		}
		return g.queue
	}
}

func (q *filteredQueue) Add(req reconcile.Request) { q.AddWithOpts(priorityqueue.AddOpts{}, req) }

func (q *filteredQueue) AddAfter(req reconcile.Request, after time.Duration) {
	q.AddWithOpts(priorityqueue.AddOpts{After: after}, req)
}

func (q *filteredQueue) AddRateLimited(req reconcile.Request) {
	q.AddWithOpts(priorityqueue.AddOpts{RateLimited: true}, req)
}

func (q *filteredQueue) AddWithOpts(opts priorityqueue.AddOpts, reqs ...reconcile.Request) {
	q.gate.holdings.mu.Lock()
	defer q.gate.holdings.mu.Unlock()
	for _, req := range reqs {
		q.addLocked(opts, req, false)
	}
}

func (q *filteredQueue) addLocked(opts priorityqueue.AddOpts, req reconcile.Request, quiet bool) {
	e, held := q.gate.locateLocked(&req)
	if !held {
		q.dropped.Inc()
		q.Forget(req)
		return
	}
	delayed := opts.After > 0 || opts.RateLimited
	// The gate's own request stays its own when the controller retries it.
	e.quiet = quiet || e.quiet && delayed
	e.queued = true
	q.gate.storeLocked(req, e)
	if delayed || q.gate.holdings.workable.Has(int(e.partition)) {
		q.PriorityQueue.AddWithOpts(opts, req)
	} else {
		q.gate.parkLocked(req, ptr.Deref(opts.Priority, 0))
	}
}

func (q *filteredQueue) Get() (reconcile.Request, bool) {
	req, _, shutdown := q.GetWithPriority()
	return req, shutdown
}

// GetWithPriority filters again, for what was queued or timed before its partition closed.
func (q *filteredQueue) GetWithPriority() (reconcile.Request, int, bool) {
	for {
		q.gate.topUp()
		req, priority, shutdown := q.PriorityQueue.GetWithPriority()
		if shutdown || q.passes(req, priority) {
			return req, priority, shutdown
		}
		q.Forget(req)
		q.Done(req)
	}
}

func (q *filteredQueue) passes(req reconcile.Request, priority int) bool {
	q.gate.holdings.mu.Lock()
	defer q.gate.holdings.mu.Unlock()
	_, ok := q.gate.passLocked(&req, priority)
	return ok
}

// retried reports whether a controller queues a request again after this result.
func retried(result reconcile.Result, err error) bool {
	if err != nil {
		return !errors.Is(err, reconcile.TerminalError(nil))
	}
	return result.RequeueAfter > 0 || result.Requeue //nolint:staticcheck // Users' reconcilers may still set it.
}

// withoutPriorities lets a plain queue stand in for a PriorityQueue.
type withoutPriorities struct {
	rateLimitingQueue
}

func (q withoutPriorities) AddWithOpts(opts priorityqueue.AddOpts, reqs ...reconcile.Request) {
	for _, req := range reqs {
		if opts.RateLimited {
			q.AddRateLimited(req)
		} else {
			q.AddAfter(req, opts.After)
		}
	}
}

func (q withoutPriorities) GetWithPriority() (reconcile.Request, int, bool) {
	req, shutdown := q.Get()
	return req, 0, shutdown
}
