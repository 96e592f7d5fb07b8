package main

import (
	"context"
	"errors"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/test/bench/subject"
	"github.com/ringshard/ringshard/test/testenv"
)

// startThree starts three shards in a ring, and returns them and the sharder.
func (b *bench) startThree(namespace string, cache v1alpha1.Cache, args ...string) (*fleet, *testenv.Manager) {
	ring := newRing(ringName, namespace)
	ring.Spec.Cache = cache
	f, sharder := b.newFleet(), b.startRing(ring)
	for range 3 {
		f.add(args...)
	}
	f.awaitShares()
	return f, sharder
}

func (b *bench) wholeMoves() {
	f, sharder := b.startThree(namespace, v1alpha1.CacheWhole)
	f.settle()
	for range b.repeats {
		f.wholeScaleIn(f.wholeScaleOut())
	}
	for range b.repeats {
		f.rollout(true, wholeRolloutWait, wholeReconciles)
	}
	for range b.repeats {
		f.wholeCrash()
	}
	f.stop()
	b.retire(sharder)
}

func (b *bench) wholeOverhead() {
	ring := newRing(ringName, namespace)
	ring.Spec.Cache = v1alpha1.CacheWhole
	f, sharder := b.newFleet(), b.startRing(ring)
	shard := f.shards[f.add()]
	f.settle()
	b.overhead(shard, true, wholeCPU)
	f.stop()
	b.retire(sharder)
}

// wholeScaleOut tells the newcomer's start, which lists everything as any controller's does, from the
// move that follows.
func (f *fleet) wholeScaleOut() (newcomer string) {
	f.stats(f.all()...)
	var before testenv.Metrics
	var ready, revoked time.Time
	began := time.Now()
	sent := f.probing(func() {
		revoked = f.revocations(func() {
			newcomer = f.add()
			before, ready = f.apiMetrics(), time.Now()
			f.settle()
		})[0].at
	})
	if revoked.Before(ready) {
		check(errors.New("the move began before the API server's lists had been counted"))
	}
	f.settle()
	changes := f.stats(f.all()...).Changes
	longestWait(changes, began, sent)
	f.record(wholeListed, listed(f.apiMetrics())-listed(before))
	f.record(wholeStartWait, quantile(waits(changes, began, func(c subject.Change) bool { return !c.Sent.After(ready) }), 1))
	f.record(wholeOutWait, quantile(waits(changes, ready, everyChange), 1))
	return newcomer
}

func (f *fleet) wholeScaleIn(name string) {
	f.stats(f.all()...)
	before, began, leaver := f.apiMetrics(), time.Now(), f.remove(name)
	sent := f.probing(func() {
		f.pause(time.Second) // So that the leaver has changes under way.
		leaver.Terminate()
		f.settle()
	})
	f.settle()
	changes := append(f.stats(f.all()...).Changes, must(subject.LastWords(leaver.Output())).Changes...)
	f.record(wholeListed, listed(f.apiMetrics())-listed(before))
	f.record(wholeInWait, longestWait(changes, began, sent))
}

// wholeCrash runs with no changes, which is the barrier's slowest case: no event moves its watches on.
func (f *fleet) wholeCrash() {
	name := f.names()[0]
	share, victim := f.awaitShares()[name], f.remove(name)
	f.stats(f.all()...)
	evicted := f.eviction(victim.Kill)
	f.settle()
	took, _ := revocations{{partitions: share, at: evicted}}.until(f.stats(f.all()...).Openings)
	f.record(wholeCrashTime, took)
	f.add()
	f.settle()
}

// eviction calls cause, and returns when the sharder next evicts a Lease.
func (b *bench) eviction(cause func()) time.Time {
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
	defer cancel()
	watcher := must(b.cluster.Client.Watch(ctx, &coordinationv1.LeaseList{}))
	defer watcher.Stop()
	cause()
	for event := range watcher.ResultChan() {
		if lease, ok := event.Object.(*coordinationv1.Lease); ok && event.Type == watch.Modified && lease.Annotations[protocol.AnnotationEvicted] != "" {
			return time.Now()
		}
	}
	panic(failure{errors.New("no Lease was evicted")})
}
