package main

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/membership"
	"github.com/ringshard/ringshard/internal/partition"
	"github.com/ringshard/ringshard/test/checksums"
	"github.com/ringshard/ringshard/test/testenv"
)

// labelling times a new ring over existing objects against a bare client, and then the webhook.
func (b *bench) labelling() {
	const space, pairs = "labelling", 2500
	b.ensureNamespace(space)
	create := func(first int) {
		b.each(first, first+pairs, func(ctx context.Context, i int) error {
			return b.createPair(ctx, space, checksums.SecretName(i), nil)
		})
	}
	create(0)
	// Like the labeller, it is a field manager of its own.
	patchAll := func() (seconds float64) {
		began := time.Now()
		patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":{"bare":"%d"}}}`, began.UnixNano()))
		b.each(0, 2*pairs, func(ctx context.Context, i int) error {
			obj := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
			if obj.Namespace, obj.Name = space, checksums.SecretName(i%pairs); i >= pairs {
				obj.Kind, obj.Name = "ConfigMap", checksums.ConfigMapOf(space, obj.Name).Name
			}
			return b.cluster.Client.Patch(ctx, obj, patch, client.FieldOwner("bare"))
		})
		return time.Since(began).Seconds()
	}
	before := patchAll()
	for repeat := range b.repeats {
		sharder, ring := b.startSharder(), newRing(fmt.Sprint("labelling-", repeat), space)
		// The sharder's own start is not part of the rate.
		warmUp := newRing("warm-up", "none")
		warmUp.Spec.Resources = []v1alpha1.RingResource{{GroupResource: v1alpha1.GroupResource{Resource: "limitranges"}}}
		check(b.cluster.Client.Create(b.ctx, warmUp))
		b.awaitReady(warmUp)
		began := time.Now()
		check(b.cluster.Client.Create(b.ctx, ring))
		profiled := b.profileCPU("labelling", 6, nil)
		b.awaitReady(ring)
		took := time.Since(began).Seconds()
		profiled()
		b.record(labellingRSS, peakRSS(sharder))

		for i := range 250 {
			check(b.createPair(b.ctx, space, fmt.Sprintf("new-%d-%d", repeat, i), map[string]string{"new": "yes"}))
		}
		b.record(webhookP99, 1000*upperQuantile(must(sharder.Metrics(b.ctx)), "ringshard_webhook_duration_seconds", 0.99))
		b.retire(sharder)
		b.deleteAll(space, client.HasLabels{"new"})

		// Each ring makes the objects larger, so the bare client runs on both sides of it.
		after := patchAll()
		bare := (before + after) / 2
		b.record(labellingRatio, bare/took)
		b.record(labellingRate, 2*pairs/took)
		b.record(bareRate, 2*pairs/bare)
		before = after
	}
	b.deleteAll(space)
}

// labelAll times a second ring over all Secrets. It makes every object larger, so it comes last, and once.
func (b *bench) labelAll() {
	sharder, ring := b.startSharder(), newRing("second", namespace)
	began := time.Now()
	check(b.cluster.Client.Create(b.ctx, ring))
	b.awaitReady(ring)
	b.record(labellingRate, float64(2*b.secrets)/time.Since(began).Seconds())
	b.record(labellingRSS, peakRSS(sharder))
	b.retire(sharder)
}

func (b *bench) deleteAll(namespace string, opts ...client.DeleteAllOfOption) {
	for _, kind := range []client.Object{&corev1.Secret{}, &corev1.ConfigMap{}} {
		check(b.cluster.Client.DeleteAllOf(b.ctx, kind, append(opts, client.InNamespace(namespace))...))
	}
}

// upperQuantile returns the upper bound of the histogram's bucket that holds the quantile.
func upperQuantile(m testenv.Metrics, name string, q float64) float64 {
	for _, series := range m[name].GetMetric() {
		h := series.GetHistogram()
		for _, bucket := range h.GetBucket() {
			if h.GetSampleCount() > 0 && float64(bucket.GetCumulativeCount()) >= q*float64(h.GetSampleCount()) && !math.IsInf(bucket.GetUpperBound(), 1) {
				return bucket.GetUpperBound()
			}
		}
	}
	panic(failure{fmt.Errorf("no bucket of %s holds quantile %v", name, q)})
}

// audit times a sharder that starts and finds every label right, in a quiet cluster and in a busy one.
func (b *bench) audit() {
	measure := func(f figure) {
		ring := newRing(ringName, namespace)
		check(b.cluster.Client.Create(b.ctx, ring))
		began := time.Now()
		sharder := b.startSharder()
		b.awaitReady(ring)
		b.record(f, time.Since(began).Seconds())
		b.record(sharderRSS, peakRSS(sharder))
		b.retire(sharder)
	}
	measure(auditTime)
	b.probing(func() { measure(busyAuditTime) })
}

// manyRings gives one sharder a hundred rings over the same two resources.
func (b *bench) manyRings() {
	for range b.repeats {
		sharder, began := b.startSharder(), time.Now()
		var rings []*v1alpha1.ControllerRing
		for i := range 100 {
			rings = append(rings, newRing(fmt.Sprint("ring-", i), fmt.Sprint("team-", i)))
			check(b.cluster.Client.Create(b.ctx, rings[i]))
		}
		for _, ring := range rings {
			b.awaitReady(ring)
		}
		b.record(ringsReady, time.Since(began).Seconds())
		b.record(ringsCPU, 100*b.idleCPU(sharder))
		b.record(ringsRSS, peakRSS(sharder))
		b.retire(sharder)
	}
}

// idleWorkload holds partitions and does nothing with them.
type idleWorkload struct{}

func (idleWorkload) Ready() error                  { return nil }
func (idleWorkload) Assign(membership.Grant)       {}
func (idleWorkload) Busy() partition.Set           { return partition.Set{} }
func (idleWorkload) Progress() membership.Progress { return membership.Progress{} }
func (idleWorkload) Abort(partition.Set)           {}

// manyShards joins a hundred memberships, from this process, to one ring.
func (b *bench) manyShards() {
	for range b.repeats {
		sharder, ring := b.startSharder(), newRing("many", "none")
		ring.Spec.RebalanceDelay = &metav1.Duration{}
		check(b.cluster.Client.Create(b.ctx, ring))
		b.awaitReady(ring)
		b.withMembers(ring.Name, func(names []string, began time.Time) {
			b.await(func(ctx context.Context) error {
				_, err := b.cluster.Settled(ctx, ring.Name, names...)
				return err
			})
			b.record(shardsBalanced, time.Since(began).Seconds())
			b.record(shardsCPU, 100*b.idleCPU(sharder))
		})
		b.retire(sharder)
	}
}

func (b *bench) withMembers(ring string, do func(names []string, began time.Time)) {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(b.ctx)
	defer stop()
	var names []string
	began := time.Now()
	for i := range 100 {
		names = append(names, fmt.Sprint("light-", i))
		member := must(membership.New(b.cluster.Config, membership.Options{Ring: ring, Name: names[i]}, idleWorkload{}, logr.Discard()))
		running.Go(func() { _ = member.Run(ctx) }) // It fails only for work that does not end.
	}
	do(names, began)
}
