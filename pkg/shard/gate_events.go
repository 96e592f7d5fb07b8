package shard

import (
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// gateEvents stands before the handler of For, so that the gate knows what is cached before any
// request for it is made. An object under a wrong label counts as absent: its copy is not covered by
// the consistent read of its own partition.
type gateEvents struct {
	gate *gate
	next toolscache.ResourceEventHandler
}

func (h gateEvents) OnAdd(obj any, inInitialList bool) {
	if _, ok := h.gate.arrived(obj.(client.Object)); ok {
		h.next.OnAdd(obj, inInitialList)
	}
}

func (h gateEvents) OnUpdate(old, obj any) {
	switch known, ok := h.gate.arrived(obj.(client.Object)); {
	case !ok:
		h.OnDelete(old)
	case known:
		h.next.OnUpdate(old, obj)
	default:
		// Its label has just been put right, which a predicate on updates might not let through.
		h.next.OnAdd(obj, false)
	}
}

func (h gateEvents) OnDelete(obj any) {
	last := obj
	if tombstone, ok := obj.(toolscache.DeletedFinalStateUnknown); ok {
		last = tombstone.Obj
	}
	req := requestFor(last.(client.Object))
	if h.gate.departing(req) {
		h.next.OnDelete(obj)
		h.gate.departed(req)
	}
}

func requestFor(obj client.Object) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKeyFromObject(obj)}
}

// arrived notes a cached object. It reports whether the object was cached before, and whether it is
// rightly labelled with a partition of this shard.
func (g *gate) arrived(obj client.Object) (known, ok bool) {
	ring := g.holdings.layouts.current()
	p, placed := ring.partitionOf(ring.Kind(g.kind), obj)
	if label, labelled := ring.labelOf(obj); !placed || !labelled || label != p {
		return false, false
	}
	g.holdings.mu.Lock()
	defer g.holdings.mu.Unlock()
	if !g.holdings.holdsLocked(p) {
		return false, false
	}
	req := requestFor(obj)
	e := g.objects[req]
	known = e.cached
	e.partition, e.cached, e.rechecks, e.quiet = uint16(p), true, 0, false
	g.storeLocked(req, e)
	return known, true
}

// departing notes that an object is no longer cached, and reports whether the handler should hear of
// it. The entry stays until departed, since it may be all that tells the object's partition.
func (g *gate) departing(req reconcile.Request) bool {
	g.holdings.mu.Lock()
	defer g.holdings.mu.Unlock()
	e := g.objects[req]
	if !e.cached || !g.holdings.holdsLocked(int(e.partition)) {
		return false
	}
	e.cached, e.departing = false, true
	g.objects[req] = e
	return true
}

func (g *gate) departed(req reconcile.Request) {
	g.holdings.mu.Lock()
	defer g.holdings.mu.Unlock()
	if _, wantsToKnow := g.reconciler.(LeaveHandler); wantsToKnow {
		if e := g.objects[req]; !e.queued && (e.reconciled || e.running) {
			// A predicate has swallowed the event, but the object may only have lost its label.
			g.queue.addLocked(priorityqueue.AddOpts{}, req, true)
		}
	}
	e := g.objects[req]
	e.departing = false
	g.storeLocked(req, e)
}
