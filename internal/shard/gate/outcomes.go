package gate

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/shard/holdings"
)

// Outcomes is how a controller's reconciles have ended, in the partitions that the shard has.
type Outcomes struct {
	// Succeeded has no partition of Failing.
	Succeeded, Failing partition.Set
	// Failures has the one that began last first.
	Failures []Failure
	Channels []Channel
}

// Failure is an object whose latest reconcile has failed.
type Failure struct {
	Object    client.ObjectKey
	Partition int
	Error     string

	since    time.Time
	terminal bool
}

// Channel is what has come from a source.Channel.
type Channel struct {
	Heard bool
	// Dropped are the partitions of the requests that were other shards', unless the shard has gained them since.
	Dropped partition.Set
	// pooled are those of them that the shard had, where the namespace was a pool's.
	pooled partition.Set
}

// outcomes is guarded by the gate's lock.
type outcomes[R comparable] struct {
	succeeded partition.Set
	failures  map[R]Failure
	channels  []*Channel
}

// noteOutcome takes how a request has ended. Only an object that is here can show that the controller works.
func (g *Gate[R]) noteOutcome(req R, key client.ObjectKey, work *holdings.Work, presence Presence, err error) {
	if context.Cause(work.Life()) != nil {
		return
	}
	now := Failure{Object: key, Partition: work.Partition(), since: time.Now(), terminal: errors.Is(err, reconcile.TerminalError(nil))}
	if err != nil {
		now.Error = err.Error()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if before, failed := g.outcomes.failures[req]; failed {
		now.since = before.since
	}
	if delete(g.outcomes.failures, req); err != nil {
		g.outcomes.failures[req] = now
	} else if presence == Here {
		g.outcomes.succeeded.Add(now.Partition)
	}
}

// Channel returns the gate's queue, for one source.Channel to add to. It is asked for the queue once there is one.
func (g *Gate[R]) Channel() func() priorityqueue.PriorityQueue[R] {
	g.mu.Lock()
	defer g.mu.Unlock()
	channel := &Channel{}
	g.outcomes.channels = append(g.outcomes.channels, channel)
	return func() priorityqueue.PriorityQueue[R] {
		g.mu.Lock()
		defer g.mu.Unlock()
		own := *g.queue
		own.channel = channel
		return &own
	}
}

func (g *Gate[R]) hearLocked(from *Channel, key client.ObjectKey, kept bool) {
	if from == nil {
		return
	}
	if from.Heard = true; !kept {
		spot, known := g.spotLocked(key) // One that cannot be told counts as the first.
		if from.Dropped.Add(spot.Partition); known && g.Holdings.State().Kept.Has(spot.Partition) {
			from.pooled.Add(spot.Partition)
		}
	}
}

// Outcomes also forgets what is no longer the shard's.
func (g *Gate[R]) Outcomes() (o Outcomes) {
	g.mu.Lock()
	defer g.mu.Unlock()
	state := g.Holdings.State()
	maps.DeleteFunc(g.outcomes.failures, func(_ R, f Failure) bool {
		// A terminal error has no retry, and a predicate may hide its object's deletion.
		return !state.Keeps(holdings.Spot{Partition: f.Partition, Namespace: f.Object.Namespace}) || f.terminal && !g.Objects.Has(f.Object)
	})
	o.Failures = slices.SortedFunc(maps.Values(g.outcomes.failures), func(a, b Failure) int { return b.since.Compare(a.since) })
	for _, f := range o.Failures {
		o.Failing.Add(f.Partition)
	}
	g.outcomes.succeeded = g.outcomes.succeeded.Intersect(state.Kept)
	o.Succeeded = g.outcomes.succeeded.Minus(o.Failing)
	for _, c := range g.outcomes.channels {
		if !state.Shares() {
			c.pooled = partition.Set{}
		}
		c.Dropped = c.Dropped.Minus(state.Kept.Minus(c.pooled))
		o.Channels = append(o.Channels, *c)
	}
	return o
}
