package gate

import (
	"maps"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"

	"github.com/ringshard/ringshard/internal/shard/holdings"
)

// long is the time from which a reconcile is worth naming, and keeps its partition pinned.
const long = time.Second

// Obstacles implements holdings.Gate. In what is offered it also lets the requests go on that are in the way.
func (g *Gate[R]) Obstacles(scope holdings.Scope, note func(holdings.Spot, holdings.Obstacle)) {
	inTheWay := g.unique(scope)
	g.mu.Lock()
	defer g.mu.Unlock()
	state := g.Holdings.State()
	for req, spot := range inTheWay {
		_, waits := g.waits.requests[req]
		_, retried := g.retries[req]
		if (waits || retried) && state.Offers(spot) {
			g.owed[req] = spot.Partition
		}
		note(spot, holdings.Obstacle{What: "a request of controller " + g.Name + " that the next owner would not make", Until: "it is done"})
	}
	for req, p := range g.retries {
		if scope.Partitions.Has(p) {
			note(holdings.Spot{Partition: p}, holdings.Obstacle{What: "a reconcile of controller " + g.Name + " that is being retried", Until: "it succeeds"})
			inTheWay[req] = g.spotOf(req, p)
		}
	}
	for req, r := range g.meter.running {
		if time.Since(r.began) >= long {
			note(g.spotOf(req, r.partition), holdings.Obstacle{What: "a long reconcile of controller " + g.Name, Until: "it returns"})
		}
	}
	for req, spot := range inTheWay {
		if parked, ok := g.parked[req]; ok && state.Offers(spot) && state.Admits(spot, g.debtLocked(req)) {
			g.queue.push(priorityqueue.AddOpts{Priority: &parked.priority}, req)
			g.unparkLocked(req)
		}
	}
}

// unique returns the requests that wait in the scope, and that a replay would not make again.
func (g *Gate[R]) unique(scope holdings.Scope) map[R]holdings.Spot {
	waiting := map[R]holdings.Spot{}
	g.mu.Lock()
	for req, w := range g.waits.requests {
		if spot := g.spotOf(req, int(w.partition)); scope.Has(spot) {
			waiting[req] = spot
		}
	}
	for req, p := range g.retries {
		if spot := g.spotOf(req, p); scope.Namespaces.Has(spot.Namespace) {
			waiting[req] = spot
		}
	}
	replayed := g.replayed
	g.mu.Unlock()

	maps.DeleteFunc(waiting, func(req R, _ holdings.Spot) bool {
		obj := g.Objects.Get(g.keyOf(req))
		return obj != nil && replayed != nil && replayed.again(probed, obj)
	})
	if len(waiting) > 0 {
		g.mu.Lock()
		defer g.mu.Unlock()
		for s := range g.standingLocked(scope) {
			delete(waiting, s.request)
		}
	}
	return waiting
}

func (g *Gate[R]) debtLocked(req R) holdings.Debt {
	if _, owed := g.owed[req]; owed {
		return holdings.Owed
	}
	if _, retried := g.retries[req]; retried {
		return holdings.Retried
	}
	return holdings.Free
}
