package main

import (
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/test/bench/subject"
	"github.com/ringshard/ringshard/test/checksums"
	"github.com/ringshard/ringshard/test/testenv"
)

// hotSecrets makes six Secrets on one of three shards keep a worker busy, and follows the work for a minute.
func (b *bench) hotSecrets(cache v1alpha1.Cache) {
	const window, windows = 3 * time.Second, 20
	f, sharder := b.startThree(namespace, cache, "--workers=2")
	before := f.settle()
	hot := b.secretsIn(before[f.names()[0]], 6)
	heat := func(wait *string) {
		for _, i := range hot {
			check(b.patchSecret(b.ctx, i, map[string]any{"metadata": map[string]any{"annotations": map[string]*string{subject.Wait: wait}}}))
		}
	}
	record := func(fig figure, value float64) {
		fig.Name = string(cache) + ": " + fig.Name
		b.record(fig, value)
	}

	heat(new("50ms"))
	began := time.Now()
	var ratios []float64
	var evenSince time.Duration
	for i := range time.Duration(windows) {
		f.stats(f.all()...)
		b.pause(time.Until(began.Add((i + 1) * window)))
		var work []float64
		for _, m := range f.all() {
			work = append(work, float64(f.stats(m).Reconciles))
		}
		if ratios = append(ratios, largestToMean(work)); ratios[i] > *hotAfter.AtMost {
			evenSince = (i + 1) * window
		}
	}
	record(hotBefore, ratios[0])
	record(hotAfter, ratios[windows-1])
	record(hotTime, evenSince.Seconds())

	after := b.shares()
	objects := make([]float64, len(f.names()))
	for i := range b.secrets {
		objects[slices.Index(f.names(), after.Holder(partitionOf(checksums.SecretName(i))))]++
	}
	record(hotMoves, float64(after.MovedSince(before).Len()))
	record(hotObjects, largestToMean(objects))
	heat(nil)
	f.stop()
	b.retire(sharder)
}

// secretsIn returns the numbers of n Secrets, each in another of the partitions.
func (b *bench) secretsIn(partitions partition.Set, n int) (secrets []int) {
	for i := 0; len(secrets) < n; i++ {
		if p := partitionOf(checksums.SecretName(i)); partitions.Has(p) {
			partitions.Remove(p)
			secrets = append(secrets, i)
		}
	}
	return secrets
}

// shares returns all that each row holds, even or not.
func (b *bench) shares() testenv.Shares {
	table, shares := &v1alpha1.RingAssignment{}, testenv.Shares{}
	check(b.cluster.Client.Get(b.ctx, client.ObjectKey{Name: ringName}, table))
	for _, row := range protocol.ParseTable(table).Rows {
		shares[row.Shard] = row.Held()
	}
	return shares
}

func largestToMean(values []float64) float64 {
	sum := 0.0
	for _, value := range values {
		sum += value
	}
	return slices.Max(values) / sum * float64(len(values))
}
