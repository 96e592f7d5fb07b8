package gate

import (
	"iter"
	"maps"
	"math"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/internal/shard/holdings"
)

// A shard that gains a partition must make the requests that a process would make at its start, and those that
// the last owner did not get to. Its handlers have made them all before, so the gate remembers them, and no
// handler hears of anything twice.

// recentFor bounds the time without an owner that loses no request. A deletion that is made again much later
// could clean up after a namesake.
const recentFor = 10 * time.Minute

// standing is a request whose cause is still there.
type standing[R comparable] struct {
	request R
	version uint64
	// found says that its object existed. If that is gone since, the handler may well not ask for it any more.
	found bool
}

// recent is a request for something that has happened, and that was dropped.
type recent struct {
	at      time.Time
	version uint64
	// byFor says that no other source has asked.
	byFor bool
}

// rememberLocked takes a request that comes during an event of a source, or else from the controller or a source of another kind.
func (g *Gate[R]) rememberLocked(from *Source[R], e event, opts priorityqueue.AddOpts, req R, key client.ObjectKey, kept bool) {
	switch {
	case g.Foreign:
		g.rememberForeignLocked(req, key)
	case e.kind == none && g.startedAt.IsZero():
		g.initial[req] = standing[R]{request: req}
	case e.kind == none, e.kind == deleted, from.role == For:
	default:
		var before []standing[R]
		if e.asked {
			before = from.standing[e.object]
		}
		from.standing[e.object] = append(before, standing[R]{req, e.number(), g.Objects.Has(key)})
	}
	if kept || e.kind == listed || opts.RateLimited || e.kind == none && opts.Priority != nil && *opts.Priority < 0 {
		return
	}
	before, again := g.recent[req]
	now := recent{at: time.Now(), version: e.number(), byFor: e.kind == changed && from.role == For && (!again || before.byFor)}
	if e.kind == none {
		now.version = math.MaxUint64
	}
	g.recent[req] = now
}

// firstKeys is how long a program's workers may take to get the keys that its handlers made at the start.
const firstKeys = 10 * time.Second

// rememberForeignLocked keeps every request for an object that exists, since it is not known what has made it.
func (g *Gate[R]) rememberForeignLocked(req R, key client.ObjectKey) {
	found := g.Objects.Has(key)
	if (found || g.startedAt.IsZero() || time.Since(g.startedAt) < firstKeys) &&
		!slices.ContainsFunc(g.foreign[key], func(s standing[R]) bool { return s.request == req }) {
		g.foreign[key] = append(g.foreign[key], standing[R]{request: req, found: found})
	}
}

// adopt takes a request that may not have come in through the gate.
func (g *Gate[R]) adopt(req R, key client.ObjectKey) {
	g.mu.Lock()
	defer g.mu.Unlock()
	spot, known := g.spotLocked(key)
	g.noteRequestLocked(key)
	g.rememberLocked(nil, event{}, priorityqueue.AddOpts{}, req, key, known && g.Holdings.State().Keeps(spot))
}

// supersedeLocked forgets what For asked for an earlier state of an object. Its predicates may no longer want that.
func (g *Gate[R]) supersedeLocked(key client.ObjectKey) {
	if req, plain := any(reconcile.Request{NamespacedName: key}).(R); plain && g.recent[req].byFor {
		delete(g.recent, req)
	}
}

// Started says that the controller's sources have made their first requests.
func (g *Gate[R]) Started() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.startedAt = time.Now()
	for req := range g.initial {
		g.initial[req] = standing[R]{request: req, found: g.Objects.Has(g.keyOf(req))}
	}
}

// standingLocked yields the requests in the scope that a process would make at its start, but for those of For.
func (g *Gate[R]) standingLocked(scope holdings.Scope) iter.Seq[standing[R]] {
	return func(yield func(standing[R]) bool) {
		try := func(s standing[R]) bool {
			key := g.keyOf(s.request)
			return !g.keeps(scope, key) || s.found && !g.Objects.Has(key) || yield(s)
		}
		for _, s := range g.initial {
			if !try(s) {
				return
			}
		}
		for _, some := range g.foreign {
			if slices.ContainsFunc(some, func(s standing[R]) bool { return !try(s) }) {
				return
			}
		}
		for _, source := range g.sources {
			for _, some := range source.standing {
				if slices.ContainsFunc(some, func(s standing[R]) bool { return !try(s) }) {
					return
				}
			}
		}
	}
}

func (g *Gate[R]) keeps(scope holdings.Scope, key client.ObjectKey) bool {
	spot, kept := g.keptSpot(key)
	return kept && scope.Has(spot)
}

// Replay implements holdings.Gate.
func (g *Gate[R]) Replay(gained holdings.Scope, since time.Time) {
	g.mu.Lock()
	replayed, ready := g.replayed, g.queue != nil
	g.mu.Unlock()
	if !ready {
		return // Its sources have yet to make their first requests.
	}
	for _, key := range g.Objects.Staying() {
		if !g.keeps(gained, key) {
			continue
		}
		if obj := g.Objects.Get(key); obj != nil {
			if g.track(obj); replayed != nil {
				replayed.again(listed, obj)
			}
		}
	}

	g.mu.Lock()
	defer g.mu.Unlock()
	repeat := func(req R, version uint64) {
		key := g.keyOf(req)
		g.noteRequestLocked(key)
		g.admitLocked(priorityqueue.AddOpts{Priority: new(handler.LowPriority)}, req, key, version)
	}
	for s := range g.standingLocked(gained) {
		repeat(s.request, s.version)
	}
	for req, r := range g.recent {
		if g.keeps(gained, g.keyOf(req)) {
			if delete(g.recent, req); r.at.After(since) {
				repeat(req, r.version)
			}
		}
	}
}

func (g *Gate[R]) forgetOldLocked(now time.Time) {
	maps.DeleteFunc(g.recent, func(_ R, r recent) bool { return now.Sub(r.at) > recentFor })
	if len(g.recent) == 0 {
		g.recent = map[R]recent{} // A map keeps the memory of its largest size.
	}
	maps.DeleteFunc(g.unselected, func(_ client.ObjectKey, u unselected[R]) bool {
		return !u.ended.IsZero() && now.Sub(u.ended) > endedFor
	})
}
