// The sharder labels the objects of every ControllerRing with their partitions, and assigns the
// partitions to the ring's shards.
package main

import (
	"flag"
	"fmt"
	"os"

	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/ringshard/ringshard/internal/kube/buildinfo"
	"github.com/ringshard/ringshard/internal/kube/managerflags"
	"github.com/ringshard/ringshard/internal/sharderapp"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "sharder:", err)
		os.Exit(1)
	}
}

func run() error {
	opts := sharderapp.DefaultOptions()
	opts.BindFlags(flag.CommandLine)
	flags := managerflags.Bind(flag.CommandLine)
	version := flag.Bool("version", false, "Print the version and exit.")
	flag.Parse()
	if *version {
		_, err := fmt.Println("sharder version", buildinfo.Version())
		return err
	}
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; a flag that is true or false takes the form --name=false", flag.Arg(0))
	}
	opts.Manager = flags.Options()
	logger := flags.Logger()
	ctrl.SetLogger(logger)
	klog.SetLogger(logger)
	logger.Info("Starting the sharder", "version", buildinfo.Version())

	config, err := ctrl.GetConfig()
	if err != nil {
		return fmt.Errorf("finding the cluster (see --kubeconfig): %w", err)
	}
	return sharderapp.Run(ctrl.SetupSignalHandler(), config, opts)
}
