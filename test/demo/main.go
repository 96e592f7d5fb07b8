// Command demo turns sharding on for the checksum controller on a local control plane, scales it out, kills a shard,
// adds a canary and uneven load, installs the sharder to divide memory, and shows what each step costs. `make demo` runs it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/test/checksums"
	"github.com/ringshard/ringshard/test/testenv"
)

const (
	namespace = "demo"
	patience  = 5 * time.Minute
)

func main() {
	keep := flag.Bool("keep", false, "Keep everything running at the end, until Ctrl-C, and print the kubeconfig.")
	empty := flag.Bool("empty", false, "Run only the control plane and a sharder, until Ctrl-C.")
	secrets := flag.Int("secrets", 3000, "How many Secrets to create.")
	flag.Parse()
	logf.SetLogger(logr.Discard())
	if *secrets < 100 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "demo: --secrets must be at least 100, and no arguments are taken")
		os.Exit(2)
	}

	// The signals stay caught to the end, so that a second Ctrl-C does not cut the clean-up short.
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// A closed standard output must not end the process before it has cleaned up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if err := run(ctx, *secrets, *keep, *empty); err != nil {
		if ctx.Err() != nil {
			err = errors.New("interrupted")
		}
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, secrets int, keep, empty bool) (err error) {
	line, err := theLine()
	if err != nil {
		return err
	}
	fmt.Println("Starting kube-apiserver and etcd")
	began := time.Now()
	cluster, err := testenv.Start(testenv.WithoutCRDs)
	if err != nil {
		return err
	}
	defer func() {
		fmt.Println("\nCleaning up")
		err = errors.Join(err, cluster.Stop())
	}()
	d := &demo{fleet: &checksums.Fleet{Cluster: cluster, Embedded: true}, cool: func() {}}
	defer func() {
		if d.sharder != nil {
			d.sharder.Kill()
		}
	}()
	if empty {
		// Nothing aggregates ClusterRoles here, so a ring's own could not give this sharder its rights.
		if err = d.startSharder(ctx, cluster.Kubeconfig); err == nil {
			stayUp(ctx, cluster)
		}
		return err
	}
	if d.fleet.Kubeconfig, err = cluster.InstallFrom(filepath.Join(testenv.Root(), "config", "examples", "embedded")); err != nil {
		return err
	}
	defer d.fleet.Kill()
	fmt.Printf("  took %.1f s\n", time.Since(began).Seconds())

	fmt.Printf("\nThe controller's one line that knows of sharding:\n  %s\n", line)

	verify := func(ctx context.Context) error { return checksums.Verify(ctx, cluster.Client, namespace, secrets) }
	defer func() { d.cool() }()
	for _, s := range d.steps(ctx, secrets, verify) {
		if err := d.show(ctx, s); err != nil {
			return err
		}
	}
	d.cool()
	if err := testenv.Await(ctx, patience, verify); err != nil {
		return err
	}
	fmt.Printf("\nAll %d checksums are right.\n", secrets)

	if keep {
		stayUp(ctx, cluster)
	}
	return nil
}

func stayUp(ctx context.Context, cluster *testenv.Cluster) {
	fmt.Printf("\nThe cluster stays up until Ctrl-C. The logs are in %s. In another terminal:\n\n", cluster.Dir)
	fmt.Printf("  export KUBECONFIG=%s PATH=%s:$PATH\n", cluster.Kubeconfig, testenv.Assets())
	<-ctx.Done()
}
