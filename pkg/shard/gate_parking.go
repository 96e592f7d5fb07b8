package shard

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// urgency orders the requests that wait for their partition to open. A change that was made during
// the hand-over comes in the list with all the rest, and only its resource version sets it apart.
// Comparing those of different types is a guess, and decides nothing but the order.
type urgency struct {
	priority int
	version  uint64
}

// replay says which gained object a controller's handlers are being told of.
type replay struct {
	// mu lets one handler at a time hear of a gained object.
	mu      sync.Mutex
	version atomic.Uint64
}

type replayedEvents struct {
	toolscache.ResourceEventHandler
	replay *replay
}

func (h replayedEvents) OnAdd(obj any, inInitialList bool) {
	if inInitialList {
		version, _ := strconv.ParseUint(obj.(client.Object).GetResourceVersion(), 10, 64)
		h.replay.mu.Lock()
		defer h.replay.mu.Unlock()
		h.replay.version.Store(version)
		defer h.replay.version.Store(0)
	}
	h.ResourceEventHandler.OnAdd(obj, inInitialList)
}

func (g *gate) parkLocked(req reconcile.Request, priority int) {
	u := urgency{priority: priority, version: g.replay.version.Load()}
	if before, ok := g.parked[req]; ok {
		u = urgency{priority: max(u.priority, before.priority), version: max(u.version, before.version)}
	}
	g.parked[req] = u
}

// resumeLocked queues the parked requests whose partitions have opened, the latest change first.
func (g *gate) resumeLocked() {
	type parkedRequest struct {
		reconcile.Request
		urgency
	}
	due := make([]parkedRequest, 0, len(g.parked))
	// A new map, because one never gives back the memory of a large gain.
	waiting := map[reconcile.Request]urgency{}
	for req, u := range g.parked {
		if g.holdings.workable.Has(int(g.objects[req].partition)) {
			due = append(due, parkedRequest{req, u})
		} else {
			waiting[req] = u
		}
	}
	g.parked = waiting
	slices.SortFunc(due, func(a, b parkedRequest) int { return cmp.Compare(b.version, a.version) })
	byPriority := map[int][]reconcile.Request{}
	for _, r := range due {
		byPriority[r.priority] = append(byPriority[r.priority], r.Request)
	}
	for _, priority := range slices.Backward(slices.Sorted(maps.Keys(byPriority))) {
		g.queue.PriorityQueue.AddWithOpts(priorityqueue.AddOpts{Priority: &priority}, byPriority[priority]...)
	}
}
