// Package ringqueue feeds the queues of the sharder's controllers, whose requests name rings.
package ringqueue

import (
	"context"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// Queue is a controller's queue.
type Queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Request returns the request for a ring.
func Request(ring string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Name: ring}}
}

// RequeueAt returns the result that comes back at t, or never if t is zero.
func RequeueAt(t time.Time) reconcile.Result {
	if t.IsZero() {
		return reconcile.Result{}
	}
	return reconcile.Result{RequeueAfter: max(time.Until(t), time.Nanosecond)}
}

// Watch passes every version of every object to see, which returns the ring to reconcile, if any.
func Watch[T client.Object](cache cache.Cache, kind T, see func(obj T, gone bool) (ring string)) source.Source {
	on := func(q Queue, obj T, gone bool) {
		if ring := see(obj, gone); ring != "" {
			q.Add(Request(ring))
		}
	}
	return source.Kind(cache, kind, handler.TypedFuncs[T, reconcile.Request]{
		CreateFunc: func(_ context.Context, e event.TypedCreateEvent[T], q Queue) { on(q, e.Object, false) },
		DeleteFunc: func(_ context.Context, e event.TypedDeleteEvent[T], q Queue) { on(q, e.Object, true) },
		UpdateFunc: func(_ context.Context, e event.TypedUpdateEvent[T], q Queue) {
			// An informer that had to list again shows a replacement as an update.
			if e.ObjectOld.GetUID() != e.ObjectNew.GetUID() {
				on(q, e.ObjectOld, true)
			}
			on(q, e.ObjectNew, false)
		},
	})
}
