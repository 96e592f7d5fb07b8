package shard

import (
	"cmp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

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

type parkedRequest struct {
	reconcile.Request
	urgency
}

// portion is how many parked requests enter the queue at a time. The queue would keep the memory of a
// whole gain for as long as the process runs.
const portion = 256

// portionPause spaces the portions of a replay while other partitions move. It would otherwise compete
// with their list, for a node's CPU or the API server's, and nobody works in them until that is done.
const portionPause = 250 * time.Millisecond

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
	} else {
		g.queue.waiting.Inc()
	}
	g.parked[req] = u
}

func (g *gate) unparkLocked(req reconcile.Request) {
	if _, ok := g.parked[req]; !ok {
		return
	}
	g.queue.waiting.Dec()
	if delete(g.parked, req); len(g.parked) == 0 {
		// A map keeps the memory of its largest size.
		g.parked, g.due = map[reconcile.Request]urgency{}, nil
	}
}

// resumeLocked lines up the parked requests whose partitions have opened, the latest change first.
func (g *gate) resumeLocked() {
	g.due = make([]parkedRequest, 0, len(g.parked))
	for req, u := range g.parked {
		g.due = append(g.due, parkedRequest{req, u})
	}
	slices.SortFunc(g.due, func(a, b parkedRequest) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(b.version, a.version))
	})
	g.feedLocked()
}

// topUp keeps the queue from running dry while requests are due.
func (g *gate) topUp() {
	g.holdings.mu.Lock()
	defer g.holdings.mu.Unlock()
	switch {
	case len(g.due) == 0 || g.queue.Len() >= portion:
	case !g.holdings.moving || g.due[0].priority >= 0:
		g.feedLocked()
	case !g.paused:
		g.paused = true
		time.AfterFunc(portionPause, g.endPause)
	}
}

func (g *gate) endPause() {
	g.holdings.mu.Lock()
	defer g.holdings.mu.Unlock()
	g.paused = false
	g.feedLocked()
}

// feedLocked moves the next portion into the queue. A request that has been reconciled meanwhile is
// passed over, and one whose partition is not open stays parked for the next resumeLocked.
func (g *gate) feedLocked() {
	for fed := 0; fed < portion && len(g.due) > 0; {
		next := g.due[0]
		g.due = g.due[1:]
		if _, ok := g.parked[next.Request]; ok && g.holdings.workable.Has(int(g.objects[next.Request].partition)) {
			g.queue.PriorityQueue.AddWithOpts(priorityqueue.AddOpts{Priority: &next.priority}, next.Request)
			g.unparkLocked(next.Request)
			fed++
		}
	}
}
