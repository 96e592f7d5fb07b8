package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/ringshard/ringshard/test/checksums"
	"github.com/ringshard/ringshard/test/testenv"
)

// theLine quotes the controller's source, so that the demo cannot show what does not run.
func theLine() (string, error) {
	source, err := os.ReadFile(filepath.Join(testenv.Root(), "cmd", "checksum-controller", "main.go"))
	line := regexp.MustCompile(`.*shard\.NewManager\(.*`).Find(source)
	if err == nil && line == nil {
		err = errors.New("the checksum controller does not call shard.NewManager")
	}
	return strings.TrimSpace(string(line)), err
}

func (d *demo) steps(ctx context.Context, secrets int, verify func(context.Context) error) []step {
	return []step{
		{fmt.Sprintf("Starting it unsharded, and creating %d Secrets; it answers each with a ConfigMap of checksums", secrets), func() error {
			if err := d.fleet.StartUnsharded(ctx, "unsharded"); err != nil {
				return err
			}
			if err := checksums.Create(ctx, d.fleet.Cluster.Client, namespace, secrets); err != nil {
				return err
			}
			return testenv.Await(ctx, patience, verify)
		}},
		{"Rolling out three replicas with RINGSHARD_EMBEDDED=true, which divide the work with nothing installed", func() error {
			return d.rollOut(ctx, "checksum-0", "checksum-1", "checksum-2")
		}},
		{"Adding a fourth shard; a newcomer waits out the ring's rebalanceDelay of 5 s", func() error {
			return d.fleet.Start(ctx, "checksum-3")
		}},
		{"Killing checksum-1 with SIGKILL; its partitions wait out its Lease of 15 s", func() error {
			d.fleet.Remove("checksum-1").Kill()
			return nil
		}},
		{"Adding a canary with RINGSHARD_SHARD_WEIGHT=10, where the others have 100", func() error {
			return d.fleet.Start(ctx, "canary", "RINGSHARD_SHARD_WEIGHT=10")
		}},
		{fmt.Sprintf("Changing %d Secrets of checksum-0 all the time; after half a minute, partitions move for their load", hotSecrets), func() error {
			return d.heat(ctx, "checksum-0", secrets)
		}},
		{"Installing the sharder, and rolling out the ring that " + checksums.AsShare + " prints, which labels each object once and divides the memory too", func() error {
			d.cool()
			if err := d.install(ctx); err != nil {
				return err
			}
			if err := d.rollOut(ctx, "checksum-4", "checksum-5", "checksum-6"); err != nil {
				return err
			}
			return testenv.Await(ctx, patience, func(ctx context.Context) error { return d.divided(ctx, secrets) })
		}},
	}
}

// rollOut stops the old replicas only once the new ones are ready.
func (d *demo) rollOut(ctx context.Context, names ...string) error {
	old := d.fleet.Names()
	for _, name := range names {
		if err := d.fleet.Start(ctx, name); err != nil {
			return err
		}
	}
	d.sharded = true
	for _, name := range old {
		if replica := d.fleet.Remove(name); replica.Terminate() != 0 {
			return fmt.Errorf("%s did not stop cleanly:\n%s", name, replica.Output())
		}
	}
	return nil
}

func (d *demo) startSharder(ctx context.Context, kubeconfig string) error {
	cluster := d.fleet.Cluster
	_, err := envtest.InstallCRDs(cluster.Config, envtest.CRDInstallOptions{Paths: []string{filepath.Join(testenv.Root(), "config", "crd", "bases")}, MaxTime: patience})
	if err == nil {
		d.sharder, err = cluster.RunSharder(ctx, kubeconfig)
	}
	return err
}

// install leaves the fleet ready to start the shards of a Share ring.
func (d *demo) install(ctx context.Context) error {
	kubeconfig, err := d.fleet.Cluster.Install("sharder")
	if err != nil {
		return err
	}
	if err := d.startSharder(ctx, kubeconfig); err != nil {
		return err
	}
	// That has the shards' rights. The ring, and the sharder's rights for it, come from the program itself.
	if _, err := d.fleet.Cluster.InstallFrom(filepath.Join(testenv.Overlay("checksum-controller"), "controller")); err != nil {
		return err
	}
	d.fleet.Embedded = false
	return d.fleet.ApplyPrinted(ctx, checksums.AsShare)
}

// divided returns an error until every object has its label, and is cached by one shard only.
func (d *demo) divided(ctx context.Context, secrets int) error {
	states, err := d.fleet.States(ctx)
	unlabelled, listErr := d.fleet.Unlabelled(ctx)
	err, configMaps := errors.Join(err, listErr), 0
	for _, state := range states {
		configMaps += state.ConfigMaps - unlabelled
	}
	// The sharder's own Secret has a ConfigMap too.
	if err == nil && configMaps != secrets+1 {
		return fmt.Errorf("the shards cache %d ConfigMaps between them", configMaps)
	}
	return err
}
