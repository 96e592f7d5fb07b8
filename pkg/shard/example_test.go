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
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/pkg/shard"
)

// Run any number of copies with --ring=<name>, or one with no flag.
func Example() {
	var opts shard.Options
	opts.BindFlags(flag.CommandLine)
	flag.Parse()

	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{})
	if err != nil {
		log.Fatal(err)
	}
	sharded, err := shard.New(mgr, opts)
	if err != nil {
		log.Fatal(err)
	}
	err = shard.NewControllerManagedBy(sharded).
		For(&corev1.Secret{}).
		Complete(reconcile.AsReconciler(sharded.GetClient(), printer{}))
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
	// Output: checksum checksum-0 30s 10s
}

// exampleShard stands for the first lines of the package's example.
func exampleShard() *shard.Manager {
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{})
	if err != nil {
		log.Fatal(err)
	}
	sharded, err := shard.New(mgr, shard.Options{Ring: "example"})
	if err != nil {
		log.Fatal(err)
	}
	return sharded
}

func exampleStart(sharded *shard.Manager, setupErr error) {
	if setupErr != nil {
		log.Fatal(setupErr)
	}
	if err := sharded.Start(ctrl.SetupSignalHandler()); err != nil {
		log.Fatal(err)
	}
}

// When a ConfigMap changes, each shard reconciles its own Secrets in that namespace.
func ExampleBuilder_Watches() {
	sharded := exampleShard()
	neighbours := func(ctx context.Context, shared client.Object) (requests []ctrl.Request) {
		list := &corev1.SecretList{}
		if err := sharded.GetClient().List(ctx, list, client.InNamespace(shared.GetNamespace())); err != nil {
			log.Print(err)
		}
		for _, secret := range list.Items {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&secret)})
		}
		return requests
	}
	exampleStart(sharded, shard.NewControllerManagedBy(sharded).
		For(&corev1.Secret{}).
		Watches(&corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(neighbours)).
		Complete(reconcile.AsReconciler(sharded.GetClient(), printer{})))
}

// A Secret controls ConfigMaps, which control Pods, and the ring lists both as controlled resources.
// All of them are in the Secret's partition, so no shard needs to cache another's Pods.
func ExampleBuilder_WatchesLocal() {
	sharded := exampleShard()
	rootOf := func(_ context.Context, pod client.Object) []ctrl.Request {
		return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: pod.GetNamespace(), Name: pod.GetLabels()["secret"]}}}
	}
	exampleStart(sharded, shard.NewControllerManagedBy(sharded).
		For(&corev1.Secret{}).
		Owns(&corev1.ConfigMap{}).
		WatchesLocal(&corev1.Pod{}, handler.EnqueueRequestsFromMapFunc(rootOf)).
		Complete(reconcile.AsReconciler(sharded.GetClient(), printer{})))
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
	sharded := exampleShard()
	keeper := fileKeeper{Client: sharded.GetClient(), dir: "/var/run/tokens"}
	var _ shard.LeaveHandler = keeper // The builder finds the method by itself. This catches a typo.
	exampleStart(sharded, shard.NewControllerManagedBy(sharded).For(&corev1.Secret{}).Complete(keeper))
}

// controllerPerNamespace gives each namespace a manager and a controller of its own.
func controllerPerNamespace(sharded ctrl.Manager, r reconcile.ObjectReconciler[*corev1.Secret]) error {
	return shard.RunPerNamespace(sharded, "tenants", func(ctx context.Context, namespace string) error {
		tenant, err := ctrl.NewManager(sharded.GetConfig(), ctrl.Options{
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
	sharded := exampleShard()
	exampleStart(sharded, controllerPerNamespace(sharded, printer{}))
}
