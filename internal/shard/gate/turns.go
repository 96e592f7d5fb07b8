package gate

import (
	"cmp"
	"sync"
	"time"

	"k8s.io/utils/ptr"
	"k8s.io/utils/third_party/forked/golang/btree"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"
)

const (
	// patience is how long a request of low priority lets others go first.
	patience = time.Second
	// never is a delay that leaves a queued request's time as it is: the queue keeps the earlier one.
	never = 100 * 365 * 24 * time.Hour
)

// turns keeps a replay, and the requeues that inherit its low priority, from starving. After a failover
// all of a leader's objects have that priority, but a shard's gains meet objects that have a higher one.
// So for each request that goes ahead, the one that has waited longest moves up, for one reconcile.
type turns[R comparable] struct {
	priorityqueue.PriorityQueue[R]

	mu sync.Mutex
	// low are the queued requests of low priority, and line has those that have not moved up, by due time.
	low   map[R]*turn[R]
	line  *btree.BTree[*turn[R]]
	count uint64
}

type turn[R comparable] struct {
	request R
	due     time.Time
	number  uint64
	movedUp bool
}

func takingTurns[R comparable](inner priorityqueue.PriorityQueue[R]) *turns[R] {
	return &turns[R]{PriorityQueue: inner, low: map[R]*turn[R]{}, line: btree.New(32, func(a, b *turn[R]) bool {
		return cmp.Or(a.due.Compare(b.due), cmp.Compare(a.number, b.number)) < 0
	})}
}

func (q *turns[R]) AddWithOpts(opts priorityqueue.AddOpts, reqs ...R) {
	q.mu.Lock()
	defer q.mu.Unlock()
	priority, due := ptr.Deref(opts.Priority, 0), time.Now().Add(opts.After)
	for _, req := range reqs {
		switch before := q.low[req]; {
		case priority > handler.LowPriority:
			q.forgetLocked(req)
		case priority == handler.LowPriority && (before == nil || due.Before(before.due)):
			q.forgetLocked(req)
			q.count++
			q.low[req] = &turn[R]{request: req, due: due, number: q.count}
			q.line.ReplaceOrInsert(q.low[req])
		}
	}
	q.PriorityQueue.AddWithOpts(opts, reqs...)
}

func (q *turns[R]) GetWithPriority() (req R, priority int, shutdown bool) {
	req, priority, shutdown = q.PriorityQueue.GetWithPriority()
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.forgetLocked(req) || priority <= handler.LowPriority {
		return req, min(priority, handler.LowPriority), shutdown
	}
	if next, ok := q.line.Min(); ok && time.Since(next.due) >= patience {
		q.line.DeleteMin()
		next.movedUp = true
		q.PriorityQueue.AddWithOpts(priorityqueue.AddOpts{Priority: new(priority), After: never}, next.request)
	}
	return req, priority, shutdown
}

// forgetLocked reports whether the request had moved up.
func (q *turns[R]) forgetLocked(req R) bool {
	t := q.low[req]
	if t == nil {
		return false
	}
	q.line.Delete(t)
	if delete(q.low, req); len(q.low) == 0 {
		q.low = map[R]*turn[R]{} // A map keeps the memory of its largest size.
	}
	return t.movedUp
}
