package dispatch_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/ringshard/ringshard/pkg/dispatch"
)

// Two handlers and a finalizer share one controller for Secrets.
func Example() {
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{})
	if err != nil {
		log.Fatal(err)
	}
	say := func(what string) func(context.Context, *corev1.Secret) (ctrl.Result, error) {
		return func(_ context.Context, secret *corev1.Secret) (ctrl.Result, error) {
			fmt.Println(what, secret.Name)
			return ctrl.Result{}, nil
		}
	}

	secrets := dispatch.New(&corev1.Secret{})
	for _, handler := range []dispatch.Handler[*corev1.Secret]{{
		Name:         "expiry",
		ShouldHandle: func(_ context.Context, s *corev1.Secret) bool { return s.Type == corev1.SecretTypeTLS },
		Reconcile:    say("checking the certificate in"),
	}, {
		Name:      "mirror",
		Selector:  "example.com/mirror in (east, west)",
		Reconcile: say("copying"),
	}} {
		if err := secrets.AddHandler(handler); err != nil {
			log.Fatal(err)
		}
	}
	if err := secrets.AddFinalizer(dispatch.Finalizer[*corev1.Secret]{
		Name:     "example.com/mirror",
		Selector: "example.com/mirror in (east, west)",
		Finalize: say("removing the copy of"),
	}); err != nil {
		log.Fatal(err)
	}

	if err := ctrl.NewControllerManagedBy(mgr).
		For(&corev1.Secret{}).
		WatchesRawSource(secrets.Source(mgr)).
		Complete(secrets); err != nil {
		log.Fatal(err)
	}
	if err := mgr.Start(ctrl.SetupSignalHandler()); err != nil {
		log.Fatal(err)
	}
}

// A handler that could never see an object is refused at set-up.
func ExampleDispatcher_LimitWatch() {
	var options ctrl.Options // For ctrl.NewManager, afterwards.
	pods := dispatch.New(&corev1.Pod{})
	if err := pods.LimitWatch(&options.Cache, "tier in (web, api)"); err != nil {
		log.Fatal(err)
	}

	fmt.Println(pods.AddHandler(dispatch.Handler[*corev1.Pod]{
		Name:      "backup",
		Selector:  "tier=database",
		Reconcile: func(context.Context, *corev1.Pod) (ctrl.Result, error) { return ctrl.Result{}, nil },
	}))
	// Output:
	// adding handler "backup": the watch selector "tier in (api,web)" hides everything that handler "backup" selects with "tier=database": widen one of them
}
