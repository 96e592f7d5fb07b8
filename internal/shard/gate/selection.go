package gate

import (
	"maps"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// endedFor is how long the children of an object may take to follow its deletion.
const endedFor = time.Hour

// unselected is what a gate remembers of an object that the ring does not select.
type unselected[R comparable] struct {
	// requests are made again when it may have come to be selected, which need give no event that a predicate lets through.
	requests []R
	// ended is when it was deleted. A request for it is then still not the ring's.
	ended time.Time
}

// observe takes an object of the controller's kind that exists.
func (g *Gate[R]) observe(obj client.Object) {
	if g.track(obj); g.Objects.Selective() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if key := client.ObjectKeyFromObject(obj); !g.unselected[key].ended.IsZero() {
			delete(g.unselected, key)
		}
	}
}

// observeEnd takes one that was deleted.
func (g *Gate[R]) observeEnd(obj client.Object) {
	excluded, key := g.Objects.Excludes(obj), client.ObjectKeyFromObject(obj)
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.foreign, key)
	if _, passedOver := g.unselected[key]; excluded || passedOver {
		g.unselected[key] = unselected[R]{ended: time.Now()}
	}
}

// sift takes what Find has said, and returns it as the ring's selection has it.
func (g *Gate[R]) sift(req R, key client.ObjectKey, presence Presence) Presence {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch u, known := g.unselected[key]; {
	case presence == Unselected && !slices.Contains(u.requests, req):
		g.unselected[key] = unselected[R]{requests: append(u.requests, req)}
	case presence == Gone && known:
		return Unselected
	case presence == Here:
		delete(g.unselected, key)
	}
	return presence
}

// Reselect is called when the ring may select other objects: in a namespace, or in all if that is empty.
func (g *Gate[R]) Reselect(namespace string) {
	g.mu.Lock()
	keys := slices.Concat(slices.Collect(maps.Keys(g.unselected)), slices.Collect(maps.Keys(g.tracked)))
	g.mu.Unlock()
	for _, key := range keys {
		if namespace == "" || key.Namespace == namespace {
			g.reconsider(key)
		}
	}
}

// reconsider has the gate find out whether an object has entered the ring, or left it or the cache. A predicate
// may have swallowed the event.
func (g *Gate[R]) reconsider(key client.ObjectKey) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if u := g.unselected[key]; len(u.requests) > 0 {
		g.unselected[key] = unselected[R]{}
		for _, req := range u.requests {
			g.noteRequestLocked(key)
			g.admitLocked(priorityqueue.AddOpts{}, req, key, 0)
		}
	}
	req, plain := any(reconcile.Request{NamespacedName: key}).(R)
	if t, ok := g.tracked[key]; ok && plain && !t.requested {
		t.checking = true
		g.tracked[key] = t
		g.admitLocked(priorityqueue.AddOpts{}, req, key, 0)
	}
}
