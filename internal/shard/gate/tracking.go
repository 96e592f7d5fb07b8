package gate

import (
	"context"
	"fmt"
	"maps"
	"runtime/debug"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/internal/shard/holdings"
)

// leaveHandler is the public LeaveHandler.
type leaveHandler interface {
	ObjectLeft(context.Context, reconcile.Request)
}

// tracking is what a gate remembers of an object, from when it is cached until its end has been dealt
// with. Most gates need none: only one whose reconciler is told of objects that leave, or whose kind
// follows its owner, so that a deleted object's name does not tell its partition.
type tracking struct {
	partition uint16
	// requested: a request has come that is not the gate's own. checking: the gate has made its own.
	requested, checking bool
	// reconciled: the reconciler has seen the object exist, so it may keep state for it.
	reconciled bool
	// life is the context of the reconciles of a tidy reconciler, and end ends it.
	life context.Context
	end  context.CancelCauseFunc
}

// leave ends the contexts of the object's reconciles.
func (t tracking) leave() {
	if t.end != nil {
		t.end(holdings.ErrLeft)
	}
}

// tidy reports whether the reconciler ends all that it has started for an object when that leaves.
func (g *Gate[R]) tidy() bool {
	partly, says := g.left.(interface{ CleansUp() bool })
	return g.left != nil && (!says || partly.CleansUp())
}

func (g *Gate[R]) track(obj client.Object) {
	if g.left == nil && !g.Objects.FollowsOwner() {
		return
	}
	key := client.ObjectKeyFromObject(obj)
	g.mu.Lock()
	defer g.mu.Unlock()
	if spot, kept := g.keptSpot(key); kept {
		t := g.tracked[key]
		t.partition = uint16(spot.Partition)
		g.tracked[key] = t
	}
}

// requestFor returns req with its canonical key, if it is a plain request.
func requestFor[R comparable](key client.ObjectKey, req R) R {
	if plain, ok := any(&req).(*reconcile.Request); ok {
		plain.NamespacedName = key
	}
	return req
}

// spotLocked also goes by what is tracked.
func (g *Gate[R]) spotLocked(key client.ObjectKey) (holdings.Spot, bool) {
	p, known := g.Objects.Partition(key)
	if !known && g.Objects.FollowsOwner() {
		t, tracked := g.tracked[key]
		p, known = int(t.partition), tracked
	}
	return holdings.Spot{Partition: p, Namespace: key.Namespace}, known
}

// keptSpot reports whether the object is known to be where requests are kept.
func (g *Gate[R]) keptSpot(key client.ObjectKey) (holdings.Spot, bool) {
	p, known := g.Objects.Partition(key)
	spot := holdings.Spot{Partition: p, Namespace: key.Namespace}
	return spot, known && g.Holdings.State().Keeps(spot)
}

func (g *Gate[R]) spotOf(req R, p int) holdings.Spot {
	return holdings.Spot{Partition: p, Namespace: g.keyOf(req).Namespace}
}

func (g *Gate[R]) noteRequestLocked(key client.ObjectKey) {
	if t, ok := g.tracked[key]; ok {
		t.requested = true
		g.tracked[key] = t
	}
}

// takeRequest reports whether the reconciler is to be called, and returns what its context ends with.
func (g *Gate[R]) takeRequest(key client.ObjectKey, presence Presence, life context.Context) (bool, context.Context) {
	tidy := presence == Here && g.tidy()
	g.mu.Lock()
	defer g.mu.Unlock()
	t, ok := g.tracked[key]
	if !ok {
		return true, life
	}
	wanted := t.requested || presence == Here && !t.checking
	if tidy && wanted {
		if t.life == nil || t.life.Err() != nil {
			t.life, t.end = context.WithCancelCause(life)
		}
		life = t.life
	}
	t.requested, t.checking, t.reconciled = false, false, t.reconciled || wanted && presence == Here
	g.tracked[key] = t
	return wanted, life
}

// untrack forgets an object that is gone or elsewhere, and returns what was known of it.
func (g *Gate[R]) untrack(key client.ObjectKey) tracking {
	g.mu.Lock()
	defer g.mu.Unlock()
	t, ok := g.tracked[key]
	t.leave()
	if delete(g.tracked, key); ok && (t.requested || g.Objects.Has(key)) {
		// It may be back already, or a request for it waits that needs its partition.
		g.tracked[key] = tracking{partition: t.partition, requested: t.requested}
	}
	return t
}

// Leave forgets the objects of what has drained, and returns the calls that tell the reconciler.
// They do not go through the queue, where they would wait for long reconciles of objects that stay.
func (g *Gate[R]) Leave(drained holdings.Scope) map[holdings.Spot]func(context.Context) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for req, p := range g.parked {
		if spot := g.spotOf(req, p.partition); drained.Has(spot) {
			// It may have come after the last look for obstacles, and this shard may be the next owner.
			if g.unparkLocked(req); p.priority >= 0 && (drained.Namespaces.Has(spot.Namespace) || !g.Objects.Has(g.keyOf(req))) {
				g.recent[req] = recent{at: time.Now(), version: p.version}
			}
		}
	}
	isDrained := func(req R, p int) bool { return drained.Has(g.spotOf(req, p)) }
	g.waits.leave(isDrained)
	for _, requests := range []map[R]int{g.retries, g.owed} {
		maps.DeleteFunc(requests, isDrained)
	}
	maps.DeleteFunc(g.unselected, func(key client.ObjectKey, u unselected[R]) bool {
		p, known := g.Objects.Partition(key)
		return u.ended.IsZero() && (!known || drained.Has(holdings.Spot{Partition: p, Namespace: key.Namespace}))
	})
	left := map[holdings.Spot][]client.ObjectKey{}
	maps.DeleteFunc(g.tracked, func(key client.ObjectKey, t tracking) bool {
		spot := holdings.Spot{Partition: int(t.partition), Namespace: key.Namespace}
		if drained.Has(spot) && t.reconciled && g.left != nil {
			t.leave()
			left[spot] = append(left[spot], key)
		}
		return drained.Has(spot)
	})
	calls := map[holdings.Spot]func(context.Context){}
	for spot, keys := range left {
		calls[spot] = func(ctx context.Context) {
			for _, key := range keys {
				ctx, req := g.Context(ctx, key), reconcile.Request{NamespacedName: key}
				if err := Recovering(func() error { g.left.ObjectLeft(ctx, req); return nil }); err != nil {
					logf.FromContext(ctx).Error(err, "ObjectLeft failed", "object", key.String())
				}
			}
		}
	}
	return calls
}

// Recovering turns a panic in a user's function into an error, as a controller does for Reconcile.
func Recovering(f func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v\n%s", r, debug.Stack())
		}
	}()
	return f()
}
