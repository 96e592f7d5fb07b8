// Command shard is the controller of the chaos run. It mirrors each Secret into a ConfigMap, slowly,
// and journals what it does.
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

	"github.com/ringshard/ringshard/pkg/shard"
	"github.com/ringshard/ringshard/test/chaos/checker"
)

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
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), opts)
	if err != nil {
		return err
	}
	sharded, err := shard.New(mgr, shardOpts)
	if err != nil {
		return err
	}
	err = shard.NewControllerManagedBy(sharded).
		For(&corev1.Secret{}).
		Owns(&corev1.ConfigMap{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: 32}).
		Complete(&reconciler{Client: sharded.GetClient(), journal: journal, drainTimeout: shardOpts.DrainTimeout})
	if err := cmp.Or(err, mgr.AddHealthzCheck("ping", healthz.Ping)); err != nil {
		return err
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}
