package gate

import (
	"maps"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/shard/holdings"
)

// long is the time from which a reconcile is worth naming, and keeps its partition pinned.
const long = time.Second

// Obstacles implements holdings.Gate. In offered partitions it also lets the requests go on that are in the way.
func (g *Gate[R]) Obstacles(partitions partition.Set) map[int]holdings.Obstacle {
	obstacles := map[int]holdings.Obstacle{}
	unique := g.unique(partitions)
	g.mu.Lock()
	defer g.mu.Unlock()
	offered := g.Holdings.State().Offered
	for req, p := range unique {
		obstacles[p] = holdings.Obstacle{What: "a request of controller " + g.Name + " that the next owner would not make", Until: "it is done"}
		if _, waits := g.waits.requests[req]; waits && offered.Has(p) {
			g.owed[req] = p
		}
	}
	for req, p := range g.retries {
		if partitions.Has(p) {
			obstacles[p] = holdings.Obstacle{What: "a reconcile of controller " + g.Name + " that is being retried", Until: "it succeeds"}
			unique[req] = p
		}
	}
	for _, r := range g.meter.running {
		if partitions.Has(r.partition) && time.Since(r.began) >= long {
			obstacles[r.partition] = holdings.Obstacle{What: "a long reconcile of controller " + g.Name, Until: "it returns"}
		}
	}
	for req, p := range unique {
		if parked, ok := g.parked[req]; ok && offered.Has(p) {
			g.queue.push(priorityqueue.AddOpts{Priority: &parked.priority}, req)
			g.unparkLocked(req)
		}
	}
	return obstacles
}

// unique returns the requests that wait in the partitions, and that a replay would not make again.
func (g *Gate[R]) unique(partitions partition.Set) map[R]int {
	waiting := map[R]int{}
	g.mu.Lock()
	for req, w := range g.waits.requests {
		if partitions.Has(int(w.partition)) {
			waiting[req] = int(w.partition)
		}
	}
	replayed := g.replayed
	g.mu.Unlock()

	maps.DeleteFunc(waiting, func(req R, _ int) bool {
		obj := g.Objects.Get(g.keyOf(req))
		return obj != nil && replayed != nil && replayed.again(probed, obj)
	})
	if len(waiting) > 0 {
		g.mu.Lock()
		defer g.mu.Unlock()
		for s := range g.standingLocked(partitions) {
			delete(waiting, s.request)
		}
	}
	return waiting
}

// isOwedLocked reports whether the request may run in an offered partition.
func (g *Gate[R]) isOwedLocked(req R) bool {
	_, owed := g.owed[req]
	_, retried := g.retries[req]
	return owed || retried
}
