package sharder

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/sharder/decide"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

func requestFor(ring string) reconcile.Request {
	return reconcile.Request{NamespacedName: types.NamespacedName{Name: ring}}
}

// watch passes every version of every object to see, which returns the ring that needs a Step, if
// any. The handlers change state because the lease clock needs the time of each renewal, and a
// reconcile for each one would cost a pass over the whole ring.
func watch[T client.Object](mgr manager.Manager, kind T, see func(obj T, gone bool) (ring string)) source.Source {
	on := func(q queue, obj T, gone bool) {
		if ring := see(obj, gone); ring != "" {
			q.Add(requestFor(ring))
		}
	}
	return source.Kind(mgr.GetCache(), kind, handler.TypedFuncs[T, reconcile.Request]{
		CreateFunc: func(_ context.Context, e event.TypedCreateEvent[T], q queue) { on(q, e.Object, false) },
		DeleteFunc: func(_ context.Context, e event.TypedDeleteEvent[T], q queue) { on(q, e.Object, true) },
		UpdateFunc: func(_ context.Context, e event.TypedUpdateEvent[T], q queue) {
			// An informer that had to list again shows a replacement as an update.
			if e.ObjectOld.GetUID() != e.ObjectNew.GetUID() {
				on(q, e.ObjectOld, true)
			}
			on(q, e.ObjectNew, false)
		},
	})
}

func (s *sharder) onRing(obj *v1alpha1.ControllerRing, gone bool) string {
	s.with(obj.Name, func(ring *decide.Ring, _ time.Time) {
		if ring.SeeRing(obj); gone {
			ring.LoseRing(obj.UID)
		}
	})
	return obj.Name
}

func (s *sharder) onTable(obj *v1alpha1.RingAssignment, gone bool) string {
	table := protocol.ParseTable(obj)
	s.with(obj.Name, func(ring *decide.Ring, now time.Time) {
		if ring.SeeTable(now, table); gone {
			ring.LoseTable(obj.UID)
		}
	})
	return obj.Name
}

func (s *sharder) onLease(obj *coordinationv1.Lease, gone bool) (due string) {
	lease := protocol.ParseLease(obj)
	s.with(lease.Ring, func(ring *decide.Ring, now time.Time) {
		if gone {
			ring.LoseLease(now, &lease)
		}
		if gone || ring.SeeLease(now, &lease) {
			due = lease.Ring
		}
	})
	return due
}
