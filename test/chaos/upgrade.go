package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/ringshard/ringshard/test/testenv"
)

// release is a source tree, and the binaries that were built from it.
type release struct{ root, sharder, shard string }

func (r release) crds() string { return filepath.Join(r.root, "config", "crd", "bases") }

func (r release) overlay(name string) string {
	return filepath.Join(r.root, "config", "overlays", name)
}

func (w *world) thisTree() release {
	return release{root: testenv.Root(), sharder: testenv.Binary("sharder"), shard: w.shardBinary()}
}

// first returns the release that the run starts with.
func (w *world) first() release { return cmp.Or(w.old, w.thisTree()) }

// runUpgrades makes two runs that start at a git revision and end at this tree, one in each order.
func runUpgrades(ctx context.Context, opts options, revision string) (err error) {
	dir, err := os.MkdirTemp("", "ringshard-chaos-release-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if opts.old, err = buildRelease(ctx, revision, dir); err != nil {
		return err
	}
	opts.kinds = basicFaults
	for _, first := range []string{"sharders", "shards"} {
		_, _ = fmt.Fprintf(opts.out, "\nUpgrade from %s, %s first\n", revision, first)
		opts.shardsFirst = first == "shards"
		if err := run(ctx, opts, outcome.passed); err != nil {
			return fmt.Errorf("%s first: %w", first, err)
		}
	}
	return nil
}

func buildRelease(ctx context.Context, revision, dir string) (release, error) {
	archive, bin := filepath.Join(dir, "source.tar"), filepath.Join(dir, "bin")
	for _, args := range [][]string{
		{"git", "-C", testenv.Root(), "archive", "--output=" + archive, "--end-of-options", revision},
		{"tar", "-xf", archive},
		{"go", "build", "-buildvcs=false", "-o", bin + "/", "./cmd/sharder", "./test/chaos/shard"},
	} {
		cmd := exec.CommandContext(ctx, args[0], args[1:]...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
		if output, err := cmd.CombinedOutput(); err != nil {
			return release{}, fmt.Errorf("building revision %q: %s: %w\n%s", revision, args[0], err, output)
		}
	}
	return release{root: dir, sharder: filepath.Join(bin, "sharder"), shard: filepath.Join(bin, "shard")}, nil
}

// upgrade runs beside the faults, so that they meet the old ring, the mixed one and the new one.
func (w *world) upgrade(ctx context.Context) error {
	steps := []func(context.Context) error{w.upgradeSharders, w.upgradeShards}
	if w.shardsFirst {
		slices.Reverse(steps)
	}
	for _, step := range steps {
		if !sleep(ctx, w.duration/4) {
			return nil
		}
		if err := step(ctx); err != nil {
			return fmt.Errorf("upgrading: %w", err)
		}
	}
	sleep(ctx, 2*w.lease) // The users go on, for the new ring to have work.
	return nil
}

func (w *world) upgradeSharders(ctx context.Context) error {
	w.sharderFault.Lock()
	defer w.sharderFault.Unlock()
	w.log.Print("Upgrading the CRDs, the sharder's RBAC and the sharders")
	if err := w.upgradeManifests(); err != nil {
		return err
	}
	w.sharderBinary = w.thisTree().sharder
	for i, old := range w.sharders {
		if err := w.startSharder(ctx, i); err != nil {
			return err
		}
		if err := old.terminate(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (w *world) upgradeManifests() error {
	w.apiServer.RLock()
	defer w.apiServer.RUnlock()
	if _, err := envtest.InstallCRDs(w.cluster.Config, envtest.CRDInstallOptions{
		Paths: []string{w.thisTree().crds()}, ErrorIfPathMissing: true, MaxTime: patience,
	}); err != nil {
		return err
	}
	_, err := w.cluster.Install("sharder")
	return err
}

// upgradeShards replaces one at a time under its name, as a StatefulSet would.
func (w *world) upgradeShards(ctx context.Context) error {
	for _, s := range w.fleet.slots {
		if err := w.upgradeShard(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

func (w *world) upgradeShard(ctx context.Context, s *slot) error {
	if !w.fleet.takeThis(ctx, s) {
		return nil
	}
	defer w.fleet.release(s)
	if s.binary = w.shardBinary(); !s.member {
		return nil
	}
	w.log.Printf("Upgrading %s", s.process.id)
	if err := s.process.terminate(ctx); err != nil {
		return err
	}
	defer sleep(ctx, w.lease/2)
	return w.startReadyShard(ctx, s)
}
