package main

import (
	"context"
	"log"
	"maps"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/test/chaos/checker"
)

// reconciler is careless on purpose: it writes without preconditions, and tries to even after it has
// been cancelled. Whatever keeps it safe is the library's doing.
type reconciler struct {
	client.Client
	journal      *checker.Journal
	drainTimeout time.Duration
	// hidden is the label that it must never see, or "".
	hidden string
	filler filler
	heat   heat
	chores *chores
}

func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	switch req.Namespace {
	case fillerNamespace:
		return r.filler.reconcile(ctx), nil
	case hotNamespace:
		return r.heat.reconcile(ctx), nil
	default:
		return ctrl.Result{}, r.mirror(ctx, req.NamespacedName)
	}
}

func (r *reconciler) mirror(ctx context.Context, key client.ObjectKey) error {
	secretID, childID := "Secret/"+key.String(), "ConfigMap/"+key.String()
	journal, end := r.journal.Begin(secretID)
	defer end()

	secret, found := &corev1.Secret{}, &corev1.ConfigMap{}
	secretErr := journal.Read(secretID, secret, func() error { return r.Get(ctx, key, secret) })
	if client.IgnoreNotFound(secretErr) != nil {
		return secretErr
	}
	childErr := journal.Read(childID, found, func() error { return r.Get(ctx, key, found) })
	if client.IgnoreNotFound(childErr) != nil {
		return childErr
	}
	r.mustNotShowLabel(secret, found)

	select {
	case <-ctx.Done():
		r.chores.cancelled(secretID)
	case <-time.After(r.workTime()):
		r.chores.linger(secretID)
	}
	if rand.N(2) == 0 {
		var release func()
		ctx, release = detach(ctx)
		defer release()
	}

	switch {
	case secretErr != nil && childErr != nil:
		return r.chores.cleanUp(secretID)
	case secretErr != nil:
		return client.IgnoreNotFound(journal.Delete(childID, func() error { return r.Delete(ctx, found) }))
	}
	child := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}, Data: checker.Mirror(secret)}
	err := ctrl.SetControllerReference(secret, child, r.Scheme())
	switch {
	case err != nil:
	case childErr != nil:
		err = journal.Write(childID, child, func() error { return r.Create(ctx, child) })
	case !maps.Equal(found.Data, child.Data) || !metav1.IsControlledBy(found, secret):
		err = journal.Write(childID, child, func() error { return r.Patch(ctx, child, client.MergeFrom(&corev1.ConfigMap{})) })
	}
	// The annotations stand in for a status, so that main objects are written too.
	if err != nil || maps.Equal(secret.Annotations, checker.Mirror(secret)) {
		return err
	}
	patch := client.MergeFrom(secret.DeepCopy())
	secret.Annotations = checker.Mirror(secret)
	return journal.Write(secretID, secret, func() error { return r.Patch(ctx, secret, patch) })
}

// mustNotShowLabel fails the run by ending the process. The controller would recover from a panic.
func (r *reconciler) mustNotShowLabel(objects ...client.Object) {
	for _, obj := range objects {
		if _, shown := obj.GetLabels()[r.hidden]; shown {
			log.Fatalf("%T %s shows the label %s", obj, obj.GetName(), r.hidden)
		}
	}
}

// workTime is often longer than a hand-over takes, and now and then longer than a drain may.
func (r *reconciler) workTime() time.Duration {
	switch n := rand.N(100); {
	case n < 2:
		return r.drainTimeout + rand.N(r.drainTimeout)
	case n < 30:
		return rand.N(2 * time.Second)
	default:
		return rand.N(200 * time.Millisecond)
	}
}

// detach returns a context that the library cannot trace to a reconcile, and that ends a little after
// ctx. Only the fence can stop a write that is made with it.
func detach(ctx context.Context) (_ context.Context, release func()) {
	detached, cancel := context.WithCancel(context.Background())
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(300*time.Millisecond, cancel) })
	return detached, func() { stop(); cancel() }
}
