// Package sharder is the controller that keeps each ring's table. It feeds watches and live reads
// into package decide, and carries out what that asks for.
package sharder

import (
	"context"
	"errors"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/kube/ringqueue"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/sharder/decide"
	"github.com/ringshard/ringshard/internal/sharder/ringmetrics"
	"github.com/ringshard/ringshard/internal/shardlease"
	"github.com/ringshard/ringshard/internal/shardlease/liveness"
)

// +kubebuilder:rbac:groups=ringshard.dev,resources=controllerrings,verbs=get;list;watch
// +kubebuilder:rbac:groups=ringshard.dev,resources=controllerrings/status,verbs=patch
// +kubebuilder:rbac:groups=ringshard.dev,resources=ringassignments,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

const (
	// FieldOwner is the field manager of tables, evictions and the Balanced and Serving conditions.
	FieldOwner = "ringshard-sharder"
	// workers is the number of rings that can wait for the API server at once.
	workers = 16
)

// Add adds the controller to mgr. api must read live.
func Add(mgr manager.Manager, api client.Client, leases *shardlease.Controller) (err error) {
	s := &sharder{api: api, leases: leases, recorder: mgr.GetEventRecorder(FieldOwner), rings: map[string]*decide.Ring{}}
	if s.status, err = addStatusWriter(mgr, api); err != nil {
		return err
	}
	if err := errors.Join(s.addOverlaps(mgr), addHeartbeat(mgr, api)); err != nil {
		return err
	}
	return builder.ControllerManagedBy(mgr).Named("sharder").
		WatchesRawSource(ringqueue.Watch(mgr.GetCache(), &v1alpha1.ControllerRing{}, s.onRing)).
		WatchesRawSource(ringqueue.Watch(mgr.GetCache(), &v1alpha1.RingAssignment{}, s.onTable)).
		WatchesRawSource(leases.Decisions()).
		WatchesRawSource(&s.overlaps.changed).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
		Complete(s)
}

type sharder struct {
	api      client.Client
	leases   *shardlease.Controller
	recorder events.EventRecorder
	status   *statusWriter
	overlaps *overlaps
	// rings read their trackers, and so are used only within leases.With.
	rings map[string]*decide.Ring
}

// with calls f on the state of the named ring.
func (s *sharder) with(name string, f func(ring *decide.Ring, now time.Time)) {
	s.leases.With(name, func(tracker *liveness.Tracker, now time.Time) {
		ring := s.rings[name]
		if ring == nil {
			ring = decide.New(tracker)
			s.rings[name] = ring
		}
		if f(ring, now); ring.Idle() {
			delete(s.rings, name)
		}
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
			ring.LoseTable(now, obj.UID)
		}
	})
	return obj.Name
}

// Reconcile carries out a ring's requests until it has none. Failures go back to the ring, which
// has its own back-off: the queue's would hold up the ring's timers as well.
func (s *sharder) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	for ctx.Err() == nil {
		var d decide.Decision
		var object *v1alpha1.ControllerRing
		s.with(req.Name, func(ring *decide.Ring, now time.Time) { d, object = ring.Decide(now), ring.Object() })
		s.publish(ctx, req.Name, object, &d)
		if d.Request == nil {
			return ringqueue.RequeueAt(d.Wake), nil
		}
		res := s.send(ctx, req.Name, d.Request)
		s.with(req.Name, func(ring *decide.Ring, now time.Time) { ring.Done(now, d.Request, res) })
	}
	return reconcile.Result{}, nil
}

func (s *sharder) publish(ctx context.Context, name string, ring *v1alpha1.ControllerRing, d *decide.Decision) {
	if ring == nil {
		s.status.forget(name)
		s.overlaps.set(name, nil, "")
		ringmetrics.Rings.Forget(name)
		return
	}
	if d.Status != nil {
		s.status.set(name, d.Status)
		s.overlaps.set(name, ring, d.Status.Parts)
		ringmetrics.Rings.Set(name, d)
	}
	for _, event := range d.Events {
		// Without the Lease, the recorder would fold the events of different shards into one.
		lease := &corev1.ObjectReference{
			APIVersion: coordinationv1.SchemeGroupVersion.String(), Kind: "Lease",
			Namespace: event.Lease.Namespace, Name: event.Lease.Name, UID: event.Lease.UID,
		}
		s.recorder.Eventf(ring, lease, event.Type(), string(event.Reason), "UpdateMembership", "%s", event.Message())
		log.FromContext(ctx).Info("Membership changed", "reason", event.Reason, "shard", event.Shard)
	}
}
