// Package gate confines a controller to its shard's objects. A request passes it twice: on the way
// into the work queue (queue.go), and on the way out to the reconciler (this file).
package gate

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/internal/shard/holdings"
)

// recheckPeriod is how soon a request comes back when the shard is about to know more.
const recheckPeriod = 250 * time.Millisecond

// Presence is what has become of the object of a request.
type Presence int

const (
	// Here is an object that is this shard's, and in its cache.
	Here Presence = iota
	// Gone is one that an unsharded controller would not find either.
	Gone
	// Coming is one that the cache is about to have.
	Coming
	// Elsewhere is one that exists, and is another shard's.
	Elsewhere
	// Unselected is one that the ring leaves out.
	Unselected
)

// Objects says where the objects of a controller's kind are. Only Find may block.
type Objects interface {
	// Canonical clears a namespace that a handler has put on the key of a cluster-scoped object.
	Canonical(client.ObjectKey) client.ObjectKey
	// Partition returns the object's partition, if its name or its cached copy tells.
	Partition(client.ObjectKey) (int, bool)
	// FollowsOwner reports whether a name alone does not tell.
	FollowsOwner() bool
	// Selective reports whether the ring may leave some out, and Excludes whether it is known to leave this one out.
	Selective() bool
	Excludes(client.Object) bool
	// Get returns the cache's own copy, or nil. Has is cheaper.
	Get(client.ObjectKey) client.Object
	Has(client.ObjectKey) bool
	// Staying returns the cached objects that give no event when their partition is gained.
	Staying() []client.ObjectKey
	// Find tells what has become of an object of the partition.
	Find(ctx context.Context, key client.ObjectKey, partition int) (Presence, error)
}

// Options are the parts of a Gate.
type Options[R comparable] struct {
	// Name is the controller's.
	Ring, Name string
	Holdings   *holdings.Holdings
	Objects    Objects
	Reconciler reconcile.TypedReconciler[R]
	// Key returns the object that a request is for.
	Key func(R) client.ObjectKey
	// Writable reports whether the shard may write right now.
	Writable func() bool
	// Foreign says that the program's handlers cannot be followed, and may add to the queue behind the gate.
	Foreign bool
	// Context prepares the context of a reconcile.
	Context func(context.Context, client.ObjectKey) context.Context
}

// Gate stands around one controller's queue, and lets through the requests in open partitions.
type Gate[R comparable] struct {
	Options[R]
	// left is nil unless the reconciler wants to hear of objects that leave.
	left leaveHandler

	// mu guards the fields below, and those of the sources. Under it the Holdings are asked only for their State.
	mu    sync.Mutex
	queue *queue[R]
	// parked are the requests that are kept out of the queue, and due is the order in which they enter it.
	parked   map[R]parking
	due      []parked[R]
	pace     *time.Timer
	waits    waits[R]
	meter    meter[R]
	outcomes outcomes[R]
	// retries has the partition of each request that the controller will make again because it has failed.
	// owed has the same for the other requests that must run before their partition can move.
	retries, owed map[R]int

	tracked    map[client.ObjectKey]tracking
	unselected map[client.ObjectKey]unselected[R]

	sources []*Source[R]
	// replayed is the one of For, or nil.
	replayed *Source[R]
	// initial are the requests that other sources than those made until all had started.
	initial map[R]standing[R]
	// startedAt is zero until then.
	startedAt time.Time
	// foreign has the requests for each object that a Foreign gate has seen.
	foreign map[client.ObjectKey][]standing[R]
	recent  map[R]recent
}

// New returns a Gate that the Holdings know.
func New[R comparable](opts Options[R]) *Gate[R] {
	g := &Gate[R]{
		Options: opts, parked: map[R]parking{}, retries: map[R]int{}, owed: map[R]int{},
		tracked: map[client.ObjectKey]tracking{}, unselected: map[client.ObjectKey]unselected[R]{},
		initial: map[R]standing[R]{}, foreign: map[client.ObjectKey][]standing[R]{}, recent: map[R]recent{},
	}
	g.meter = meter[R]{since: time.Now(), running: map[R]run{}}
	g.outcomes.failures = map[R]Failure{}
	g.left, _ = opts.Reconciler.(leaveHandler)
	opts.Holdings.AddGate(g)
	return g
}

func (g *Gate[R]) keyOf(req R) client.ObjectKey { return g.Objects.Canonical(g.Key(req)) }

// Reconcile is the way out.
func (g *Gate[R]) Reconcile(ctx context.Context, req R) (result reconcile.Result, err error) {
	key := g.keyOf(req)
	if g.Foreign {
		g.adopt(req, key)
	}
	work := g.begin(req, key)
	if work == nil {
		g.readmit(req, key) // To be parked or dropped: its partition has closed since it was queued.
		return result, nil
	}
	defer work.End()
	defer work.Labels().Apply().Apply()
	err = errPanicked
	defer func() { g.end(ctx, req, key, work, result, err) }()
	// After a pause of the process, a worker can wake before the membership has seen the time.
	if !g.Writable() {
		return reconcile.Result{RequeueAfter: recheckPeriod}, nil
	}
	return g.reconcile(ctx, req, key, work)
}

var errPanicked = errors.New("the reconciler has panicked")

func (g *Gate[R]) reconcile(worker context.Context, req R, key client.ObjectKey, work *holdings.Work) (result reconcile.Result, err error) {
	presence, err := g.Objects.Find(work.Context(worker, work.Life()), key, work.Partition())
	switch {
	case err != nil:
		return result, fmt.Errorf("checking whether the object is this shard's: %w", err)
	case presence == Coming:
		return reconcile.Result{RequeueAfter: recheckPeriod}, nil
	}
	g.startWork(req, work.Partition())
	defer g.endWork(req)
	if presence = g.sift(req, key, presence); presence == Unselected && g.Objects.Has(key) {
		// It may have come to be selected before the request was put aside.
		if now, _ := g.Objects.Find(worker, key, work.Partition()); now == Here {
			return reconcile.Result{RequeueAfter: time.Millisecond}, nil
		}
	}
	wanted, life := g.takeRequest(key, presence, work.Life())
	ctx := g.Context(work.Context(worker, life), key)
	if deadline, limited := worker.Deadline(); limited {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}

	if presence == Elsewhere || presence == Unselected {
		logf.FromContext(ctx).V(1).Info("Skipping an object that is not this shard's")
		if g.untrack(key).reconciled && g.left != nil {
			g.left.ObjectLeft(ctx, reconcile.Request{NamespacedName: key})
		}
		g.noteOutcome(req, key, work, presence, nil)
		return result, nil
	}
	if wanted {
		defer explainEnd(ctx, work.Life())()
		err = errPanicked
		defer func() { g.noteOutcome(req, key, work, presence, err) }()
		result, err = g.Reconciler.Reconcile(ctx, req)
	}
	if presence == Gone && err == nil && result.IsZero() {
		g.untrack(key)
	}
	return result, err
}

// explainEnd logs the cause if life ends before done is called.
func explainEnd(ctx, life context.Context) (done func()) {
	explain := sync.OnceFunc(func() { logf.FromContext(ctx).Info("Cancelling a reconcile", "cause", context.Cause(life).Error()) })
	stop := context.AfterFunc(life, explain)
	return func() {
		if stop(); life.Err() != nil {
			explain()
		}
	}
}

func (g *Gate[R]) begin(req R, key client.ObjectKey) *holdings.Work {
	g.mu.Lock()
	spot, known := g.spotLocked(key)
	debt := g.debtLocked(req)
	g.mu.Unlock()
	if !known {
		return nil
	}
	return g.Holdings.Begin(holdings.Reconcile{Spot: spot, Debt: debt, Tidy: g.tidy()})
}

// end comes before the work's, so that the partition does not look quiet until the controller has asked again.
func (g *Gate[R]) end(ctx context.Context, req R, key client.ObjectKey, work *holdings.Work, result reconcile.Result, err error) {
	again := err != nil && !errors.Is(err, reconcile.TerminalError(nil)) || err == nil && !result.IsZero()
	aborted := context.Cause(work.Life())
	if aborted != nil && !errors.Is(aborted, holdings.ErrShutdown) {
		logf.FromContext(ctx).Info("A reconcile was cancelled", "cause", aborted.Error())
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if again {
		g.retries[req] = work.Partition()
	}
	if again || aborted != nil {
		g.noteRequestLocked(key)
	}
	if aborted != nil {
		g.admitLocked(priorityqueue.AddOpts{}, req, key, 0) // Whatever it returned, the reconcile may be half done.
	}
}

func (g *Gate[R]) readmit(req R, key client.ObjectKey) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.admitLocked(priorityqueue.AddOpts{}, req, key, 0)
}
