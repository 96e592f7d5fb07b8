// Package keyqueue lets workers that a program runs itself stand in for those of a controller-runtime
// controller. The time from Get to Done is one reconcile of that controller, so whatever confines its
// reconciles, a gate or leader election, confines those workers.
package keyqueue

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/ringshard/ringshard/internal/shard/background"
)

const (
	recheckPeriod = 250 * time.Millisecond
	// unlimitedSync stands for no timeout: a shard that waits has not joined, and harms nobody.
	unlimitedSync = 100 * 365 * 24 * time.Hour
)

// Queue is the program's queue, as the program's handlers and workers use it.
type Queue[K comparable] struct {
	workqueue.TypedRateLimitingInterface[K]
	controller controller.TypedController[K]

	// entry is the program's queue until the controller starts, and then the controller's, with its gate.
	entry atomic.Pointer[workqueue.TypedRateLimitingInterface[K]]
	// started is closed once values is set.
	started chan struct{}
	values  context.Context
	// closed ends the wait for the start.
	closed chan struct{}
	close  func()

	// mu guards the fields below, and additions to running.
	mu      sync.Mutex
	stopped bool
	turns   map[K]*turn
	running sync.WaitGroup
}

// turn is one key's time with a worker.
type turn struct {
	// begun gets true if the worker may start, and is closed when the reconcile has ended.
	begun chan bool
	done  chan struct{}
	// labels make the worker's writes, and what it starts, the reconcile's.
	labels background.Labels
}

type turnKey struct{}

// Program is the controller whose queue it is.
type Program struct {
	// Value is for the plan to look at, or nil.
	Value any
	// Left is its ObjectLeft, or nil.
	Left func(context.Context, reconcile.Request)
}

type (
	lender[K comparable] struct {
		queue   *Queue[K]
		program Program
	}
	tidyLender[K comparable] struct{ lender[K] }
)

func (l lender[K]) Reconcile(ctx context.Context, key K) (reconcile.Result, error) {
	return l.queue.lend(ctx, key)
}
func (l tidyLender[K]) ObjectLeft(ctx context.Context, req reconcile.Request) {
	l.program.Left(ctx, req)
}

// New wraps the program's queue. No key comes out of it until the controller is started.
func New[K comparable](name string, inner workqueue.TypedRateLimitingInterface[K], program Program) (*Queue[K], controller.TypedController[K], error) {
	q := &Queue[K]{
		TypedRateLimitingInterface: inner,
		started:                    make(chan struct{}), closed: make(chan struct{}), turns: map[K]*turn{},
	}
	q.close = sync.OnceFunc(func() { close(q.closed) })
	q.entry.Store(&inner)
	var r reconcile.TypedReconciler[K] = lender[K]{q, program}
	if program.Left != nil {
		r = tidyLender[K]{lender[K]{q, program}}
	}
	c, err := controller.NewTypedUnmanaged(name, controller.TypedOptions[K]{
		Reconciler: r, SkipNameValidation: new(true), CacheSyncTimeout: unlimitedSync,
		NewQueue: func(string, workqueue.TypedRateLimiter[K]) workqueue.TypedRateLimitingInterface[K] {
			return idle[K]{TypedRateLimitingInterface: inner, queue: q, stopped: make(chan struct{})}
		},
	})
	if err != nil {
		return nil, nil, err
	}
	q.controller = c
	return q, c, c.Watch(source.TypedFunc[K](func(ctx context.Context, gated workqueue.TypedRateLimitingInterface[K]) error {
		q.values = context.WithoutCancel(ctx)
		q.entry.Store(&gated)
		close(q.started)
		return nil
	}))
}

// Add implements workqueue.TypedInterface.
func (q *Queue[K]) Add(key K) { (*q.entry.Load()).Add(key) }

// AddAfter implements workqueue.TypedDelayingInterface.
func (q *Queue[K]) AddAfter(key K, after time.Duration) { (*q.entry.Load()).AddAfter(key, after) }

// AddRateLimited implements workqueue.TypedRateLimitingInterface.
func (q *Queue[K]) AddRateLimited(key K) { (*q.entry.Load()).AddRateLimited(key) }

// Get returns the next key that the controller may reconcile.
func (q *Queue[K]) Get() (key K, shutdown bool) {
	background.Manager.Apply()
	for {
		if key, shutdown = q.TypedRateLimitingInterface.Get(); shutdown || q.begin(key) {
			return key, shutdown
		}
	}
}

// begin reports whether the worker may start. Either way, the key is marked done when its time is over.
func (q *Queue[K]) begin(key K) bool {
	select {
	case <-q.started:
	case <-q.closed:
	}
	q.mu.Lock()
	if q.stopped || !isClosed(q.started) {
		q.mu.Unlock()
		q.TypedRateLimitingInterface.Done(key)
		return false
	}
	t := &turn{begun: make(chan bool), done: make(chan struct{})}
	q.running.Go(func() {
		defer close(t.begun)
		defer q.TypedRateLimitingInterface.Done(key)
		// Neither comes from the worker, which does its own retries.
		if result, err := q.controller.Reconcile(context.WithValue(q.values, turnKey{}, t), key); err != nil || !result.IsZero() {
			q.AddAfter(key, max(result.RequeueAfter, recheckPeriod))
		}
	})
	q.mu.Unlock()
	if !<-t.begun {
		return false
	}
	t.labels.Apply()
	return true
}

// lend is the controller's reconciler.
func (q *Queue[K]) lend(ctx context.Context, key K) (reconcile.Result, error) {
	t := ctx.Value(turnKey{}).(*turn)
	t.labels = background.Current()
	q.mu.Lock()
	q.turns[key] = t
	q.mu.Unlock()
	t.begun <- true
	// The end of ctx does not stop the worker, so the partition must stay busy.
	<-t.done
	return reconcile.Result{}, nil
}

// Done ends the key's reconcile.
func (q *Queue[K]) Done(key K) {
	background.Manager.Apply()
	q.mu.Lock()
	t := q.turns[key]
	delete(q.turns, key)
	q.mu.Unlock()
	if t != nil {
		close(t.done)
		<-t.begun
	}
}

// ShutDown implements workqueue.TypedInterface.
func (q *Queue[K]) ShutDown() {
	q.close()
	q.TypedRateLimitingInterface.ShutDown()
}

// ShutDownWithDrain implements workqueue.TypedInterface.
func (q *Queue[K]) ShutDownWithDrain() {
	q.close()
	q.TypedRateLimitingInterface.ShutDownWithDrain()
}

// Stop shuts the queue down, and drops the keys that are still in it.
func (q *Queue[K]) Stop() {
	q.mu.Lock()
	q.stopped = true
	q.mu.Unlock()
	q.ShutDown()
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// idle is the program's queue, as the controller uses it. The controller's own worker gets no key, and
// ends only after the program's have, so that a leader keeps its Lease until then.
type idle[K comparable] struct {
	workqueue.TypedRateLimitingInterface[K]
	queue   *Queue[K]
	stopped chan struct{}
}

func (i idle[K]) Get() (none K, shutdown bool) {
	<-i.stopped
	i.queue.running.Wait()
	return none, true
}

func (i idle[K]) ShutDown() {
	i.queue.Stop()
	close(i.stopped)
}
