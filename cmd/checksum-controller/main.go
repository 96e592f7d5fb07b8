// Command checksum-controller is an example of a sharded controller. For each Secret it keeps a
// ConfigMap with the SHA-256 of each key.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"

	"github.com/ringshard/ringshard/pkg/shard"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "checksum-controller:", err)
		os.Exit(1)
	}
}

func run() error {
	var (
		opts      ctrl.Options
		shardOpts shard.Options
		logOpts   zap.Options
	)
	flag.StringVar(&opts.Metrics.BindAddress, "metrics-bind-address", "0", "Where to serve metrics; 0 turns them off.")
	flag.BoolVar(&opts.Metrics.SecureServing, "metrics-secure", true, "Serve metrics over HTTPS, to authorized clients only.")
	flag.StringVar(&opts.HealthProbeBindAddress, "health-probe-bind-address", ":8081", "Where to serve probes; 0 turns them off.")
	workers := flag.Int("workers", 5, "How many Secrets to reconcile at once.")
	shardOpts.BindFlags(flag.CommandLine)
	logOpts.BindFlags(flag.CommandLine)
	flag.Parse()
	ctrl.SetLogger(zap.New(zap.UseFlagOptions(&logOpts)))
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q: only flags are taken, see --help", flag.Arg(0))
	}
	if *workers < 1 {
		return fmt.Errorf("--workers is %d: it must be at least 1", *workers)
	}

	if opts.Metrics.SecureServing {
		opts.Metrics.FilterProvider = filters.WithAuthenticationAndAuthorization
	}
	// Without a ring, one replica works. With one, the shards hold this Lease together, which keeps them
	// and such a leader apart during a rollout.
	opts.LeaderElection = true
	opts.LeaderElectionID = "checksum-controller"
	opts.LeaderElectionNamespace = cmp.Or(os.Getenv("POD_NAMESPACE"), corev1.NamespaceDefault)
	opts.LeaderElectionReleaseOnCancel = true

	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	mgr, err := shard.NewManager(config, opts, shardOpts) // in place of ctrl.NewManager(config, opts)
	if err != nil {
		return err
	}
	err = ctrl.NewControllerManagedBy(mgr).
		For(&corev1.Secret{}).
		Owns(&corev1.ConfigMap{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: *workers}).
		Complete(&reconciler{Client: mgr.GetClient()})
	if err := cmp.Or(err, mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("ping", healthz.Ping)); err != nil {
		return err
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}
