package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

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
		{"Applying what --print-ring prints, which divides only the work, and rolling out three replicas with RINGSHARD_RING=" + checksums.Ring, func() error {
			return d.turnOn(ctx)
		}},
		{"Printing it again with " + checksums.AsShare + ", which labels each object once and divides the memory too", func() error {
			if err := d.fleet.ApplyPrinted(ctx, checksums.AsShare); err != nil {
				return err
			}
			return testenv.Await(ctx, patience, func(ctx context.Context) error { return d.divided(ctx, secrets) })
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
	}
}

// turnOn is a rollout: the old replica stops only once the new ones are ready.
func (d *demo) turnOn(ctx context.Context) error {
	if err := d.fleet.ApplyPrinted(ctx); err != nil {
		return err
	}
	if err := errors.Join(d.fleet.Start(ctx, "checksum-0"), d.fleet.Start(ctx, "checksum-1"), d.fleet.Start(ctx, "checksum-2")); err != nil {
		return err
	}
	d.sharded = true
	if old := d.fleet.Remove("unsharded"); old.Terminate() != 0 {
		return fmt.Errorf("the unsharded replica did not stop cleanly:\n%s", old.Output())
	}
	return nil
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
