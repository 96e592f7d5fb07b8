package router

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/shard/layout"
	"github.com/ringshard/ringshard/internal/shard/shardcache"
)

// Watch says whose objects the handlers of a sharded controller's informer must hear of. The zero
// value is for this shard's.
type Watch struct {
	// Everything asks for other shards' objects too.
	Everything bool
	// Owner, if set, asks for the objects whose controller is of that kind and this shard's.
	Owner schema.GroupKind
}

// Informer is GetInformer for a sharded controller.
func (r *Router) Informer(ctx context.Context, obj client.Object, watch Watch, opts ...cache.InformerGetOption) (cache.Informer, error) {
	key, err := shardcache.KeyOf(obj, r.Scheme)
	if err != nil {
		return nil, err
	}
	r.note(key, informed)
	i := &routedInformer{router: r, key: key, example: obj, watch: watch}
	if ring := r.Layouts.Current(); ring != nil {
		for _, target := range i.targets(ring) {
			if _, err := target.GetInformer(ctx, obj, opts...); err != nil {
				return nil, err
			}
		}
	}
	return i, nil
}

// routedInformer puts each handler on the caches that its type's events come from.
type routedInformer struct {
	router  *Router
	key     shardcache.Key
	example client.Object
	watch   Watch
}

func (i *routedInformer) targets(ring *layout.Layout) []cache.Cache {
	r, kind := i.router, i.key.GroupKind()
	r.mu.RLock()
	// A type that is reconciled is never watched whole just because the ring does not list it.
	sharded := ring.Sharded(kind) || r.reconciled[kind]
	r.mu.RUnlock()
	switch {
	case !sharded:
		return []cache.Cache{r.Complete}
	case !ring.Whole && i.everything(ring):
		// Both, or a reconciler woken by one could read a stale copy from the other and never be
		// woken again.
		return []cache.Cache{r.Complete, r.Share}
	default:
		return []cache.Cache{r.own(ring)}
	}
}

// everything reports whether the handlers must hear of objects that are not this shard's.
func (i *routedInformer) everything(ring *layout.Layout) bool {
	switch kind := i.key.GroupKind(); {
	case i.watch.Everything:
		return true
	case i.watch.Owner.Empty():
		// Without labels, only a main object's partition can be told at once.
		return ring.Whole && ring.Kind(kind) != nil && ring.Main(kind) == nil
	default:
		return !ring.Whole && (!ring.Follows(kind, i.watch.Owner) || i.router.used(i.key, readComplete))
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
	s := &subscription{informer: i, handler: &serialHandler{turn: make(chan struct{}, 1), next: h}, options: opts, attached: map[cache.Cache]attachment{}}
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
	return i.router.addIndex(i.key, &index{add: func(ctx context.Context, target cache.Cache) error {
		informer, err := target.GetInformer(ctx, i.example)
		if err != nil {
			return err
		}
		return informer.AddIndexers(indexers)
	}})
}

func (i *routedInformer) HasSynced() bool {
	ring := i.router.Layouts.Current()
	return ring != nil && !slices.ContainsFunc(i.targets(ring), func(target cache.Cache) bool {
		informer, err := target.GetInformer(i.router.life, i.example, cache.BlockUntilSynced(false))
		return err != nil || !informer.HasSynced()
	})
}

func (i *routedInformer) HasSyncedChecker() toolscache.DoneChecker {
	return newPolledChecker(i.router.life, "informer of "+i.key.Kind, i.HasSynced)
}

func (i *routedInformer) IsStopped() bool { return i.router.life.Err() != nil }
