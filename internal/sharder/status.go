package sharder

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/kube/ringqueue"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/sharder/decide"
)

// statusWriter is a controller of its own, so that a hand-over never waits for a status.
type statusWriter struct {
	api     client.Client
	changed ringqueue.Trigger

	// mu guards the rest.
	mu      sync.Mutex
	wanted  map[string]decide.Status
	written map[string]time.Time
}

func addStatusWriter(mgr manager.Manager, api client.Client) (*statusWriter, error) {
	w := &statusWriter{api: api, wanted: map[string]decide.Status{}, written: map[string]time.Time{}}
	return w, builder.ControllerManagedBy(mgr).Named("sharder-status").
		For(&v1alpha1.ControllerRing{}).
		WatchesRawSource(&w.changed).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: 4,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](10*time.Millisecond, 2*time.Second),
		}).
		Complete(w)
}

func (w *statusWriter) set(ring string, status *decide.Status) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.wanted[ring] != *status {
		w.wanted[ring] = *status
		w.changed.Add(ring)
	}
}

func (w *statusWriter) forget(ring string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.wanted, ring)
	delete(w.written, ring)
}

// Reconcile applies the sharder's fields of a ring's status, if they differ.
func (w *statusWriter) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	w.mu.Lock()
	want, known := w.wanted[req.Name]
	written := w.written[req.Name]
	w.mu.Unlock()
	if !known {
		return reconcile.Result{}, nil
	}
	// The cache may lag behind this controller's own writes, and far behind after an outage.
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	ring := &v1alpha1.ControllerRing{}
	if err := w.api.Get(ctx, req.NamespacedName, ring); err != nil || ring.UID != want.RingUID {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}

	changed, staysFalse := want.WriteTo(&ring.Status)
	if !changed {
		return reconcile.Result{}, nil
	}
	if wait := decide.StatusGap - time.Since(written); wait > 0 && staysFalse {
		return reconcile.Result{RequeueAfter: wait}, nil
	}

	status, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&v1alpha1.ControllerRingStatus{
		Shards: int32(want.Shards), AvailableShards: int32(want.AvailableShards),
		Conditions: []metav1.Condition{
			*meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionBalanced),
			*meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionServing),
		},
	})
	if err != nil {
		return reconcile.Result{}, err
	}
	apply := &unstructured.Unstructured{}
	apply.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("ControllerRing"))
	apply.SetName(ring.Name)
	apply.SetUID(ring.UID)
	apply.Object["status"] = status
	err = w.api.Status().Apply(ctx, client.ApplyConfigurationFromUnstructured(apply), client.FieldOwner(FieldOwner), client.ForceOwnership)
	if protocol.OutcomeOf(err) == protocol.Failed {
		return reconcile.Result{}, fmt.Errorf("writing the ring's status: %w", err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, known := w.wanted[req.Name]; known {
		w.written[req.Name] = time.Now()
	}
	return reconcile.Result{}, nil
}
