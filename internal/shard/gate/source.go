package gate

import (
	"hash/maphash"
	"strconv"
	"time"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"

	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// Role is what a watch is to its controller.
type Role int

const (
	// Other is any watch but the two below.
	Other Role = iota
	// Own is the watch through which the gate hears of the controller's objects.
	Own
	// For is Own, and has controller-runtime's handler that asks for the object itself. So the gate can ask its
	// predicates again, which take the place of a memory of its requests.
	For
)

// Source is one watch of a controller. It passes every event on as it is, and knows which one a request is for.
type Source[R comparable] struct {
	gate *Gate[R]
	role Role
	// turn keeps a replay from running beside an event. It is not a mutex, since a simulation's virtual time
	// stands still while a goroutine waits for one.
	turn chan struct{}

	// The gate's lock guards the rest.
	handler toolscache.ResourceEventHandler
	// event is the one that the handler is being given.
	event event
	// standing has the requests that each of the watched objects made last. A process that starts would make them too.
	standing map[uint64][]standing[R]
	// behind is the informer's latest version at behindSince. The handler has not got past it since.
	behind      string
	behindSince time.Time
}

type event struct {
	kind    eventKind
	object  uint64
	version string
	// asked says that it has made a request.
	asked bool
}

type eventKind uint8

const (
	none eventKind = iota
	// listed is an add from an initial list, a resync or a replay: nothing has happened.
	listed
	changed
	deleted
	// probed is an add whose request goes nowhere.
	probed
)

// Source adds a watch.
func (g *Gate[R]) Source(role Role) *Source[R] {
	s := &Source[R]{gate: g, role: role, turn: make(chan struct{}, 1), standing: map[uint64][]standing[R]{}}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.sources = append(g.sources, s); role == For {
		g.replayed = s
	}
	return s
}

// Queue returns the gate's queue, for the watch's handler to add to.
func (s *Source[R]) Queue() priorityqueue.PriorityQueue[R] {
	s.gate.mu.Lock()
	defer s.gate.mu.Unlock()
	own := *s.gate.queue
	own.source = s
	return &own
}

// Handler takes the watch's handler, and returns the one to give to the informer.
func (s *Source[R]) Handler(next toolscache.ResourceEventHandler) toolscache.ResourceEventHandler {
	s.gate.mu.Lock()
	defer s.gate.mu.Unlock()
	s.handler = next
	return s
}

var seed = maphash.MakeSeed()

func objectOf(item any) client.Object {
	if tombstone, ok := item.(toolscache.DeletedFinalStateUnknown); ok {
		item = tombstone.Obj
	}
	return item.(client.Object)
}

// handle reports whether the event has made a request.
func (s *Source[R]) handle(kind eventKind, obj client.Object, give func(toolscache.ResourceEventHandler)) (asked bool) {
	g, key := s.gate, client.ObjectKeyFromObject(obj)
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	g.mu.Lock()
	s.event = event{kind: kind, object: maphash.Comparable(seed, key), version: obj.GetResourceVersion()}
	if kind == deleted {
		delete(s.standing, s.event.object)
	}
	if kind == changed && s.role == For {
		g.supersedeLocked(key)
	}
	handler := s.handler
	g.mu.Unlock()

	if handler != nil {
		give(handler)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	asked, s.event = s.event.asked, event{}
	return asked
}

// OnAdd implements toolscache.ResourceEventHandler.
func (s *Source[R]) OnAdd(item any, inInitialList bool) {
	obj, kind := objectOf(item), changed
	if inInitialList {
		kind = listed
	}
	if s.role != Other {
		s.gate.observe(obj)
	}
	s.handle(kind, obj, func(h toolscache.ResourceEventHandler) { h.OnAdd(item, inInitialList) })
}

// OnUpdate implements toolscache.ResourceEventHandler.
func (s *Source[R]) OnUpdate(old, item any) {
	obj, kind := objectOf(item), changed
	if objectOf(old).GetResourceVersion() == obj.GetResourceVersion() {
		kind = listed
	}
	if s.role != Other {
		s.gate.observe(obj)
	}
	s.handle(kind, obj, func(h toolscache.ResourceEventHandler) { h.OnUpdate(old, item) })
	if objects, key := s.gate.Objects, client.ObjectKeyFromObject(obj); s.role != Other && (objects.Selective() || objects.FollowsOwner() && objects.Get(key) == nil) {
		s.gate.reconsider(key)
	}
}

// OnDelete implements toolscache.ResourceEventHandler.
func (s *Source[R]) OnDelete(item any) {
	obj := objectOf(item)
	if s.role != Other {
		s.gate.observeEnd(obj)
	}
	s.handle(deleted, obj, func(h toolscache.ResourceEventHandler) { h.OnDelete(item) })
	if s.role != Other {
		s.gate.reconsider(client.ObjectKeyFromObject(obj))
	}
}

// OnDrop implements shardcache.DropHandler.
func (s *Source[R]) OnDrop(obj client.Object) {
	s.gate.mu.Lock()
	defer s.gate.mu.Unlock()
	delete(s.standing, maphash.Comparable(seed, client.ObjectKeyFromObject(obj)))
}

// again shows a For an object as a process that starts would, and reports whether it asks for it.
func (s *Source[R]) again(kind eventKind, obj client.Object) bool {
	return s.handle(kind, obj, func(h toolscache.ResourceEventHandler) { h.OnAdd(obj, true) })
}

// Waited takes the version of the informer's latest event, and returns for how long one has waited for the handler.
func (s *Source[R]) Waited(latest string) time.Duration {
	s.gate.mu.Lock()
	defer s.gate.mu.Unlock()
	switch {
	case s.event.kind == none:
		s.behindSince = time.Time{}
		return 0
	case s.behindSince.IsZero(), protocol.After(s.event.version, s.behind):
		if s.behind, s.behindSince = s.event.version, time.Now(); protocol.After(latest, s.behind) {
			s.behind = latest
		}
	}
	return time.Since(s.behindSince)
}

func (e event) number() uint64 {
	version, _ := strconv.ParseUint(e.version, 10, 64)
	return version
}
