package main

import (
	"slices"
	"time"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/test/testenv"
)

// overhead runs the controller unsharded beside the only shard, and returns the former's live heap.
func (b *bench) overhead(shard *testenv.Manager, withCPU bool, ratio figure) float64 {
	unsharded := b.startSubject()
	defer unsharded.Terminate()
	b.awaitDrained(unsharded, 0)
	heap := b.liveHeap(unsharded)
	b.record(unshardedHeap, heap)
	if !withCPU {
		return heap
	}
	// Both see the same changes at the same time, so the machine's mood cannot favour either. The
	// changes need no write, which the two would race for.
	for range noisy * b.repeats {
		b.stats(shard, unsharded)
		shardBefore, unshardedBefore := cpu(shard), cpu(unsharded)
		b.annotate(4000)
		b.awaitDrained(shard, partition.Max)
		b.awaitDrained(unsharded, 0)
		ofShard, ofUnsharded := cpu(shard)-shardBefore, cpu(unsharded)-unshardedBefore
		ofShard /= float64(b.stats(shard).Reconciles)
		ofUnsharded /= float64(b.stats(unsharded).Reconciles)
		b.record(unshardedCPU, ofUnsharded*1e6)
		b.record(ratio, ofShard/ofUnsharded)
	}
	return heap
}

// heaps compares the largest shard with an even share. The eldest has held every partition.
func (f *fleet) heaps(empty, whole float64) {
	var heaps []float64
	for _, m := range f.all() {
		heaps = append(heaps, f.liveHeap(m))
	}
	check(f.profile("shard-heap", func() ([]byte, error) { return f.shards[f.names()[0]].Fetch(f.ctx, "/debug/pprof/heap") }))
	f.record(largestHeap, slices.Max(heaps))
	f.record(heapShare, (slices.Max(heaps)-empty)/(whole/float64(len(heaps))))
}

func (f *fleet) steadyChurn(sharder *testenv.Manager) {
	calls := func() float64 { return must(sharder.Metrics(f.ctx)).Sum("ringshard_webhook_requests_total", "") }
	callsBefore := calls()
	sharderBefore, shardsBefore := cpu(sharder), cpu(f.all()...)
	f.churn(1000)
	f.record(sharderCPUShare, (cpu(sharder)-sharderBefore)/(cpu(f.all()...)-shardsBefore))
	f.record(webhookCalls, calls()-callsBefore)
	f.settle()
}

func (f *fleet) throughput() {
	const slow, window = "--wait=50ms", 2 * time.Second
	rate := func(subjects ...*testenv.Manager) float64 {
		f.stats(subjects...)
		began := time.Now()
		f.pause(window)
		took := time.Since(began)
		return float64(f.stats(subjects...).Reconciles) / took.Seconds()
	}
	unsharded := f.startSubject(slow)
	for f.stats(unsharded).Reconciles == 0 {
		f.pause(time.Second)
	}
	var alone []float64
	for range f.repeats {
		alone = append(alone, rate(unsharded))
	}
	unsharded.Terminate()

	for range 8 {
		f.add(slow)
	}
	f.awaitShares()
	f.pause(window)
	for _, one := range alone {
		f.record(unshardedRate, one)
		f.record(speedUp, rate(f.all()...)/one)
	}
	f.stop()
}
