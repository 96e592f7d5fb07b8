package main

import (
	"fmt"
	"maps"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/shard/membership"
	"github.com/ringshard/ringshard/test/bench/subject"
	"github.com/ringshard/ringshard/test/testenv"
)

// floor is how long a bare client takes to list exactly these partitions, and how many Secrets they have.
func (b *bench) floor(bare client.Client, partitions partition.Set) (seconds float64, secrets int) {
	var samples []float64
	for range 3 {
		list, began := &corev1.SecretList{}, time.Now()
		var group errgroup.Group
		for _, into := range []client.ObjectList{list, &corev1.ConfigMapList{}} {
			group.Go(func() error {
				return bare.List(b.ctx, into, &client.ListOptions{Raw: &metav1.ListOptions{LabelSelector: partitions.Selector(ringLabel)}})
			})
		}
		check(group.Wait())
		samples, secrets = append(samples, time.Since(began).Seconds()), len(list.Items)
	}
	return median(samples), secrets
}

func (b *bench) uncompressed() client.Client {
	config := rest.CopyConfig(b.cluster.Config)
	config.DisableCompression = true
	return must(client.New(config, client.Options{Scheme: b.cluster.Client.Scheme(), Mapper: b.cluster.Client.RESTMapper()}))
}

func (b *bench) apiMetrics() testenv.Metrics { return must(b.cluster.Metrics(b.ctx)) }

func (b *bench) writesSince(before testenv.Metrics) float64 {
	return float64(b.apiMetrics().Writes("secrets", "configmaps") - before.Writes("secrets", "configmaps"))
}

func listed(m testenv.Metrics) float64 {
	const resources = "resource in (secrets,configmaps)"
	return m.Sum("apiserver_cache_list_returned_objects_total", resources) + m.Sum("apiserver_storage_list_returned_objects_total", resources)
}

// scaleOutAndIn goes from three shards to four, calls atFour, and goes back by SIGTERM.
func (f *fleet) scaleOutAndIn(atFour func()) {
	f.stats(f.all()...)
	before := f.apiMetrics()
	var newcomer string
	var moved partition.Set
	f.collectGarbage()
	out := f.revocations(func() {
		newcomer = f.add()
		defer f.profileCPU("scale-out", 11, map[string]*testenv.Manager{"giver": f.shards[f.names()[0]], "taker": f.shards[newcomer]})()
		moved = f.settle()[newcomer]
	})
	stats, objectsListed := f.stats(f.all()...), listed(f.apiMetrics())-listed(before)
	f.collectGarbage()
	floor, secrets := f.floor(f.cluster.Client, moved)
	f.collectGarbage()
	plain, _ := f.floor(f.uncompressed(), moved)
	took, unownedOut := out.until(stats.Openings)
	f.record(scaleOutFloor, floor)
	f.record(plainFloor, plain)
	f.record(scaleOutTime, took)
	f.record(scaleOutExcess, took-2*floor)
	f.record(listedPerMoved, objectsListed/float64(2*secrets))
	f.record(reconciledPerMoved, float64(stats.Reconciles)/float64(secrets))
	atFour()
	f.collectGarbage()
	f.pause(time.Second)

	var signalled time.Time
	in := f.revocations(func() {
		signalled = time.Now()
		f.remove(newcomer).Terminate()
		f.settle()
	})
	// The table may show the first step only after the shard has made it.
	in[0].at = signalled
	took, unownedIn := in.until(f.stats(f.all()...).Openings)
	f.record(scaleInTime, took)
	f.record(unownedTime, max(unownedOut, unownedIn))
	f.record(unownedExcess, max(unownedOut, unownedIn)-floor)
	f.record(userWrites, f.writesSince(before))
}

// waits returns, for each change sent after since, how long it took until a reconcile saw it.
func waits(changes []subject.Change, since time.Time, keep func(subject.Change) bool) (seconds []float64) {
	first := map[int64]float64{}
	for _, c := range changes {
		wait := c.Seen.Sub(c.Sent).Seconds()
		if known, ok := first[c.Sent.UnixNano()]; c.Sent.After(since) && keep(c) && (!ok || wait < known) {
			first[c.Sent.UnixNano()] = wait
		}
	}
	return slices.Collect(maps.Values(first))
}

func everyChange(subject.Change) bool { return true }

// longestWait fails unless every change that was sent has been seen.
func longestWait(changes []subject.Change, since time.Time, sent int) float64 {
	all := waits(changes, since, everyChange)
	if len(all) != sent {
		check(fmt.Errorf("%d changes were sent, and %d seen", sent, len(all)))
	}
	return slices.Max(all)
}

// latency times users' changes at rest, and through a scale-out.
func (f *fleet) latency() {
	f.stats(f.all()...)
	var (
		newcomer               string
		began, joined, revoked time.Time
		moved                  partition.Set
	)
	began = time.Now()
	sent := f.probing(func() {
		f.pause(4 * time.Second)
		joined = time.Now()
		revoked = f.revocations(func() {
			newcomer = f.add()
			defer f.profileCPU("latency", 8, map[string]*testenv.Manager{"giver": f.shards[f.names()[0]], "taker": f.shards[newcomer]})()
			moved = f.settle()[newcomer]
		})[0].at
	})
	f.settle()
	changes := f.stats(f.all()...).Changes
	steady := quantile(waits(changes, began, func(c subject.Change) bool { return c.Sent.Before(joined) }), 0.99)
	during := quantile(waits(changes, revoked, func(c subject.Change) bool { return !moved.Has(partitionOf(c.Secret)) }), 0.99)
	f.record(steadyLatency, steady*1000)
	f.record(rebalanceLatency, during*1000)
	f.record(scaleOutWait, longestWait(changes, began, sent))
	f.remove(newcomer).Terminate()
	f.settle()

	// The same probes with no rebalance, while the API server is busy with the same lists.
	f.stats(f.all()...)
	began = time.Now()
	f.probing(func() { f.floor(f.cluster.Client, moved) })
	f.settle()
	listing := quantile(waits(f.stats(f.all()...).Changes, began, everyChange), 0.99)
	f.record(floorLatency, listing*1000)
	f.record(latencyRatio, during/listing)
}

// rollout replaces every shard as a Deployment with a surge of one does. Paced, as by minReadySeconds,
// each replacement waits for the one before to be done. Otherwise an old pod is told to stop as soon as
// a new one is ready, and the next new one starts at once.
func (f *fleet) rollout(paced bool, wait, reconciles figure) {
	f.stats(f.all()...)
	before, began := f.apiMetrics(), time.Now()
	var (
		stats   subject.Stats
		leavers []*testenv.Manager
	)
	sent := f.probing(func() {
		for i, old := range f.names() {
			if newcomer := f.add(); i == 0 {
				defer f.profileCPU("rollout", 20, map[string]*testenv.Manager{"taker": f.shards[newcomer]})()
			}
			leavers = append(leavers, f.remove(old))
			leavers[len(leavers)-1].Signal(syscall.SIGTERM)
			if paced {
				f.settle()
			}
		}
		f.settle()
	})
	f.settle()
	stats = f.stats(f.all()...)
	for _, m := range leavers {
		m.ExitCode()
		last := must(subject.LastWords(m.Output()))
		stats.Reconciles += last.Reconciles
		stats.Changes = append(stats.Changes, last.Changes...)
	}
	f.record(reconciles, float64(stats.Reconciles-sent)/float64(f.secrets))
	f.record(wait, longestWait(stats.Changes, began, sent))
	f.record(userWrites, f.writesSince(before)-float64(sent))
}

func (f *fleet) crash() {
	before := f.apiMetrics()
	victim := f.remove(f.names()[0])
	f.stats(f.all()...)
	killed := time.Now()
	victim.Kill()
	f.settle()
	f.record(crashExcess, (f.stats(f.all()...).FirstReconcile.Sub(killed) - membership.DefaultLeaseDuration).Seconds())
	f.record(userWrites, f.writesSince(before))
	f.add()
	f.settle()
}
