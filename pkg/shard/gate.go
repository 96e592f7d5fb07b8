package shard

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/internal/ring/placement"
)

const (
	// recheckPeriod is how soon a request comes back when the shard is about to know more.
	recheckPeriod = 250 * time.Millisecond
	// maxRechecks bounds the wait for an object that a selector in Options.Cache may be hiding.
	maxRechecks = 4
)

// entry is what a gate knows of one object. It exists while the object is cached or a request for it
// is pending, and never outlives its partition's tenure. It is small: there is one for each object.
type entry struct {
	partition uint16
	rechecks  uint8
	// cached: the sharded cache has the object, under the right label.
	cached bool
	// queued: a request has been taken in, and its reconcile has not started.
	queued  bool
	running bool
	// departing: the handler is being told that the object has left the cache.
	departing bool
	// reconciled: the reconciler has seen the object exist, so it may keep state for it.
	reconciled bool
	// quiet: the only pending request is the gate's own, to learn why the object left the cache.
	quiet bool
}

// gate stands between one controller's queue and its reconciler, and lets through only the requests
// for objects in open partitions.
type gate struct {
	holdings   *holdings
	kind       schema.GroupKind
	version    string
	live       client.Reader
	writable   func() bool
	reconciler reconcile.Reconciler
	replay     replay

	// The fields below are guarded by holdings.mu.
	queue   *filteredQueue
	objects map[reconcile.Request]entry
	// peak is the most objects at a drain since the map was last rebuilt.
	peak int
	// parked are the requests that are kept out of the queue, and due is the order in which they enter it.
	parked map[reconcile.Request]urgency
	due    []parkedRequest
	// paused says that a timer will feed the next portion.
	paused bool
}

// locateLocked returns the entry for req, which is new if need be, and whether the request is this
// shard's. It clears a namespace that a handler has put on a request for a cluster-scoped object.
func (g *gate) locateLocked(req *reconcile.Request) (entry, bool) {
	ring := g.holdings.layouts.current()
	kind := ring.Kind(g.kind)
	if kind == nil || !kind.Main {
		return entry{}, false
	}
	if !kind.Namespaced {
		req.Namespace = ""
	}
	e, known := g.objects[*req]
	if !known {
		if ring.FollowsOwner(kind) {
			return entry{}, false
		}
		e.partition = uint16(ring.OwnKey(kind, req.Namespace, req.Name).Partition(ring.Partitions))
	}
	return e, g.holdings.holdsLocked(int(e.partition))
}

func (g *gate) storeLocked(req reconcile.Request, e entry) {
	if e.cached || e.queued || e.running || e.departing {
		g.objects[req] = e
	} else {
		delete(g.objects, req)
	}
}

// outcome is what a pass through the gate learned.
type outcome struct {
	// exists and gone: the reconciler was called for a live object, or has no state for it any more.
	exists, gone bool
	recheck      bool
	// again: the controller will queue the request again.
	again bool
}

func (g *gate) Reconcile(ctx context.Context, req reconcile.Request) (result reconcile.Result, err error) {
	// After a pause of the process, a worker can wake before the membership has seen the time.
	if !g.writable() {
		return reconcile.Result{RequeueAfter: recheckPeriod}, nil
	}
	ctx, w, e := g.enter(ctx, req)
	if w == nil {
		return reconcile.Result{}, nil
	}
	learned := outcome{again: true} // For a panic.
	defer func() { g.exit(req, w, learned) }()

	if !e.cached {
		// On a watch, losing the label looks exactly like deletion.
		obj := &metav1.PartialObjectMetadata{}
		obj.SetGroupVersionKind(g.kind.WithVersion(g.version))
		switch err := g.live.Get(ctx, req.NamespacedName, obj); {
		case err == nil:
			learned = g.elsewhere(ctx, req, e, obj)
			if learned.recheck {
				result.RequeueAfter = recheckPeriod
			}
			return result, nil
		case !apierrors.IsNotFound(err):
			return result, fmt.Errorf("checking whether an object that is not cached was deleted: %w", err)
		case e.quiet:
			learned = outcome{gone: true}
			return result, nil
		}
	}
	learned.exists = e.cached
	result, err = g.reconciler.Reconcile(ctx, req)
	learned.again = retried(result, err)
	learned.gone = !e.cached && !learned.again
	return result, err
}

// elsewhere handles a request for an object that exists but is not in this shard's cache.
func (g *gate) elsewhere(ctx context.Context, req reconcile.Request, e entry, obj client.Object) outcome {
	if p, ok := g.holdings.layouts.current().labelOf(obj); ok && p == int(e.partition) && e.rechecks < maxRechecks {
		return outcome{recheck: true, again: true}
	}
	logf.FromContext(ctx).V(1).Info("Skipping an object that is not labelled for this shard")
	if handler, ok := g.reconciler.(LeaveHandler); ok && e.reconciled {
		handler.ObjectLeft(ctx, req)
	}
	return outcome{gone: true}
}

// enter returns a nil work if the request cannot run now.
func (g *gate) enter(ctx context.Context, req reconcile.Request) (context.Context, *work, entry) {
	g.holdings.mu.Lock()
	defer g.holdings.mu.Unlock()
	e, ok := g.passLocked(&req, 0)
	if !ok {
		return ctx, nil, e
	}
	g.unparkLocked(req)
	started := e
	started.queued, started.running = false, true
	g.storeLocked(req, started)
	ctx, w := g.holdings.beginLocked(ctx, g.holdings.tenures[e.partition])
	if w.namespace = req.Namespace; g.kind == placement.NamespaceKind {
		w.namespace = req.Name
	}
	return ctx, w, e
}

// passLocked reports whether the request can run now. If not, it is parked or dropped.
func (g *gate) passLocked(req *reconcile.Request, priority int) (entry, bool) {
	e, held := g.locateLocked(req)
	switch {
	case !held:
		g.queue.dropped.Inc()
		return e, false
	case !g.holdings.workable.Has(int(e.partition)):
		e.queued = true
		g.storeLocked(*req, e)
		g.parkLocked(*req, priority)
		return e, false
	default:
		return e, true
	}
}

func (g *gate) exit(req reconcile.Request, w *work, learned outcome) {
	g.holdings.mu.Lock()
	defer g.holdings.mu.Unlock()
	if e, ok := g.objects[req]; ok {
		e.running = false
		e.queued = e.queued || learned.again
		e.reconciled = learned.exists || e.reconciled && !learned.gone
		if learned.recheck {
			e.rechecks++
		}
		g.storeLocked(req, e)
	}
	if w.aborted {
		// Whatever it returned, the reconcile may be half done.
		g.queue.addLocked(priorityqueue.AddOpts{}, req, false)
	}
	w.endLocked()
}
