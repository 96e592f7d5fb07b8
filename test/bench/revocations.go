package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/test/bench/subject"
)

// revocation is a change of the table that took partitions from their shards.
type revocation struct {
	partitions partition.Set
	at         time.Time
}

type revocations []revocation

// revocations returns those that were made while do ran, in order. There is at least one.
func (b *bench) revocations(do func()) (all revocations) {
	watcher := must(b.cluster.Client.Watch(b.ctx, &v1alpha1.RingAssignmentList{}))
	defer watcher.Stop()
	done := make(chan struct{})
	go func() {
		defer close(done)
		var before []protocol.Row
		for event := range watcher.ResultChan() {
			obj, ok := event.Object.(*v1alpha1.RingAssignment)
			if !ok {
				continue
			}
			var lost partition.Set
			table := protocol.ParseTable(obj)
			for _, row := range before {
				if now := table.Row(row.LeaseUID); now != nil {
					row.Granted = row.Granted.Minus(now.Granted)
				}
				lost = lost.Union(row.Granted)
			}
			if before = table.Rows; !lost.Empty() {
				all = append(all, revocation{partitions: lost, at: time.Now()})
			}
		}
	}()
	do()
	watcher.Stop()
	if <-done; len(all) == 0 {
		check(errors.New("the table never showed a revocation"))
	}
	return all
}

// until returns the seconds from the first revocation to the last opening, and the longest that any
// partition had no owner.
func (all revocations) until(openings []subject.Opening) (total, unowned float64) {
	for _, r := range all {
		closed := r.partitions
		for _, o := range openings {
			if !o.Partitions.Intersect(r.partitions).Empty() {
				closed = closed.Minus(o.Partitions)
				total, unowned = max(total, o.At.Sub(all[0].at).Seconds()), max(unowned, o.At.Sub(r.at).Seconds())
			}
		}
		if !closed.Empty() {
			check(fmt.Errorf("partitions %v were revoked and never opened", closed))
		}
	}
	return total, unowned
}
