package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ringshard/ringshard/test/checksums"
	"github.com/ringshard/ringshard/test/testenv"
)

const (
	createNamespace = "create"
	// warmUp is how many Secrets show that every subject is at work, before the clock starts.
	warmUp = 100
)

// wholeCreate compares three Whole shards with one plain controller. It needs a cluster with no other
// Secrets, which both would cache.
func (b *bench) wholeCreate(count int) {
	b.ensureNamespace(createNamespace)
	var plain, whole float64
	turns := []func(){
		func() { plain = b.timeCreation(count, b.startSubject()) },
		func() {
			f, sharder := b.startWhole(createNamespace)
			whole = b.timeCreation(count, f.all()...)
			b.retire(sharder)
		},
	}
	for range b.repeats {
		for _, turn := range turns {
			turn()
		}
		// So that a machine which slows down favours neither.
		slices.Reverse(turns)
		b.recordAt(count, plainCreateTime, plain)
		b.recordAt(count, wholeCreateRatio, whole/plain)
	}
}

// timeCreation returns seconds. It leaves neither the subjects nor the objects behind.
func (b *bench) timeCreation(count int, subjects ...*testenv.Manager) float64 {
	b.createAndAwait(0, warmUp, subjects)
	b.collectGarbage()
	took := b.createAndAwait(warmUp, warmUp+count, subjects)
	for _, m := range subjects {
		m.Terminate()
	}
	b.each(0, warmUp+count, func(ctx context.Context, i int) error {
		secret := createdSecret(i)
		return errors.Join(b.cluster.Client.Delete(ctx, secret), b.cluster.Client.Delete(ctx, checksums.ConfigMapOf(createNamespace, secret.Name)))
	})
	return took.Seconds()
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
