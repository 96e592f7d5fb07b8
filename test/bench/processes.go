package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/prometheus/procfs"

	"github.com/ringshard/ringshard/test/bench/subject"
	"github.com/ringshard/ringshard/test/testenv"
)

const mebibyte = 1 << 20

func (b *bench) startSharder() *testenv.Manager {
	m := must(b.cluster.RunSharder(b.ctx, b.cluster.Kubeconfig))
	b.processes = append(b.processes, m)
	return m
}

func (b *bench) startSubject(args ...string) *testenv.Manager {
	m := must(b.cluster.Restarting().RunManager(must(os.Executable()), b.cluster.Kubeconfig, append(args, "--subject")...))
	b.processes = append(b.processes, m)
	b.await(func(ctx context.Context) error { return m.Probe(ctx, "/readyz") })
	return m
}

func (b *bench) killAll() {
	for _, m := range b.processes {
		m.Kill()
	}
}

// stats returns what happened in the subjects, all together, since they were last asked.
func (b *bench) stats(subjects ...*testenv.Manager) (sum subject.Stats) {
	for _, m := range subjects {
		var s subject.Stats
		check(json.Unmarshal(must(m.Fetch(b.ctx, "/stats")), &s))
		sum.Reconciles += s.Reconciles
		sum.Changes = append(sum.Changes, s.Changes...)
		sum.Created = append(sum.Created, s.Created...)
		sum.Openings = append(sum.Openings, s.Openings...)
		if s.Reconciles > 0 && (sum.FirstReconcile.IsZero() || s.FirstReconcile.Before(sum.FirstReconcile)) {
			sum.FirstReconcile = s.FirstReconcile
		}
	}
	return sum
}

// liveHeap is in MiB.
func (b *bench) liveHeap(m *testenv.Manager) float64 {
	var s subject.Stats
	check(json.Unmarshal(must(m.Fetch(b.ctx, "/stats?heap")), &s))
	return float64(s.LiveHeap) / mebibyte
}

// cpu returns the seconds that the processes have used.
func cpu(processes ...*testenv.Manager) (seconds float64) {
	for _, m := range processes {
		seconds += must(must(procfs.NewProc(m.PID())).Stat()).CPUTime()
	}
	return seconds
}

// peakRSS is in MiB.
func peakRSS(m *testenv.Manager) float64 {
	return float64(must(must(procfs.NewProc(m.PID())).NewStatus()).VmHWM) / mebibyte
}

// idleCPU returns the share of one core that the process uses over some seconds.
func (b *bench) idleCPU(m *testenv.Manager) float64 {
	const window = 3 * time.Second
	b.pause(window)
	before := cpu(m)
	b.pause(window)
	return (cpu(m) - before) / window.Seconds()
}

// awaitDrained waits until a subject has the given partitions open and an empty queue. It polls
// slowly, since a scrape takes CPU from what is being timed.
func (b *bench) awaitDrained(m *testenv.Manager, partitions int) {
	b.await(func(ctx context.Context) error {
		metrics, err := m.Metrics(ctx)
		if err != nil {
			return err
		}
		open := int(metrics.Sum("ringshard_shard_partitions_open", ""))
		pending := metrics.Sum("ringshard_shard_waiting_requests", "") + metrics.Sum("workqueue_depth", "") +
			metrics.Sum("controller_runtime_active_workers", "")
		if open == partitions && pending == 0 && metrics.Sum("controller_runtime_reconcile_total", "") > 0 {
			return nil
		}
		b.pause(500 * time.Millisecond)
		return fmt.Errorf("a subject has %d of %d partitions open and %.0f requests pending", open, partitions, pending)
	})
}

// fleet is the running shards of the benchmark's ring, by name.
type fleet struct {
	*bench
	// ring names it for testenv.
	ring    string
	shards  map[string]*testenv.Manager
	started int
}

func (b *bench) newFleet() *fleet {
	return &fleet{bench: b, ring: ringName, shards: map[string]*testenv.Manager{}}
}

func (f *fleet) add(args ...string) string {
	f.started++
	name := fmt.Sprintf("shard-%03d", f.started)
	f.shards[name] = f.startSubject(append(args, "--ring="+ringName, "--shard-name="+name)...)
	return name
}

func (f *fleet) remove(name string) *testenv.Manager {
	defer delete(f.shards, name)
	return f.shards[name]
}

func (f *fleet) names() []string         { return slices.Sorted(maps.Keys(f.shards)) }
func (f *fleet) all() []*testenv.Manager { return slices.Collect(maps.Values(f.shards)) }

func (f *fleet) awaitShares() (shares testenv.Shares) {
	f.await(func(ctx context.Context) (err error) {
		f.pause(250 * time.Millisecond)
		shares, err = f.cluster.Settled(ctx, f.ring, f.names()...)
		return err
	})
	return shares
}

// settle waits for even shares, and for every shard to have worked through its own.
func (f *fleet) settle() testenv.Shares {
	shares := f.awaitShares()
	f.pause(500 * time.Millisecond)
	for name, m := range f.shards {
		f.awaitDrained(m, shares[name].Len())
	}
	return shares
}

func (f *fleet) stop() {
	for _, name := range f.names() {
		f.remove(name).Terminate()
	}
}
