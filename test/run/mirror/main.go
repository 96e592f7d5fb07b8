// Command mirror is an ordinary controller that knows nothing of sharding. It mirrors each Secret that
// matches a label selector into a ConfigMap, and journals what it does for the checker.
package main

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"

	"github.com/ringshard/ringshard/test/chaos/checker"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "mirror:", err)
		os.Exit(1)
	}
}

func run() error {
	selector := flag.String("selector", "", "Which objects to watch.")
	dir := flag.String("journal", ".", "The directory of the journal.")
	flag.Parse()
	ctrl.SetLogger(zap.New(zap.ConsoleEncoder()))
	journal, err := checker.Open(*dir, fmt.Sprint("mirror-", os.Getpid()))
	if err != nil {
		return err
	}
	var opts ctrl.Options
	opts.Metrics.BindAddress = "0"
	// controller-runtime 0.24's priority queue can deadlock if it shuts down while objects requeue.
	opts.Controller.UsePriorityQueue = new(false)
	if opts.Cache.DefaultLabelSelector, err = labels.Parse(*selector); err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), opts)
	if err != nil {
		return err
	}
	err = ctrl.NewControllerManagedBy(mgr).
		For(&corev1.Secret{}).
		Owns(&corev1.ConfigMap{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: 100}).
		Complete(&reconciler{Client: mgr.GetClient(), journal: journal})
	if err != nil {
		return err
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}

type reconciler struct {
	client.Client
	journal *checker.Journal
}

// Reconcile is at work on every object nearly all the time, so that two processes with one object are
// sure to overlap. The work ignores its context, as a call to an outside system might.
func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	secretID, childID := "Secret/"+req.String(), "ConfigMap/"+req.String()
	journal, end := r.journal.Begin(secretID)
	defer end()
	secret, child := &corev1.Secret{}, &corev1.ConfigMap{}
	if err := journal.Read(secretID, secret, func() error { return r.Get(ctx, req.NamespacedName, secret) }); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	err := journal.Read(childID, child, func() error { return r.Get(ctx, req.NamespacedName, child) })
	time.Sleep(300 * time.Millisecond)

	switch {
	case client.IgnoreNotFound(err) != nil:
	case err != nil:
		child.ObjectMeta = metav1.ObjectMeta{Namespace: req.Namespace, Name: req.Name, Labels: secret.Labels}
		child.Data = checker.Mirror(secret)
		if err = ctrl.SetControllerReference(secret, child, r.Scheme()); err == nil {
			err = journal.Write(childID, child, func() error { return r.Create(ctx, child) })
		}
	case !maps.Equal(child.Data, checker.Mirror(secret)):
		child.Data = checker.Mirror(secret)
		err = journal.Write(childID, child, func() error { return r.Update(ctx, child) })
	}
	return ctrl.Result{RequeueAfter: time.Millisecond}, err
}
