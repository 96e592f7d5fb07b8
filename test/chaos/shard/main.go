// Command shard is the controller of the chaos run. It mirrors each Secret into a ConfigMap, slowly,
// and journals what it does. With no ring it is a plain controller under leader election.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/pkg/shard"
	"github.com/ringshard/ringshard/test/chaos/checker"
)

const workers = 32

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "shard:", err)
		os.Exit(1)
	}
}

func run() error {
	var (
		opts      ctrl.Options
		shardOpts shard.Options
	)
	flag.StringVar(&opts.Metrics.BindAddress, "metrics-bind-address", "0", "Where to serve metrics.")
	flag.BoolVar(&opts.Metrics.SecureServing, "metrics-secure", false, "Serve metrics over HTTPS.")
	flag.StringVar(&opts.HealthProbeBindAddress, "health-probe-bind-address", "0", "Where to serve probes.")
	dir := flag.String("journal", ".", "The directory of the journal.")
	process := flag.String("process", "", "This process's name in the journal.")
	shardOpts.BindFlags(flag.CommandLine)
	flag.Parse()
	ctrl.SetLogger(zap.New(zap.ConsoleEncoder()))

	journal, err := checker.Open(*dir, *process)
	if err != nil {
		return err
	}
	opts.LeaderElection, opts.LeaderElectionID, opts.LeaderElectionNamespace = true, "chaos", corev1.NamespaceDefault
	r := &reconciler{journal: journal, drainTimeout: shardOpts.DrainTimeout, filler: filler(filepath.Join(*dir, *process+".saturated"))}
	r.heat = heat{filler(filepath.Join(*dir, "hot"))}
	if shardOpts.Ring == "" {
		return runUnsharded(opts, shardOpts.LeaseDuration, r)
	}
	mgr, err := shard.NewManager(ctrl.GetConfigOrDie(), opts, shardOpts)
	if err != nil {
		return err
	}
	r.hidden = v1alpha1.PartitionLabel(shardOpts.Ring)
	return start(mgr, r)
}

// runUnsharded is the program as it was before it knew Ringshard.
func runUnsharded(opts ctrl.Options, lease time.Duration, r *reconciler) error {
	opts.LeaseDuration, opts.RenewDeadline, opts.RetryPeriod = &lease, new(lease/2), new(lease/10)
	// Programs differ in this, and shards must follow either kind.
	opts.LeaderElectionReleaseOnCancel = rand.N(2) == 0
	// controller-runtime 0.24's priority queue can deadlock as it shuts down, which is not under test.
	opts.Controller.UsePriorityQueue = new(false)
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), opts)
	if err == nil {
		err = start(mgr, r)
	}
	if err != nil {
		return fmt.Errorf("unsharded: %w", err)
	}
	return nil
}

func start(mgr ctrl.Manager, r *reconciler) error {
	r.Client = mgr.GetClient()
	err := ctrl.NewControllerManagedBy(mgr).
		For(&corev1.Secret{}).
		Owns(&corev1.ConfigMap{}).
		WatchesRawSource(r.filler).
		WatchesRawSource(r.heat).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
		Complete(r)
	if err := cmp.Or(err, mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("ping", healthz.Ping)); err != nil {
		return err
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}
