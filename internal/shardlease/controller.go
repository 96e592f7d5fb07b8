// Package shardlease is the controller that decides which shards are alive, and evicts and removes
// their Leases. It feeds watches and live reads into package liveness, and carries out what that asks for.
package shardlease

import (
	"context"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/kube/ringqueue"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shardlease/leaseio"
	"github.com/ringshard/ringshard/internal/shardlease/liveness"
)

// +kubebuilder:rbac:groups=coordination.k8s.io,resources=leases,verbs=get;list;watch;patch;delete

// workers is the number of rings that can wait for the API server at once.
const workers = 16

// Controller keeps a liveness.Tracker for each ring.
type Controller struct {
	api  client.Client
	pods coreclient.PodsGetter
	// due feeds this controller's queue, and decided that of the controller which reads the trackers.
	due, decided ringqueue.Trigger

	// mu guards the fields below and all that they hold. It is never held across I/O.
	mu       sync.Mutex
	trackers map[string]*liveness.Tracker
	watches  map[string]leaseio.PodWatches
}

// Add adds the controller to mgr, whose cache needs only the Leases that have a ring's label. api must
// read live.
func Add(mgr manager.Manager, api client.Client) (*Controller, error) {
	pods, err := coreclient.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	c := &Controller{api: api, pods: pods, trackers: map[string]*liveness.Tracker{}, watches: map[string]leaseio.PodWatches{}}
	return c, builder.ControllerManagedBy(mgr).Named("shardlease").
		WatchesRawSource(ringqueue.Watch(mgr.GetCache(), &coordinationv1.Lease{}, c.onLease)).
		WatchesRawSource(&c.due).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
		Complete(c)
}

// Decisions is a source, for one controller, of the rings whose members may have changed.
func (c *Controller) Decisions() source.Source { return &c.decided }

// With calls f on the tracker of the named ring. No two calls overlap, and the time is read under the
// same lock, so that a tracker never sees it go back.
func (c *Controller) With(ring string, f func(tracker *liveness.Tracker, now time.Time)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	tracker := c.trackers[ring]
	if tracker == nil {
		tracker = &liveness.Tracker{}
		c.trackers[ring] = tracker
	}
	if f(tracker, time.Now()); tracker.Idle() {
		delete(c.trackers, ring)
	} else if tracker.Due() {
		c.due.Add(ring)
	}
}

// onLease changes state in a handler because a clock needs the time of each renewal, and a reconcile
// for each one would cost a pass over the whole ring.
func (c *Controller) onLease(obj *coordinationv1.Lease, gone bool) (due string) {
	lease := protocol.ParseLease(obj)
	c.With(lease.Ring, func(tracker *liveness.Tracker, now time.Time) {
		if gone {
			tracker.LoseLease(now, &lease)
		}
		if gone || tracker.SeeLease(now, &lease) {
			due = lease.Ring
		}
	})
	return due
}

// Reconcile carries out a tracker's requests until it has none. Failures go back to the tracker, which
// has its own back-off: the queue's would hold up its timers as well.
func (c *Controller) Reconcile(ctx context.Context, ring reconcile.Request) (reconcile.Result, error) {
	seePod := func(lease types.UID, pod *corev1.Pod) {
		c.With(ring.Name, func(tracker *liveness.Tracker, now time.Time) { tracker.SeePod(now, lease, pod) })
	}
	for ctx.Err() == nil {
		var req *liveness.Request
		var wake time.Time
		c.With(ring.Name, func(tracker *liveness.Tracker, now time.Time) {
			req, wake = tracker.Decide(now)
			if c.watches[ring.Name] = c.watches[ring.Name].Follow(ctx, c.pods, tracker.Witnesses(), seePod); len(c.watches[ring.Name]) == 0 {
				delete(c.watches, ring.Name)
			}
		})
		c.decided.Add(ring.Name)
		if req == nil {
			return ringqueue.RequeueAt(wake), nil
		}
		leases, outcome := leaseio.Send(ctx, c.api, client.MatchingLabels{v1alpha1.LabelRing: ring.Name}, req)
		c.With(ring.Name, func(tracker *liveness.Tracker, now time.Time) { tracker.Done(now, outcome, leases) })
	}
	return reconcile.Result{}, nil
}
