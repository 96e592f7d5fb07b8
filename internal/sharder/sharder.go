// Package sharder is the controller that keeps each ring's table. It feeds watches and live reads
// into package decide, and carries out what that asks for.
package sharder

import (
	"context"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/sharder/decide"
)

// +kubebuilder:rbac:groups=ringshard.dev,resources=controllerrings,verbs=get;list;watch
// +kubebuilder:rbac:groups=ringshard.dev,resources=controllerrings/status,verbs=patch
// +kubebuilder:rbac:groups=ringshard.dev,resources=ringassignments,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups=coordination.k8s.io,resources=leases,verbs=get;list;watch;patch;delete
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

const (
	fieldOwner = "ringshard-sharder"
	// workers is the number of rings that can wait for the API server at once.
	workers = 16
)

// CacheByObject returns the cache settings that the controller needs: the Leases of shards, in every
// namespace, and no other Lease.
func CacheByObject() map[client.Object]cache.ByObject {
	hasRing, err := labels.NewRequirement(v1alpha1.LabelRing, selection.Exists, nil)
	utilruntime.Must(err)
	return map[client.Object]cache.ByObject{&coordinationv1.Lease{}: {
		Label:      labels.NewSelector().Add(*hasRing),
		Namespaces: map[string]cache.Config{},
		Transform:  cache.TransformStripManagedFields(),
	}}
}

// Add adds the controller to mgr, whose cache must have the settings of CacheByObject.
func Add(mgr manager.Manager) error {
	api, err := newAPIClient(mgr)
	if err != nil {
		return err
	}
	s := &sharder{api: api, recorder: mgr.GetEventRecorder(fieldOwner), rings: map[string]*decide.Ring{}}
	if s.status, err = addStatusWriter(mgr, api); err != nil {
		return err
	}
	return builder.ControllerManagedBy(mgr).Named("sharder").
		WatchesRawSource(source.Func(func(term context.Context, _ workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
			s.term = term
			return nil
		})).
		WatchesRawSource(watch(mgr, &v1alpha1.ControllerRing{}, s.onRing)).
		WatchesRawSource(watch(mgr, &v1alpha1.RingAssignment{}, s.onTable)).
		WatchesRawSource(watch(mgr, &coordinationv1.Lease{}, s.onLease)).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
		Complete(s)
}

type sharder struct {
	api      apiClient
	recorder events.EventRecorder
	status   *statusWriter
	// term ends with the leadership. It is set before the first reconcile.
	term context.Context

	// mu guards rings and all that they hold. It is never held across I/O.
	mu    sync.Mutex
	rings map[string]*decide.Ring
}

// with calls f on the state of the named ring. The time is read under the lock, so that a ring never
// sees it go back.
func (s *sharder) with(name string, f func(ring *decide.Ring, now time.Time)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ring := s.rings[name]
	if ring == nil {
		ring = decide.New()
		s.rings[name] = ring
	}
	if f(ring, time.Now()); ring.Idle() {
		delete(s.rings, name)
	}
}

// Reconcile carries out a ring's requests until it has none. Failures go back to the ring, which
// has its own back-off: the queue's would hold up the ring's timers as well.
func (s *sharder) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	for ctx.Err() == nil {
		var d decide.Decision
		var object *v1alpha1.ControllerRing
		s.with(req.Name, func(ring *decide.Ring, now time.Time) { d, object = ring.Step(now), ring.Object() })
		s.publish(ctx, req.Name, object, &d)
		if d.Request == nil {
			if d.Wake.IsZero() {
				break
			}
			return reconcile.Result{RequeueAfter: max(time.Until(d.Wake), time.Nanosecond)}, nil
		}
		res := s.api.do(ctx, req.Name, d.Request)
		s.with(req.Name, func(ring *decide.Ring, now time.Time) { ring.Done(now, d.Request, res) })
	}
	return reconcile.Result{}, nil
}

func (s *sharder) publish(ctx context.Context, name string, ring *v1alpha1.ControllerRing, d *decide.Decision) {
	if ring == nil {
		s.status.forget(name)
		ringMetrics.forget(s.term, name)
		return
	}
	if d.Status != nil {
		s.status.set(name, d.Status)
		ringMetrics.set(s.term, name, d.Status, d.Handovers)
	}
	for _, event := range d.Events {
		kind := corev1.EventTypeNormal
		if event.Warning() {
			kind = corev1.EventTypeWarning
		}
		// Without the Lease, the recorder would fold the events of different shards into one.
		lease := &corev1.ObjectReference{
			APIVersion: coordinationv1.SchemeGroupVersion.String(), Kind: "Lease",
			Namespace: event.Lease.Namespace, Name: event.Lease.Name, UID: event.Lease.UID,
		}
		s.recorder.Eventf(ring, lease, kind, string(event.Reason), "UpdateMembership", "%s", event.Message())
		log.FromContext(ctx).Info("Membership changed", "reason", event.Reason, "shard", event.Shard)
	}
}
