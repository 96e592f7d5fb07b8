package main

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/shard/membership"
)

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

// largeObjects restarts a sharder whose rings all select the same large Secrets.
func (b *bench) largeObjects() {
	const large = "large"
	b.ensureNamespace(large)
	b.each(0, 500, func(ctx context.Context, i int) error {
		meta := metav1.ObjectMeta{Namespace: large, Name: fmt.Sprint(i), Annotations: map[string]string{"bulk": strings.Repeat("x", 240<<10)}}
		return b.cluster.Client.Create(ctx, &corev1.Secret{ObjectMeta: meta})
	})
	const rings = 6
	for i := range rings {
		check(b.cluster.Client.Create(b.ctx, newRing(fmt.Sprint("large-", i), large)))
	}
	// The first one labels them.
	for restarts := range b.repeats + 1 {
		sharder := b.startSharder()
		b.await(func(ctx context.Context) error {
			b.pause(250 * time.Millisecond)
			metrics, err := sharder.Metrics(ctx)
			if audits := metrics.Sum("ringshard_labeller_audits_total", "scope=cluster"); err == nil && audits < rings {
				return fmt.Errorf("%.0f of %d rings have been audited", audits, rings)
			}
			return err
		})
		if b.pause(3 * time.Second); restarts > 0 {
			b.recordAt(0, largeObjectsRSS, peakRSS(sharder))
		}
		if restarts < b.repeats {
			sharder.Terminate()
		} else {
			b.retire(sharder)
		}
	}
	check(b.cluster.Client.DeleteAllOf(b.ctx, &corev1.Secret{}, client.InNamespace(large)))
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
