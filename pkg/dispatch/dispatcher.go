package dispatch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Dispatcher is a reconciler that passes the objects of one type to its handlers and finalizers.
// Make one with [New], and set it up before its controller starts.
type Dispatcher[T client.Object] struct {
	prototype T
	deleted   tombstones[T]

	// mu guards the fields below until cluster is set, when the source starts. They never change after.
	mu         sync.Mutex
	cluster    cluster.Cluster
	kind       string
	watch      labels.Selector // Nil until LimitWatch.
	handlers   []selected[Handler[T]]
	finalizers []selected[Finalizer[T]]
}

// selected is a handler or a finalizer with its parsed selector.
type selected[S any] struct {
	spec     S
	selector labels.Selector
}

// New returns a dispatcher for the type of obj, which is an empty object as for a builder's For.
// An Unstructured or a PartialObjectMetadata must have its group, version and kind set.
func New[T client.Object](obj T) *Dispatcher[T] {
	return &Dispatcher[T]{prototype: clone(obj)}
}

// Reconcile implements [reconcile.Reconciler]. Deleted objects of the requested name go first, so
// that their clean-up cannot undo the work for a successor.
func (d *Dispatcher[T]) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	if !d.started() {
		return reconcile.Result{}, errors.New("the dispatcher's source has not started: add WatchesRawSource(dispatcher.Source(mgr)) to its controller")
	}
	stillExists, err := d.settleDeletions(ctx, req.NamespacedName)
	if err != nil {
		return reconcile.Result{}, err
	}

	obj := clone(d.prototype)
	switch err := d.cluster.GetCache().Get(ctx, req.NamespacedName, obj); {
	case apierrors.IsNotFound(err):
		if stillExists {
			d.notifyLeft(ctx, req)
		}
		return reconcile.Result{}, nil
	case err != nil:
		return reconcile.Result{}, fmt.Errorf("reading %s %s: %w", d.kind, req, err)
	case obj.GetDeletionTimestamp() != nil:
		return d.finalize(ctx, obj)
	default:
		return d.handle(ctx, obj)
	}
}

// ObjectLeft calls every handler's ObjectLeft for an object that has left this shard. Deletions of that
// name that are still pending get an attempt first, since no reconcile may follow. A sharded controller
// calls it; other code need not.
func (d *Dispatcher[T]) ObjectLeft(ctx context.Context, req reconcile.Request) {
	if !d.started() {
		return
	}
	defer d.notifyLeft(ctx, req) // Also if a Delete panics.
	if _, err := d.settleDeletions(ctx, req.NamespacedName); err != nil {
		log.FromContext(ctx).Error(err, "A deletion is left unhandled, unless its name returns to this shard", "object", req.String())
	}
}

// CleansUp reports whether every handler that reconciles has an ObjectLeft. If not, what those leave running
// keeps an object on its shard. A sharded controller calls it; other code need not.
func (d *Dispatcher[T]) CleansUp() bool {
	return d.started() && !slices.ContainsFunc(d.handlers, func(h selected[Handler[T]]) bool { return h.spec.Reconcile != nil && h.spec.ObjectLeft == nil })
}

func (d *Dispatcher[T]) started() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.cluster != nil
}

// configure makes one change to the set-up. An error begins with doing.
func (d *Dispatcher[T]) configure(doing string, change func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.cluster != nil {
		return fmt.Errorf("%s: the dispatcher has already started: set it up before the manager starts, and give it to one controller only", doing)
	}
	if err := change(); err != nil {
		return fmt.Errorf("%s: %w", doing, err)
	}
	return nil
}

func clone[T client.Object](obj T) T { return obj.DeepCopyObject().(T) }
