package gate

import (
	"context"
	"fmt"
	"maps"
	"runtime/debug"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/internal/ring/partition"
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
	// requested: a request has come that is not the gate's own.
	requested bool
	// reconciled: the reconciler has seen the object exist, so it may keep state for it.
	reconciled bool
}

// Tracking wraps the handler of the controller's own kind.
func (g *Gate[R]) Tracking(next toolscache.ResourceEventHandler) toolscache.ResourceEventHandler {
	return toolscache.ResourceEventHandlerDetailedFuncs{
		AddFunc:    func(obj any, gained bool) { g.track(obj); next.OnAdd(obj, gained) },
		UpdateFunc: func(old, obj any) { g.track(obj); next.OnUpdate(old, obj) },
		DeleteFunc: func(obj any) { next.OnDelete(obj); g.askAfter(obj) },
	}
}

func keyOf(obj any) client.ObjectKey {
	name, err := toolscache.DeletionHandlingObjectToName(obj)
	utilruntime.Must(err) // An informer holds nothing without metadata.
	return name.AsNamespacedName()
}

func (g *Gate[R]) track(obj any) {
	if g.left == nil && !g.Objects.FollowsOwner() {
		return
	}
	key := keyOf(obj)
	g.mu.Lock()
	defer g.mu.Unlock()
	if p, known := g.Objects.Partition(key); known && g.Holdings.State().Held.Has(p) {
		t := g.tracked[key]
		t.partition = uint16(p)
		g.tracked[key] = t
	}
}

// askAfter makes the gate's own request, to learn why an object left the cache. A predicate may have
// swallowed the event.
func (g *Gate[R]) askAfter(obj any) {
	key := keyOf(obj)
	g.mu.Lock()
	defer g.mu.Unlock()
	req, plain := any(reconcile.Request{NamespacedName: key}).(R)
	if t, ok := g.tracked[key]; ok && plain && !t.requested {
		g.admitLocked(priorityqueue.AddOpts{}, req, key)
	}
}

// requestFor returns req with its canonical key, if it is a plain request.
func requestFor[R comparable](key client.ObjectKey, req R) R {
	if plain, ok := any(&req).(*reconcile.Request); ok {
		plain.NamespacedName = key
	}
	return req
}

func (g *Gate[R]) partitionLocked(key client.ObjectKey) (int, bool) {
	if p, known := g.Objects.Partition(key); known || !g.Objects.FollowsOwner() {
		return p, known
	}
	t, ok := g.tracked[key]
	return int(t.partition), ok
}

func (g *Gate[R]) noteRequestLocked(key client.ObjectKey) {
	if t, ok := g.tracked[key]; ok {
		t.requested = true
		g.tracked[key] = t
	}
}

// takeRequest reports whether the reconciler is to be called.
func (g *Gate[R]) takeRequest(key client.ObjectKey, presence Presence) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	t, ok := g.tracked[key]
	if !ok {
		return true
	}
	g.tracked[key] = tracking{partition: t.partition, reconciled: t.reconciled || presence == Here}
	return t.requested || presence == Here
}

// untrack forgets an object that is gone or elsewhere, and returns what was known of it.
func (g *Gate[R]) untrack(key client.ObjectKey) tracking {
	g.mu.Lock()
	defer g.mu.Unlock()
	t, ok := g.tracked[key]
	if delete(g.tracked, key); ok && (t.requested || g.Objects.Cached(key)) {
		// It may be back already, or a request for it waits that needs its partition.
		g.tracked[key] = tracking{partition: t.partition, requested: t.requested}
	}
	return t
}

// Leave forgets the objects of drained partitions, and returns the calls that tell the reconciler.
// They do not go through the queue, where they would wait for long reconciles of objects that stay.
func (g *Gate[R]) Leave(drained partition.Set) map[int]func(context.Context) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for req, p := range g.parked {
		if drained.Has(p.partition) {
			g.unparkLocked(req)
		}
	}
	g.waits.leave(drained)
	left := map[int][]client.ObjectKey{}
	maps.DeleteFunc(g.tracked, func(key client.ObjectKey, t tracking) bool {
		p := int(t.partition)
		if drained.Has(p) && t.reconciled && g.left != nil {
			left[p] = append(left[p], key)
		}
		return drained.Has(p)
	})
	calls := map[int]func(context.Context){}
	for p, keys := range left {
		calls[p] = func(ctx context.Context) {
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
