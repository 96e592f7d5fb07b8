package main

import (
	"context"
	"fmt"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/test/checksums"
	"github.com/ringshard/ringshard/test/testenv"
)

// pairs is how many Secrets, each with its ConfigMap, a bare client patches.
const pairs = 2500

// barePatching returns the patches a second of a bare client. Like the labeller, it is a field manager of its own.
func (b *bench) barePatching(space string, secrets int) float64 {
	count, began := min(pairs, secrets), time.Now()
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":{"bare":"%d"}}}`, began.UnixNano()))
	b.each(0, 2*count, func(ctx context.Context, i int) error {
		obj := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
		if obj.Namespace, obj.Name = space, checksums.SecretName(i%count); i >= count {
			obj.Kind, obj.Name = "ConfigMap", checksums.ConfigMapOf(space, obj.Name).Name
		}
		return b.cluster.Client.Patch(ctx, obj, patch, client.FieldOwner("bare"))
	})
	return float64(2*count) / time.Since(began).Seconds()
}

func (b *bench) recordLabelling(rate, bare float64) {
	b.record(bareRate, bare)
	b.record(labellingRate, rate)
	b.record(labellingRatio, rate/bare)
}

// labelling times a new ring over existing objects against a bare client, and then the webhook.
func (b *bench) labelling() {
	const space = "labelling"
	b.ensureNamespace(space)
	b.each(0, pairs, func(ctx context.Context, i int) error {
		return b.createPair(ctx, space, checksums.SecretName(i), nil)
	})
	before := b.barePatching(space, pairs)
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
		after := b.barePatching(space, pairs)
		b.recordLabelling(2*pairs/took, (before+after)/2)
		before = after
	}
	b.deleteAll(space)
}

// labelAll times a second ring over all Secrets. It makes every object larger, so it comes last, and once.
func (b *bench) labelAll() {
	before := b.barePatching(namespace, b.secrets)
	sharder, ring := b.startSharder(), newRing("second", namespace)
	began := time.Now()
	check(b.cluster.Client.Create(b.ctx, ring))
	b.awaitReady(ring)
	rate := float64(2*b.secrets) / time.Since(began).Seconds()
	b.record(labellingRSS, peakRSS(sharder))
	b.retire(sharder)
	b.recordLabelling(rate, (before+b.barePatching(namespace, b.secrets))/2)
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
