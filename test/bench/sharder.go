package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
