package shard

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// RunPerNamespace calls run, on a goroutine of its own, for each namespace that this shard holds.
// The ring must have namespaces as a main resource. Unsharded, the leader runs it for all of them.
//
// run's context is cancelled when the namespace is gone (not while it is terminating), its partition
// is revoked, or the shard is fenced. No other shard starts on the namespace until run has returned.
// If run returns an error or panics before that, it is called again after a delay that grows from
// 100 ms to a minute. If it returns nil, it is not.
//
// name identifies the runner in logs and metrics, as a controller's name does.
func RunPerNamespace(mgr manager.Manager, name string, run func(ctx context.Context, namespace string) error) error {
	if run == nil {
		return errors.New("RunPerNamespace needs a function to run")
	}
	r := &namespaceRunner{mgr: mgr, name: name, run: run, runs: map[string]*namespaceRun{}}
	b := NewControllerManagedBy(mgr)
	err := b.Named(name).
		For(&corev1.Namespace{}, builder.OnlyMetadata).
		WatchesRawSource(source.Func(func(_ context.Context, queue rateLimitingQueue) error {
			r.queue = queue
			return nil
		})).
		Complete(r)
	if err != nil || b.host != nil {
		return err
	}
	// Unsharded there is no drain to end the runs.
	return mgr.Add(manager.RunnableFunc(r.stopAtEnd))
}

type namespaceRunner struct {
	mgr  manager.Manager
	name string
	run  func(context.Context, string) error
	// queue is set before the first reconcile.
	queue   rateLimitingQueue
	running sync.WaitGroup

	mu      sync.Mutex
	runs    map[string]*namespaceRun
	stopped bool
}

type namespaceRun struct {
	uid    types.UID
	cancel context.CancelFunc
}

func (r *namespaceRunner) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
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

func (r *namespaceRunner) ObjectLeft(_ context.Context, req reconcile.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if current := r.runs[req.Name]; current != nil {
		current.cancel()
	}
}

func (r *namespaceRunner) startLocked(reconcileCtx context.Context, req reconcile.Request, uid types.UID) {
	log := r.mgr.GetLogger().WithValues("runner", r.name, "namespace", req.Name)
	ctx, cancel := context.WithCancel(logf.IntoContext(context.Background(), log))
	end := func() {}
	if parent := workOf(reconcileCtx); parent != nil {
		var w *work
		ctx, w = parent.spawn(ctx)
		w.namespace, end = req.Name, w.end
	}
	r.runs[req.Name] = &namespaceRun{uid: uid, cancel: cancel}
	r.running.Go(func() {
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
func (r *namespaceRunner) supervise(ctx context.Context, namespace string) {
	backoff := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Jitter: 0.1, Steps: math.MaxInt, Cap: time.Minute}
	_ = backoff.DelayWithReset(clock.RealClock{}, 10*time.Minute).Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		if ctx.Err() != nil {
			return true, nil
		}
		err := recovering(func() error { return r.run(ctx, namespace) })
		if err != nil && ctx.Err() == nil {
			logf.FromContext(ctx).Error(err, "The namespace's function failed, and will be started again")
		}
		return err == nil, nil
	})
	<-ctx.Done()
}

func (r *namespaceRunner) stopAtEnd(ctx context.Context) error {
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
