// Package namespacerun keeps a function running for each namespace that a shard holds.
package namespacerun

import (
	"context"
	"math"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/internal/shard/background"
	"github.com/ringshard/ringshard/internal/shard/gate"
	"github.com/ringshard/ringshard/internal/shard/holdings"
	"github.com/ringshard/ringshard/internal/shard/locality"
)

// New returns the reconciler of RunPerNamespace.
func New(mgr manager.Manager, name string, run func(context.Context, string) error) *Runner {
	return &Runner{mgr: mgr, name: name, run: run, runs: map[string]*namespaceRun{}}
}

// Runner keeps a function running for each namespace that it reconciles.
type Runner struct {
	mgr  manager.Manager
	name string
	run  func(context.Context, string) error
	// queue is set before the first reconcile.
	queue   workqueue.TypedRateLimitingInterface[reconcile.Request]
	running sync.WaitGroup

	mu      sync.Mutex
	runs    map[string]*namespaceRun
	stopped bool
}

type namespaceRun struct {
	uid    types.UID
	cancel context.CancelFunc
}

// Start makes the runner a source of its own controller.
func (r *Runner) Start(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	r.queue = queue
	return nil
}

// Reconcile starts or ends the namespace's run.
func (r *Runner) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	namespace := &metav1.PartialObjectMetadata{}
	namespace.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Namespace"))
	err := r.mgr.GetCache().Get(ctx, req.NamespacedName, namespace)
	if client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch current := r.runs[req.Name]; {
	case current == nil && !apierrors.IsNotFound(err) && !r.stopped:
		r.startLocked(ctx, req, namespace.UID)
	case current != nil && current.uid != namespace.UID:
		current.cancel()
	}
	return reconcile.Result{}, nil
}

// ObjectLeft ends the namespace's run.
func (r *Runner) ObjectLeft(_ context.Context, req reconcile.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if current := r.runs[req.Name]; current != nil {
		current.cancel()
	}
}

func (r *Runner) startLocked(reconcileCtx context.Context, req reconcile.Request, uid types.UID) {
	log := r.mgr.GetLogger().WithValues("runner", r.name, "namespace", req.Name)
	ctx, end := logf.IntoContext(context.Background(), log), func() {}
	if parent := holdings.Of(reconcileCtx); parent != nil {
		work := parent.Spawn()
		ctx, end = locality.With(work.Context(ctx, work.Life()), locality.Of(reconcileCtx)), work.End
	}
	ctx, cancel := context.WithCancel(ctx)
	r.runs[req.Name] = &namespaceRun{uid: uid, cancel: cancel}
	r.running.Go(func() {
		background.Manager.Apply() // It is cancelled for a move, and so stands in the way of none.
		defer end()
		defer cancel()
		r.supervise(ctx, req.Name)
		r.mu.Lock()
		delete(r.runs, req.Name)
		r.mu.Unlock()
		// The fence may lift, or a new namespace may have the name.
		r.queue.Add(req)
	})
}

// supervise returns once ctx has ended and run has returned.
func (r *Runner) supervise(ctx context.Context, namespace string) {
	backoff := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Jitter: 0.1, Steps: math.MaxInt, Cap: time.Minute}
	_ = backoff.DelayWithReset(clock.RealClock{}, 10*time.Minute).Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		if ctx.Err() != nil {
			return true, nil
		}
		err := gate.Recovering(func() error { return r.run(ctx, namespace) })
		if err != nil && ctx.Err() == nil {
			logf.FromContext(ctx).Error(err, "The namespace's function failed, and will be started again")
		}
		return err == nil, nil
	})
	<-ctx.Done()
}

// StopAtEnd ends all runs when ctx does.
func (r *Runner) StopAtEnd(ctx context.Context) error {
	<-ctx.Done()
	r.mu.Lock()
	r.stopped = true
	for _, current := range r.runs {
		current.cancel()
	}
	r.mu.Unlock()
	r.running.Wait()
	return nil
}
