package main

import (
	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/test/testenv"
)

// ringSections share the set-up in measureRing.
var ringSections = []string{"overhead", "rebalance", "latency", "churn", "rollout", "hasty-rollout", "crash", "throughput"}

// startRing returns the sharder once the ring is ready.
func (b *bench) startRing(ring *v1alpha1.ControllerRing) *testenv.Manager {
	check(b.cluster.Client.Create(b.ctx, ring))
	sharder := b.startSharder()
	b.awaitReady(ring)
	return sharder
}

// measureRing runs the sections that need the ring over all Secrets. Those that do not depend on
// their number run only if first is set.
func (b *bench) measureRing(first bool) {
	ring := newRing(ringName, namespace)
	check(b.cluster.Client.Create(b.ctx, ring))
	f := b.newFleet()

	// With no sharder yet, the first shard is given nothing.
	eldest := f.shards[f.add()]
	empty := b.liveHeap(eldest)
	sharder := b.startSharder()
	b.awaitReady(ring)
	f.settle()

	var whole float64
	b.section("overhead", func() { whole = b.overhead(eldest, first, cpuOverhead) - empty })
	f.add()
	f.add()
	f.settle()
	b.section("rebalance", func() {
		for range noisy * b.repeats {
			f.scaleOutAndIn(func() {
				if whole > 0 {
					f.heaps(empty, whole)
				}
			})
		}
	})
	b.section("latency", b.repeated(f.latency))
	b.section("churn", b.repeated(func() { f.steadyChurn(sharder) }))
	b.record(sharderRSS, peakRSS(sharder))
	b.section("rollout", b.repeated(func() { f.rollout(true, rolloutWait, rolloutReconciles) }))
	b.section("hasty-rollout", b.repeated(func() { f.rollout(false, hastyRolloutWait, rolloutReconciles) }))
	b.section("crash", b.repeated(f.crash))
	f.stop()
	if first {
		b.section("throughput", f.throughput)
	}
	b.retire(sharder)
}
