package shard_test

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/pkg/shard"
)

// Run any number of copies with RINGSHARD_RING set to a ring's name, or with no ring.
func Example() {
	mgr, err := shard.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{
		LeaderElection: true, LeaderElectionID: "printer", LeaderElectionNamespace: "default",
	}, shard.Options{})
	if err != nil {
		log.Fatal(err)
	}
	err = ctrl.NewControllerManagedBy(mgr).
		For(&corev1.Secret{}).
		Complete(reconcile.AsReconciler(mgr.GetClient(), printer{}))
	if err != nil {
		log.Fatal(err)
	}
	if err := mgr.Start(ctrl.SetupSignalHandler()); err != nil {
		log.Fatal(err)
	}
}

type printer struct{}

func (printer) Reconcile(_ context.Context, secret *corev1.Secret) (ctrl.Result, error) {
	fmt.Println("this shard has", client.ObjectKeyFromObject(secret))
	return ctrl.Result{}, nil
}

func ExampleOptions_BindFlags() {
	opts := shard.Options{Ring: "checksum"}
	flags := flag.NewFlagSet("controller", flag.ExitOnError)
	opts.BindFlags(flags)
	_ = flags.Parse([]string{"--shard-name=checksum-0", "--lease-duration=30s"})

	fmt.Println(opts.Ring, opts.Name, opts.LeaseDuration, opts.DrainTimeout)
	// Output: checksum checksum-0 30s 0s
}

// exampleShard stands for the first lines of the package's example.
func exampleShard() *shard.Manager {
	mgr, err := shard.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{}, shard.Options{Ring: "example"})
	if err != nil {
		log.Fatal(err)
	}
	return mgr
}

func exampleStart(mgr *shard.Manager, setupErr error) {
	if setupErr != nil {
		log.Fatal(setupErr)
	}
	if err := mgr.Start(ctrl.SetupSignalHandler()); err != nil {
		log.Fatal(err)
	}
}

// When a ConfigMap changes, each shard reconciles its own Secrets in that namespace.
func Example_fanOut() {
	mgr := exampleShard()
	neighbours := func(ctx context.Context, shared client.Object) (requests []ctrl.Request) {
		list := &corev1.SecretList{}
		if err := mgr.GetClient().List(ctx, list, client.InNamespace(shared.GetNamespace())); err != nil {
			log.Print(err)
		}
		for _, secret := range list.Items {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&secret)})
		}
		return requests
	}
	exampleStart(mgr, ctrl.NewControllerManagedBy(mgr).
		For(&corev1.Secret{}).
		Watches(&corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(neighbours)).
		Complete(reconcile.AsReconciler(mgr.GetClient(), printer{})))
}

// A Secret controls ConfigMaps, which control Pods, and the ring lists both as controlled resources.
// All of them are in the Secret's partition, so no shard needs to cache another's Pods.
func ExampleBuilder_WatchesLocal() {
	mgr := exampleShard()
	rootOf := func(_ context.Context, pod client.Object) []ctrl.Request {
		return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: pod.GetNamespace(), Name: pod.GetLabels()["secret"]}}}
	}
	exampleStart(mgr, shard.NewControllerManagedBy(mgr).
		For(&corev1.Secret{}).
		Owns(&corev1.ConfigMap{}).
		WatchesLocal(&corev1.Pod{}, handler.EnqueueRequestsFromMapFunc(rootOf)).
		Complete(reconcile.AsReconciler(mgr.GetClient(), printer{})))
}

// rotation is a request for one key of a Secret.
type rotation struct {
	secret client.ObjectKey
	key    string
}

func rotationsOf(_ context.Context, obj client.Object) (requests []rotation) {
	for key := range obj.(*corev1.Secret).Data {
		requests = append(requests, rotation{secret: client.ObjectKeyFromObject(obj), key: key})
	}
	return requests
}

func addRotation(mgr ctrl.Manager, r reconcile.TypedReconciler[rotation]) error {
	sharded := shard.For(mgr, &corev1.Secret{}, func(req rotation) client.ObjectKey { return req.secret })
	return builder.TypedControllerManagedBy[rotation](sharded).
		Named("rotation").
		Watches(&corev1.Secret{}, handler.TypedEnqueueRequestsFromMapFunc(rotationsOf)).
		Complete(r)
}

func ExampleFor() {
	mgr := exampleShard()
	exampleStart(mgr, addRotation(mgr, reconcile.TypedFunc[rotation](func(_ context.Context, req rotation) (ctrl.Result, error) {
		fmt.Println("this shard rotates", req.key, "of", req.secret)
		return ctrl.Result{}, nil
	})))
}

func addControllersLater(mgr ctrl.Manager) error {
	addControllers := func(context.Context) error {
		// A real program waits for its CRDs here.
		return ctrl.NewControllerManagedBy(mgr).For(&corev1.Secret{}).Complete(reconcile.AsReconciler(mgr.GetClient(), printer{}))
	}
	return shard.OnEveryReplica(mgr).Add(manager.RunnableFunc(addControllers))
}

func ExampleOnEveryReplica() {
	mgr := exampleShard()
	exampleStart(mgr, addControllersLater(mgr))
}

// fileKeeper keeps a file for each of this shard's Secrets.
type fileKeeper struct {
	client.Client
	dir string
}

func (k fileKeeper) path(req ctrl.Request) string {
	return filepath.Join(k.dir, req.Namespace+"_"+req.Name)
}

func (k fileKeeper) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	secret := &corev1.Secret{}
	switch err := k.Get(ctx, req.NamespacedName, secret); {
	case err == nil:
		return ctrl.Result{}, os.WriteFile(k.path(req), secret.Data["token"], 0o600)
	case client.IgnoreNotFound(err) == nil:
		return ctrl.Result{}, os.RemoveAll(k.path(req))
	default:
		return ctrl.Result{}, err
	}
}

func (k fileKeeper) ObjectLeft(ctx context.Context, req ctrl.Request) {
	if err := os.RemoveAll(k.path(req)); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Could not remove the file of a Secret that has moved")
	}
}

func ExampleLeaveHandler() {
	mgr := exampleShard()
	keeper := fileKeeper{Client: mgr.GetClient(), dir: "/var/run/tokens"}
	var _ shard.LeaveHandler = keeper // The manager finds the method by itself. This catches a typo.
	exampleStart(mgr, ctrl.NewControllerManagedBy(mgr).For(&corev1.Secret{}).Complete(keeper))
}

// controllerPerNamespace gives each namespace a manager and a controller of its own.
func controllerPerNamespace(mgr ctrl.Manager, r reconcile.ObjectReconciler[*corev1.Secret]) error {
	return shard.RunPerNamespace(mgr, "tenants", func(ctx context.Context, namespace string) error {
		tenant, err := ctrl.NewManager(mgr.GetConfig(), ctrl.Options{
			Cache:      cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}},
			Metrics:    server.Options{BindAddress: "0"},
			Controller: config.Controller{SkipNameValidation: new(true)},
			// Never return while a reconcile is running: the next shard would start.
			GracefulShutdownTimeout: new(time.Duration(-1)),
		})
		if err != nil {
			return err
		}
		err = ctrl.NewControllerManagedBy(tenant).For(&corev1.Secret{}).
			Complete(reconcile.AsReconciler(tenant.GetClient(), r))
		if err != nil {
			return err
		}
		return tenant.Start(ctx)
	})
}

func ExampleRunPerNamespace() {
	mgr := exampleShard()
	exampleStart(mgr, controllerPerNamespace(mgr, printer{}))
}
