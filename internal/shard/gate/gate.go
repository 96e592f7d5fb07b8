// Package gate confines a controller to its shard's objects. A request passes it twice: on the way
// into the work queue (queue.go), and on the way out to the reconciler (this file).
package gate

import (
	"context"
	"fmt"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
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
	// Elsewhere is one that exists, and is another shard's or nobody's.
	Elsewhere
)

// Objects says where the objects of a controller's kind are. Only Find may block.
type Objects interface {
	// Canonical clears a namespace that a handler has put on the key of a cluster-scoped object.
	Canonical(client.ObjectKey) client.ObjectKey
	// Partition returns the object's partition, if its name or its cached copy tells.
	Partition(client.ObjectKey) (int, bool)
	// FollowsOwner reports whether a name alone does not tell.
	FollowsOwner() bool
	// Cached reports whether the object is in the cache.
	Cached(client.ObjectKey) bool
	// Find tells what has become of an object of the partition.
	Find(ctx context.Context, key client.ObjectKey, partition int) (Presence, error)
}

// Options are the parts of a Gate.
type Options[R comparable] struct {
	Ring       string
	Holdings   *holdings.Holdings
	Objects    Objects
	Reconciler reconcile.TypedReconciler[R]
	// Key returns the object that a request is for.
	Key func(R) client.ObjectKey
	// Writable reports whether the shard may write right now.
	Writable func() bool
	// Context prepares the context of a reconcile.
	Context func(context.Context, client.ObjectKey) context.Context
}

// Gate stands around one controller's queue, and lets through the requests in open partitions.
type Gate[R comparable] struct {
	Options[R]
	// left is nil unless the reconciler wants to hear of objects that leave.
	left   leaveHandler
	replay replay

	// mu guards the fields below. Under it the Holdings are asked only for their State.
	mu    sync.Mutex
	queue *queue[R]
	// parked are the requests that are kept out of the queue, and due is the order in which they enter it.
	parked  map[R]parking
	due     []parked[R]
	pace    *time.Timer
	tracked map[client.ObjectKey]tracking
	// initial are the requests that were dropped until the sources had started. Such a request may be for
	// an object that does not exist, which no replay would bring up.
	initial map[R]struct{}
	started bool
	waits   waits[R]
	meter   meter[R]
}

// New returns a Gate that the Holdings know.
func New[R comparable](opts Options[R]) *Gate[R] {
	g := &Gate[R]{Options: opts, parked: map[R]parking{}, tracked: map[client.ObjectKey]tracking{}, initial: map[R]struct{}{}}
	g.meter = meter[R]{since: time.Now(), running: map[R]run{}}
	g.left, _ = opts.Reconciler.(leaveHandler)
	opts.Holdings.AddGate(g)
	return g
}

// Reconcile is the way out.
func (g *Gate[R]) Reconcile(ctx context.Context, req R) (result reconcile.Result, err error) {
	key := g.Objects.Canonical(g.Key(req))
	work := g.begin(key)
	if work == nil {
		g.queue.Add(req) // To be parked or dropped: its partition has closed since it was queued.
		return result, nil
	}
	life := work.Context(ctx)
	explain := sync.OnceFunc(func() { logf.FromContext(life).Info("Cancelling a reconcile", "cause", context.Cause(life).Error()) })
	stop := context.AfterFunc(life, explain)
	defer func() {
		if stop(); work.Aborted() {
			explain()
			g.queue.Add(req) // Whatever it returned, the reconcile may be half done.
		}
		work.End()
	}()
	// After a pause of the process, a worker can wake before the membership has seen the time.
	if !g.Writable() {
		return reconcile.Result{RequeueAfter: recheckPeriod}, nil
	}
	deadline, limited := ctx.Deadline()
	if ctx = g.Context(life, key); limited {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}

	presence, err := g.Objects.Find(ctx, key, work.Partition())
	switch {
	case err != nil:
		return result, fmt.Errorf("checking whether an object that is not cached was deleted: %w", err)
	case presence == Coming:
		return reconcile.Result{RequeueAfter: recheckPeriod}, nil
	}
	g.startWork(req, work.Partition())
	defer g.endWork(req)
	if presence == Elsewhere {
		logf.FromContext(ctx).V(1).Info("Skipping an object that is not this shard's")
		if g.untrack(key).reconciled && g.left != nil {
			g.left.ObjectLeft(ctx, reconcile.Request{NamespacedName: key})
		}
		return result, nil
	}
	if g.takeRequest(key, presence) {
		result, err = g.Reconciler.Reconcile(ctx, req)
	}
	if presence == Gone && err == nil && result.IsZero() {
		g.untrack(key)
	}
	return result, err
}

func (g *Gate[R]) begin(key client.ObjectKey) *holdings.Work {
	g.mu.Lock()
	p, known := g.partitionLocked(key)
	g.mu.Unlock()
	if !known {
		return nil
	}
	return g.Holdings.Begin(p)
}
