package main

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/test/bench/subject"
	"github.com/ringshard/ringshard/test/checksums"
	"github.com/ringshard/ringshard/test/testenv"
)

const appsNamespace = "apps"

// comparison measures against one unsharded process, which sees the same changes at the same time.
type comparison struct {
	*bench
	apps      int
	unsharded *testenv.Manager
	// These are in MiB, and heap is above empty.
	empty, heap, rss float64
}

func (b *bench) startOnApps(namespace string, args ...string) *testenv.Manager {
	m := b.startSubject(append(args, "--apps-in="+namespace)...)
	b.awaitDrained(m, 0)
	return m
}

func (b *bench) heapIn(namespace string, args ...string) float64 {
	m := b.startOnApps(namespace, args...)
	defer m.Terminate()
	return b.liveHeap(m)
}

func (b *bench) packed(sizes []int, updates int) {
	const secrets, count = "random-secrets", 5000
	b.installApps()
	b.ensureNamespace(appsNamespace)
	b.ensureNamespace(secrets)
	check(b.createApp(b.ctx, secrets, 0)) // A subject shows by a reconcile that it has started.
	c := &comparison{bench: b, empty: b.heapIn(secrets)}
	for _, size := range sizes {
		b.progress("Creating Apps %d to %d, with their Deployments and Pods", c.apps+1, size)
		b.each(c.apps, size, func(ctx context.Context, i int) error { return b.createApp(ctx, appsNamespace, i) })
		c.apps, c.unsharded = size, b.startOnApps(appsNamespace)
		c.heap, c.rss = b.liveHeap(c.unsharded)-c.empty, peakRSS(c.unsharded)
		c.note("unsharded", figure{Name: "live heap above an empty process", Unit: "MiB"}, c.heap)
		c.note("unsharded", figure{Name: "peak RSS", Unit: "MiB"}, c.rss)
		c.note("unsharded", figure{Name: "CPU to start", Unit: "s"}, cpu(c.unsharded))
		b.section("packed-alone", func() { c.alone(updates) })
		b.section("packed-whole", func() { c.ring("4 shards, Whole packed", v1alpha1.CacheWhole, "--pack") })
		b.section("packed-against-whole", func() { c.ring("4 shards, Whole", v1alpha1.CacheWhole) })
		b.section("packed-against-share", func() { c.ring("4 shards, Share", v1alpha1.CacheShare) })
		c.unsharded.Terminate()
	}
	b.section("packed-secrets", func() {
		b.each(0, count, func(ctx context.Context, i int) error {
			return b.cluster.Client.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: secrets, Name: checksums.SecretName(i)}, Data: checksums.Payload()})
		})
		b.recordAt(0, figure{Name: "5,000 Secrets of random bytes, packed: live heap, against unsharded", Unit: "×", AtMost: new(0.7)},
			(b.heapIn(secrets, "--pack")-c.empty)/(b.heapIn(secrets)-c.empty))
	})
}

var packedSections = []string{"packed-alone", "packed-whole", "packed-against-whole", "packed-against-share", "packed-secrets"}

func (c *comparison) note(mode string, f figure, value float64) {
	f.Name = fmt.Sprintf("%d Apps, %s: %s", c.apps, mode, f.Name)
	c.recordAt(0, f, value)
}

// memory goes by the largest of the processes.
func (c *comparison) memory(mode string, packed bool, processes ...*testenv.Manager) {
	var heap, rss float64
	for _, m := range processes {
		heap, rss = max(heap, c.liveHeap(m)), max(rss, peakRSS(m))
	}
	ofHeap, ofRSS := figure{Name: "live heap, against unsharded", Unit: "×"}, figure{Name: "peak RSS, against unsharded", Unit: "×"}
	if packed {
		ofHeap.AtMost, ofRSS.AtMost = new(0.1), new(0.25)
	}
	c.note(mode, ofHeap, (heap-c.empty)/c.heap)
	c.note(mode, ofRSS, rss/c.rss)
	check(c.profile(fmt.Sprintf("%d Apps, %s", c.apps, mode), func() ([]byte, error) { return processes[0].Fetch(c.ctx, "/debug/pprof/heap") }))
}

// cpuRatio is that of all the processes together, for each reconcile.
func (c *comparison) cpuRatio(updates int, settle func(), processes ...*testenv.Manager) float64 {
	c.stats(append(processes, c.unsharded)...)
	before, unshardedBefore := cpu(processes...), cpu(c.unsharded)
	c.updateApps(c.apps, updates)
	settle()
	c.awaitDrained(c.unsharded, 0)
	used, unshardedUsed := cpu(processes...)-before, cpu(c.unsharded)-unshardedBefore
	return used / float64(c.stats(processes...).Reconciles) / (unshardedUsed / float64(c.stats(c.unsharded).Reconciles))
}

// alone shows what packing itself costs: in a ring, each shard also takes in the changes of the others' objects.
func (c *comparison) alone(updates int) {
	const mode = "packed with no ring"
	m := c.startOnApps(appsNamespace, "--pack")
	defer m.Terminate()
	c.note(mode, figure{Name: "CPU to start", Unit: "s"}, cpu(m))
	c.memory(mode, true, m)
	before, unshardedBefore := c.liveHeap(m), c.liveHeap(c.unsharded)
	wait := c.profileCPU("packed", 10, map[string]*testenv.Manager{"subject": m})
	for range c.repeats {
		c.note(mode, figure{Name: "CPU per reconcile, against unsharded", Unit: "×", AtMost: new(1.15)},
			c.cpuRatio(updates/c.repeats, func() { c.awaitDrained(m, 0) }, m))
	}
	wait()
	growth := figure{Name: fmt.Sprintf("growth of the live heap in %d updates", updates), Unit: "MiB", Difference: true}
	c.note(mode, growth, c.liveHeap(m)-before)
	c.note("unsharded", growth, c.liveHeap(c.unsharded)-unshardedBefore)
}

func (c *comparison) ring(mode string, cache v1alpha1.Cache, args ...string) {
	ring := newRing(ringName, appsNamespace)
	ring.Spec.Cache, ring.Spec.Resources = cache, []v1alpha1.RingResource{{
		GroupResource:       v1alpha1.GroupResource{Group: subject.AppKind.Group, Resource: "apps"},
		ControlledResources: []v1alpha1.GroupResource{{Group: "apps", Resource: "deployments"}},
	}}
	c.startRing(ring).Terminate() // A Share shard would cache every object that has no label yet.
	f := c.newFleet()
	for range 4 { // Before the sharder, so that none holds more than its share.
		f.add(append(args, "--apps-in="+appsNamespace)...)
	}
	sharder := c.startSharder()
	f.settle()
	packed := slices.Contains(args, "--pack")
	c.memory(mode, packed, f.all()...)
	c.note(mode, figure{Name: "CPU of all four per reconcile, against unsharded", Unit: "×"}, c.cpuRatio(1500, func() { f.settle() }, f.all()...))
	if packed {
		// As for any shard's CPU per reconcile, it then has the same work as the unsharded process.
		for _, name := range f.names()[1:] {
			f.remove(name).Terminate()
		}
		f.settle()
		// A sample must span some of that one's collections, which come less often the more it caches.
		for range c.repeats {
			c.note(mode, figure{Name: "CPU per reconcile of one that has every partition, against unsharded", Unit: "×", AtMost: new(1.15)},
				c.cpuRatio(max(3000, c.apps*3/5), func() { f.settle() }, f.all()...))
		}
	}
	f.stop()
	c.retire(sharder)
}
