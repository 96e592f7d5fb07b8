package gate

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

var (
	droppedRequests = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "ringshard_shard_dropped_requests_total",
		Help: "Reconcile requests that were dropped because the object is not this shard's.",
	}, []string{"ring", "controller"})

	waitingRequests = prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "ringshard_shard_waiting_requests",
		Help: "Reconcile requests that are not in the work queue yet: their partition is not open, or they wait their turn after a gain.",
	}, []string{"ring", "controller"})

	oldestRequest = prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "ringshard_shard_oldest_request_seconds",
		Help: "How long the oldest request in an open partition has waited. For a replay, how long that has stood still.",
	}, []string{"ring", "controller"})
)

func init() { metrics.Registry.MustRegister(droppedRequests, waitingRequests, oldestRequest) }

// queue is the way in. It is a PriorityQueue because controller-runtime turns priorities off for any
// other kind.
type queue[R comparable] struct {
	workqueue.TypedRateLimitingInterface[R]
	// prioritized is the same queue, or nil if it knows no priorities.
	prioritized priorityqueue.PriorityQueue[R]
	gate        *Gate[R]
	// source is the watch that adds through this copy, or nil.
	source *Source[R]
	// channel is the same for a source.Channel.
	channel *Channel
	dropped prometheus.Counter
	waiting prometheus.Gauge
	oldest  prometheus.Gauge
}

// Queue puts the gate before the controller's queue. It is called once, before any request is made.
func (g *Gate[R]) Queue(inner workqueue.TypedRateLimitingInterface[R]) priorityqueue.PriorityQueue[R] {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.queue = &queue[R]{
		TypedRateLimitingInterface: inner, gate: g,
		dropped: droppedRequests.WithLabelValues(g.Ring, g.Name), waiting: waitingRequests.WithLabelValues(g.Ring, g.Name),
		oldest: oldestRequest.WithLabelValues(g.Ring, g.Name),
	}
	if prioritized, ok := inner.(priorityqueue.PriorityQueue[R]); ok {
		g.queue.prioritized = takingTurns(prioritized)
	}
	return g.queue
}

func (q *queue[R]) Add(req R) { q.AddWithOpts(priorityqueue.AddOpts{}, req) }

func (q *queue[R]) AddAfter(req R, after time.Duration) {
	q.AddWithOpts(priorityqueue.AddOpts{After: after}, req)
}

func (q *queue[R]) AddRateLimited(req R) {
	q.AddWithOpts(priorityqueue.AddOpts{RateLimited: true}, req)
}

func (q *queue[R]) AddWithOpts(opts priorityqueue.AddOpts, reqs ...R) {
	g := q.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	var during event
	if q.source != nil {
		during = q.source.event
		defer func() { q.source.event.asked = during.kind != none }()
	}
	for _, req := range reqs {
		if during.kind == probed {
			continue
		}
		key := g.keyOf(req)
		req = requestFor(key, req)
		if q.source == nil && opts.After > 0 && !opts.RateLimited {
			delete(g.retries, req) // It is a timer, which the next owner sets for itself.
		}
		g.noteRequestLocked(key)
		kept := g.admitLocked(opts, req, key, during.number())
		g.rememberLocked(q.source, during, opts, req, key, kept)
		g.hearLocked(q.channel, key, kept)
		during.asked = true
	}
}

// admitLocked parks or queues a request, or drops it and returns false. version is that of its cause.
func (g *Gate[R]) admitLocked(opts priorityqueue.AddOpts, req R, key client.ObjectKey, version uint64) (kept bool) {
	spot, known := g.spotLocked(key)
	p, state := spot.Partition, g.Holdings.State()
	if !known || !state.Keeps(spot) {
		delete(g.waits.requests, req)
		delete(g.retries, req)
		delete(g.owed, req)
		g.queue.dropped.Inc()
		g.queue.Forget(req)
		return false
	}
	if g.waits.begin(time.Now(), req, p, opts); opts.RateLimited {
		g.retries[req] = p
	}
	switch {
	case opts.After > 0 || opts.RateLimited:
		g.queue.push(opts, req)
	case state.Admits(spot, g.debtLocked(req)):
		g.queue.push(opts, req)
		g.unparkLocked(req)
	default:
		g.parkLocked(req, parking{partition: p, priority: ptr.Deref(opts.Priority, 0), version: version})
	}
	return true
}

func (q *queue[R]) push(opts priorityqueue.AddOpts, req R) {
	switch {
	case q.prioritized != nil:
		q.prioritized.AddWithOpts(opts, req)
	case opts.RateLimited:
		q.TypedRateLimitingInterface.AddRateLimited(req)
	default:
		q.TypedRateLimitingInterface.AddAfter(req, opts.After)
	}
}

func (q *queue[R]) GetWithPriority() (req R, priority int, shutdown bool) {
	if q.prioritized != nil {
		return q.prioritized.GetWithPriority()
	}
	req, shutdown = q.Get()
	return req, 0, shutdown
}
