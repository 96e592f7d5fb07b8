package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/test/checksums"
	"github.com/ringshard/ringshard/test/testenv"
)

const (
	createNamespace = "create"
	// warmUp is how many Secrets show that every subject is at work, before the clock starts.
	warmUp = 100
)

// creation is what it costs to create Secrets, and reconcile them.
type creation struct{ seconds, largestRSS float64 }

// create compares three shards with one plain controller. It needs a cluster with no other Secrets,
// which the plain one would cache.
func (b *bench) create(count int, cache v1alpha1.Cache) {
	b.ensureNamespace(createNamespace)
	var plain, sharded creation
	turns := []func(){
		func() { plain = b.timeCreation("create-plain", count, b.startSubject()) },
		func() {
			f, sharder := b.startThree(createNamespace, cache)
			sharded = b.timeCreation("create-"+string(cache), count, f.all()...)
			b.retire(sharder)
		},
	}
	for range b.repeats {
		for _, turn := range turns {
			turn()
		}
		// So that a machine which slows down favours neither.
		slices.Reverse(turns)
		b.recordAt(count, plainCreateTime, plain.seconds)
		b.recordAt(count, plainCreateRSS, plain.largestRSS)
		if cache == v1alpha1.CacheWhole {
			b.recordAt(count, wholeCreateRatio, sharded.seconds/plain.seconds)
		} else {
			b.recordAt(count, shareCreateRatio, sharded.seconds/plain.seconds)
			b.recordAt(count, shareCreateRSS, sharded.largestRSS/plain.largestRSS)
		}
	}
}

// timeCreation leaves neither the subjects nor the objects behind.
func (b *bench) timeCreation(what string, count int, subjects ...*testenv.Manager) (cost creation) {
	b.createAndAwait(0, warmUp, subjects)
	b.collectGarbage()
	profiled := b.profileCPU(what, 10, map[string]*testenv.Manager{"subject": subjects[0]})
	cost.seconds = b.createAndAwait(warmUp, warmUp+count, subjects).Seconds()
	profiled()
	check(b.profile(what+"-heap", func() ([]byte, error) { return subjects[0].Fetch(b.ctx, "/debug/pprof/heap?gc=1") }))
	for _, m := range subjects {
		cost.largestRSS = max(cost.largestRSS, peakRSS(m))
		m.Terminate()
	}
	b.each(0, warmUp+count, func(ctx context.Context, i int) error {
		secret := createdSecret(i)
		return errors.Join(b.cluster.Client.Delete(ctx, secret), b.cluster.Client.Delete(ctx, checksums.ConfigMapOf(createNamespace, secret.Name)))
	})
	return cost
}

func createdSecret(i int) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: createNamespace, Name: checksums.SecretName(i)}, Data: checksums.Payload()}
}

// createAndAwait returns the time from the first Secret's creation to the last ConfigMap's.
func (b *bench) createAndAwait(first, end int, subjects []*testenv.Manager) time.Duration {
	began := time.Now()
	b.each(first, end, func(ctx context.Context, i int) error { return b.cluster.Client.Create(ctx, createdSecret(i)) })
	var created []time.Time
	b.await(func(context.Context) error {
		b.pause(500 * time.Millisecond)
		if created = append(created, b.stats(subjects...).Created...); len(created) < end-first {
			return fmt.Errorf("%d of %d ConfigMaps have been created", len(created), end-first)
		}
		return nil
	})
	return slices.MaxFunc(created, time.Time.Compare).Sub(began)
}
