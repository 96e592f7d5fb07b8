package gate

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
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/ringshard/ringshard/internal/ring/partition"
)

// parking orders the requests that wait for their partition. A change that was made during the
// hand-over comes in the replay with all the rest, and only its resource version sets it apart.
// Comparing those of different types is a guess, and decides nothing but the order.
type parking struct {
	partition, priority int
	version             uint64
}

func (g *Gate[R]) parkLocked(req R, now parking) {
	if before, ok := g.parked[req]; ok {
		now.priority, now.version = max(now.priority, before.priority), max(now.version, before.version)
	} else {
		g.queue.waiting.Inc()
	}
	g.parked[req] = now
}

func (g *Gate[R]) unparkLocked(req R) {
	if _, ok := g.parked[req]; !ok {
		return
	}
	g.queue.waiting.Dec()
	if delete(g.parked, req); len(g.parked) == 0 {
		// A map keeps the memory of its largest size.
		g.parked, g.due = map[R]parking{}, nil
	}
}

// Started says that the controller's sources have made their first requests.
func (g *Gate[R]) Started() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.started = true
}

// Gain makes those requests again in the partitions, as a new leader's sources would.
func (g *Gate[R]) Gain(partitions partition.Set) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for req := range g.initial {
		key := g.Objects.Canonical(g.Key(req))
		if p, known := g.Objects.Partition(key); known && partitions.Has(p) {
			g.parkLocked(req, parking{partition: p, priority: handler.LowPriority})
		}
	}
}

// Resume lines up the parked requests, the latest change first.
func (g *Gate[R]) Resume() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.due = make([]parked[R], 0, len(g.parked))
	for req, p := range g.parked {
		g.due = append(g.due, parked[R]{req, p})
	}
	slices.SortFunc(g.due, func(a, b parked[R]) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(b.version, a.version))
	})
	g.feedLocked()
}

type parked[R comparable] struct {
	request R
	parking
}

// While partitions move, a replay enters the queue at this pace. It would otherwise compete with their
// list, for a node's CPU or the API server's, and nobody works in them until that is done.
const (
	paceRequests = 256
	pacePeriod   = 250 * time.Millisecond
)

// feedLocked queues what is due. A request whose partition is not open stays for the next Resume.
func (g *Gate[R]) feedLocked() {
	if g.pace != nil {
		g.pace.Stop()
	}
	state := g.Holdings.State()
	for fed := 0; len(g.due) > 0; {
		next := g.due[0]
		if state.Moving && next.priority < 0 && fed >= paceRequests {
			g.pace = time.AfterFunc(pacePeriod, func() {
				g.mu.Lock()
				defer g.mu.Unlock()
				g.feedLocked()
			})
			return
		}
		g.due = g.due[1:]
		if _, ok := g.parked[next.request]; ok && state.Open.Has(next.partition) {
			g.queue.push(priorityqueue.AddOpts{Priority: &next.priority}, next.request)
			g.unparkLocked(next.request)
			fed++
		}
	}
}

// replay says which gained object a controller's handlers are being told of.
type replay struct {
	// mu lets one handler at a time hear of a gained object.
	mu      sync.Mutex
	version atomic.Uint64
}

// Replaying wraps a handler that hears of gained objects.
func (g *Gate[R]) Replaying(next toolscache.ResourceEventHandler) toolscache.ResourceEventHandler {
	return toolscache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(obj any, gained bool) {
			if gained {
				version, _ := strconv.ParseUint(obj.(client.Object).GetResourceVersion(), 10, 64)
				g.replay.mu.Lock()
				defer g.replay.mu.Unlock()
				g.replay.version.Store(version)
				defer g.replay.version.Store(0)
			}
			next.OnAdd(obj, gained)
		},
		UpdateFunc: next.OnUpdate,
		DeleteFunc: next.OnDelete,
	}
}
