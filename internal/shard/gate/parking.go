package gate

import (
	"cmp"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"

	"github.com/ringshard/ringshard/internal/shard/holdings"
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
		if _, ok := g.parked[next.request]; ok && state.Admits(g.spotOf(next.request, next.partition), holdings.Free) {
			g.queue.push(priorityqueue.AddOpts{Priority: &next.priority}, next.request)
			g.unparkLocked(next.request)
			fed++
		}
	}
}
