package dispatch

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/ringshard/ringshard/internal/shard/locality"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Source connects the dispatcher to the cache and the client of mgr, and tells it of deletions.
// Pass it to WatchesRawSource of the one controller whose reconciler the dispatcher is, with the
// manager that the builder was given. It shares the informer of For, so it adds no watch.
func (d *Dispatcher[T]) Source(mgr cluster.Cluster) source.Source {
	return &deletionSource[T]{dispatcher: d, cluster: mgr, SyncingSource: source.Kind(mgr.GetCache(), d.prototype,
		handler.TypedFuncs[T, reconcile.Request]{
			DeleteFunc: func(_ context.Context, e event.TypedDeleteEvent[T], q queue) { d.remember(e.Object, q) },
			UpdateFunc: func(_ context.Context, e event.TypedUpdateEvent[T], q queue) {
				// After a gap in the watch, a deletion and a re-creation arrive as one update.
				if e.ObjectOld.GetUID() != e.ObjectNew.GetUID() {
					d.remember(e.ObjectOld, q)
				}
			},
		})}
}

type deletionSource[T client.Object] struct {
	source.SyncingSource
	dispatcher *Dispatcher[T]
	cluster    cluster.Cluster
}

func (s *deletionSource[T]) Start(ctx context.Context, q queue) error {
	d := s.dispatcher
	err := d.configure("starting the "+s.String(), func() error {
		gvk, err := s.cluster.GetClient().GroupVersionKindFor(d.prototype)
		if err != nil {
			return err
		}
		d.cluster, d.kind = s.cluster, gvk.GroupKind().String()
		d.initMetrics()
		return nil
	})
	if err != nil {
		return err
	}
	return s.SyncingSource.Start(locality.ForWatch(ctx), q)
}

func (s *deletionSource[T]) String() string {
	return fmt.Sprintf("dispatch source: %T", s.dispatcher.prototype)
}

// remember enqueues the object although For does too: that request may be served before this runs.
func (d *Dispatcher[T]) remember(last T, q queue) {
	wanted := func(h selected[Handler[T]]) bool { return h.spec.Delete != nil || h.spec.ObjectLeft != nil }
	if slices.ContainsFunc(d.handlers, wanted) {
		life := tombstoneLife
		if shard, sharded := d.cluster.(interface{ Holds(client.Object) bool }); sharded && !shard.Holds(last) {
			life = foreignTombstoneLife
		}
		d.deleted.add(last, life)
		q.Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(last)})
	}
}

// settleDeletions runs the delete path for the remembered objects of a name, oldest first. It reports
// whether one of them still exists: to a watch, leaving its selector looks exactly like a deletion.
func (d *Dispatcher[T]) settleDeletions(ctx context.Context, key types.NamespacedName) (stillExists bool, _ error) {
	pending := d.deleted.pending(key)
	if len(pending) == 0 {
		return false, nil
	}
	live := clone(d.prototype)
	if err := d.cluster.GetAPIReader().Get(ctx, key, live); client.IgnoreNotFound(err) != nil {
		return false, fmt.Errorf("confirming the deletion of %s %s: %w", d.kind, key, err)
	}
	for _, t := range pending {
		if t.last.GetUID() == live.GetUID() {
			stillExists = true
		} else if err := d.handleDeleted(ctx, clone(t.last)); errors.Is(err, reconcile.TerminalError(nil)) {
			// Returning this error would also end the retries for a successor of the same name.
			log.FromContext(ctx).Error(err, "Giving up on a deleted object", "uid", t.last.GetUID())
		} else if err != nil {
			return false, err
		}
		d.deleted.forget(key, t)
	}
	return stillExists, nil
}
