package router

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/shard/layout"
	"github.com/ringshard/ringshard/internal/shard/shardcache"
)

// routedInformer puts each handler on the caches that its type's events come from.
type routedInformer struct {
	router  *Router
	key     shardcache.Key
	example client.Object
	// everything: the handlers must hear of other shards' objects too.
	everything bool
}

func (i *routedInformer) targets(ring *layout.Layout) []cache.Cache {
	r := i.router
	r.mu.RLock()
	// A type that is reconciled is never watched whole just because the ring does not list it.
	sharded := ring.Sharded(i.key.GroupKind()) || r.reconciled[i.key.GroupKind()]
	r.mu.RUnlock()
	switch {
	case !sharded:
		return []cache.Cache{r.complete}
	case i.everything:
		// Both, or a reconciler woken by one could read a stale copy from the other and never be
		// woken again.
		return []cache.Cache{r.complete, r.local}
	default:
		return []cache.Cache{r.local}
	}
}

func (i *routedInformer) AddEventHandler(h toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(h, toolscache.HandlerOptions{})
}

func (i *routedInformer) AddEventHandlerWithResyncPeriod(
	h toolscache.ResourceEventHandler, resync time.Duration,
) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(h, toolscache.HandlerOptions{ResyncPeriod: &resync})
}

func (i *routedInformer) AddEventHandlerWithOptions(
	h toolscache.ResourceEventHandler, opts toolscache.HandlerOptions,
) (toolscache.ResourceEventHandlerRegistration, error) {
	s := &subscription{informer: i, handler: &serialHandler{next: h}, options: opts, attached: map[cache.Cache]attachment{}}
	s.polledChecker = newPolledChecker(i.router.life, "handler of "+i.key.Kind, s.HasSynced)
	i.router.mu.Lock()
	i.router.subscriptions[s] = struct{}{}
	i.router.mu.Unlock()
	if err := s.follow(i.router.life); err != nil {
		return nil, errors.Join(err, i.RemoveEventHandler(s))
	}
	return s, nil
}

func (i *routedInformer) RemoveEventHandler(registration toolscache.ResourceEventHandlerRegistration) error {
	s, ok := registration.(*subscription)
	if !ok {
		return errors.New("the registration is not from a shard's cache")
	}
	i.router.mu.Lock()
	delete(i.router.subscriptions, s)
	i.router.mu.Unlock()

	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	for _, a := range s.attached {
		err = errors.Join(err, a.informer.RemoveEventHandler(a.registration))
	}
	s.attached = nil
	return err
}

func (i *routedInformer) AddIndexers(indexers toolscache.Indexers) error {
	i.router.addIndex(i.key, func(ctx context.Context, target cache.Cache) error {
		informer, err := target.GetInformer(ctx, i.example)
		if err != nil {
			return err
		}
		return informer.AddIndexers(indexers)
	})
	return nil
}

func (i *routedInformer) HasSynced() bool {
	ring := i.router.layouts.Current()
	return ring != nil && !slices.ContainsFunc(i.targets(ring), func(target cache.Cache) bool {
		informer, err := target.GetInformer(i.router.life, i.example, cache.BlockUntilSynced(false))
		return err != nil || !informer.HasSynced()
	})
}

func (i *routedInformer) HasSyncedChecker() toolscache.DoneChecker {
	return newPolledChecker(i.router.life, "informer of "+i.key.Kind, i.HasSynced)
}

func (i *routedInformer) IsStopped() bool { return i.router.life.Err() != nil }

// Follow puts every handler on the caches that the current layout calls for.
func (r *Router) Follow(ctx context.Context) error {
	r.mu.RLock()
	subscriptions := slices.Collect(maps.Keys(r.subscriptions))
	r.mu.RUnlock()
	var err error
	for _, s := range subscriptions {
		err = errors.Join(err, s.follow(ctx))
	}
	return err
}

// subscription is one handler of a routedInformer, and its registration.
type subscription struct {
	polledChecker
	informer *routedInformer
	handler  toolscache.ResourceEventHandler
	options  toolscache.HandlerOptions

	mu sync.Mutex
	// attached only grows, since an extra event does no harm. It is nil once the handler is removed.
	attached map[cache.Cache]attachment
}

type attachment struct {
	informer     cache.Informer
	registration toolscache.ResourceEventHandlerRegistration
}

func (s *subscription) follow(ctx context.Context) error {
	r := s.informer.router
	s.mu.Lock()
	defer s.mu.Unlock()
	ring := r.layouts.Current()
	if ring == nil || s.attached == nil {
		return nil
	}
	for _, target := range s.informer.targets(ring) {
		if _, ok := s.attached[target]; ok {
			continue
		}
		informer, err := target.GetInformer(ctx, s.informer.example, cache.BlockUntilSynced(false))
		if err != nil {
			return err
		}
		handler := s.handler
		if s.informer.everything && target == r.local {
			handler = ignoreGains{handler}
		}
		registration, err := informer.AddEventHandlerWithOptions(handler, s.options)
		if err != nil {
			return err
		}
		s.attached[target] = attachment{informer: informer, registration: registration}
	}
	return nil
}

func (s *subscription) HasSynced() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range s.attached {
		if !a.registration.HasSynced() {
			return false
		}
	}
	return len(s.attached) > 0
}

func (s *subscription) HasSyncedChecker() toolscache.DoneChecker { return s.polledChecker }

// polledChecker is a toolscache.DoneChecker that starts polling when it is first asked.
type polledChecker struct {
	name string
	done func() <-chan struct{}
}

func newPolledChecker(ctx context.Context, name string, synced func() bool) polledChecker {
	return polledChecker{name: name, done: sync.OnceValue(func() <-chan struct{} {
		done := make(chan struct{})
		go func() {
			if toolscache.WaitForCacheSync(ctx.Done(), synced) {
				close(done)
			}
		}()
		return done
	})}
}

func (c polledChecker) Name() string          { return c.name }
func (c polledChecker) Done() <-chan struct{} { return c.done() }

// ignoreGains hides the objects that only moved here. The complete cache has announced them, and
// their dependents must not be reconciled again.
type ignoreGains struct {
	toolscache.ResourceEventHandler
}

func (h ignoreGains) OnAdd(obj any, inInitialList bool) {
	if !inInitialList {
		h.ResourceEventHandler.OnAdd(obj, false)
	}
}

// serialHandler keeps an informer's promise that a handler gets one event at a time, when the events
// come from two.
type serialHandler struct {
	mu   sync.Mutex
	next toolscache.ResourceEventHandler
}

func (h *serialHandler) OnAdd(obj any, inInitialList bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.next.OnAdd(obj, inInitialList)
}

func (h *serialHandler) OnUpdate(old, obj any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.next.OnUpdate(old, obj)
}

func (h *serialHandler) OnDelete(obj any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.next.OnDelete(obj)
}
