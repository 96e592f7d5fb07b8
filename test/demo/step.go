package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/ringshard/ringshard/test/checksums"
	"github.com/ringshard/ringshard/test/testenv"
)

type step struct {
	title string
	do    func() error
}

type demo struct {
	fleet *checksums.Fleet
	// sharder is nil while the ring is embedded.
	sharder *testenv.Manager
	// shares and states are as the last step left them.
	shares testenv.Shares
	states map[string]checksums.State
	// sharded says that there is a ring to wait for.
	sharded bool
	// cool ends the heaters.
	heaters sync.WaitGroup
	cool    func()
}

// show runs a step until the ring is at rest, and prints what it cost and who holds what.
func (d *demo) show(ctx context.Context, s step) error {
	fmt.Printf("\n%s\n", s.title)
	before, err := d.fleet.Cluster.Metrics(ctx)
	if err != nil {
		return err
	}
	began := time.Now()
	if err := s.do(); err != nil {
		return err
	}
	var shares testenv.Shares
	if err := testenv.Await(ctx, patience, func(ctx context.Context) (err error) {
		if d.sharded {
			shares, err = d.fleet.Idle(ctx)
		}
		return err
	}); err != nil {
		return err
	}
	took := time.Since(began)
	after, err := d.fleet.Cluster.Metrics(ctx)
	if err != nil {
		return err
	}
	states, err := d.fleet.States(ctx)
	if err != nil {
		return err
	}

	fmt.Printf("  took %.1f s; %d partitions changed hands; %d Secrets and ConfigMaps written\n", took.Seconds(),
		shares.MovedSince(d.shares).Len(), after.Writes("secrets", "configmaps")-before.Writes("secrets", "configmaps"))
	if !d.sharded {
		return nil
	}
	reports, err := d.fleet.Cluster.Reports(ctx, d.fleet.ID(), checksums.Namespace)
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "  SHARD\tWEIGHT\tLOAD\tPARTITIONS\t\tSECRETS CACHED\tRECONCILES IN THIS STEP")
	for _, name := range d.fleet.Names() {
		state, report := states[name], reports[name]
		if state.Restarts == d.states[name].Restarts {
			state.Reconciles -= d.states[name].Reconciles
		}
		_, load := report.Load.Work()
		_, _ = fmt.Fprintf(table, "  %s\t%d\t%.2f\t%d\t%s\t%d\t%d\n", name, report.WeightOrDefault(), load, state.Partitions, strings.Repeat("█", state.Partitions/16),
			state.Secrets, state.Reconciles)
	}
	d.shares, d.states = shares, states
	return table.Flush()
}
