package shard

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/ringshard/ringshard/internal/shard/watchscope"
)

// controllerHost is the manager that controller-runtime's builder sees. It keeps the controller for
// the shard to run, and tells the controller's watches apart.
type controllerHost struct {
	*Manager
	cache *controllerCache
	built startableController
}

func newControllerHost(m *Manager) *controllerHost {
	return &controllerHost{Manager: m, cache: &controllerCache{router: m.shard.router, waiting: map[string]error{}}}
}

func (h *controllerHost) GetCache() cache.Cache { return h.cache }

func (h *controllerHost) Add(r manager.Runnable) error {
	var ok bool
	if h.built, ok = r.(startableController); !ok {
		return fmt.Errorf("this version of controller-runtime is not supported: a %T cannot be warmed up", r)
	}
	return nil
}

// controllerCache is the cache of one controller's For, Owns and Watches.
type controllerCache struct {
	*router
	gate *gate
	// reconciled and watchedWhole are the very objects that For and Watches were built with.
	reconciled   client.Object
	watchedWhole []client.Object

	mu sync.Mutex
	// waiting says, by kind, why an informer is not there yet.
	waiting map[string]error
}

func (c *controllerCache) GetInformer(
	ctx context.Context, obj client.Object, opts ...cache.InformerGetOption,
) (cache.Informer, error) {
	key, err := c.keyOf(obj)
	if err != nil {
		c.setWaiting(fmt.Sprintf("%T", obj), err)
		return nil, err
	}
	if slices.Contains(c.watchedWhole, obj) {
		ctx = watchscope.Everything(ctx)
	}
	kind := key.GroupKind().String()
	c.setWaiting(kind, fmt.Errorf("the cache of %s has not synced: check that this shard may list and watch it", kind))
	informer, err := c.router.GetInformer(ctx, obj, opts...)
	c.setWaiting(kind, err)
	if err == nil && !watchscope.IsEverything(ctx) {
		informer = gatedInformer{Informer: informer, gate: c.gate, reconciled: obj == c.reconciled}
	}
	return informer, err
}

func (c *controllerCache) setWaiting(kind string, reason error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waiting[kind] = reason; reason == nil {
		delete(c.waiting, kind)
	}
}

func (c *controllerCache) problem() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.waiting) == 0 {
		return nil
	}
	return c.waiting[slices.Min(slices.Collect(maps.Keys(c.waiting)))]
}

// gatedInformer is an informer of this shard's objects. source.Kind calls only this one of its methods.
type gatedInformer struct {
	cache.Informer
	gate *gate
	// reconciled: it is the informer of For.
	reconciled bool
}

func (i gatedInformer) AddEventHandlerWithOptions(
	h toolscache.ResourceEventHandler, opts toolscache.HandlerOptions,
) (toolscache.ResourceEventHandlerRegistration, error) {
	if i.reconciled {
		h = gateEvents{gate: i.gate, next: h}
	}
	return i.Informer.AddEventHandlerWithOptions(replayedEvents{ResourceEventHandler: h, replay: &i.gate.replay}, opts)
}

// seeingEverything is a raw source that, if it draws on a shard's cache, is given every object.
type seeingEverything struct {
	source source.Source
}

func (s seeingEverything) Start(ctx context.Context, queue rateLimitingQueue) error {
	return s.source.Start(watchscope.Everything(ctx), queue)
}

func (s seeingEverything) WaitForSync(ctx context.Context) error {
	if syncing, ok := s.source.(source.SyncingSource); ok {
		return syncing.WaitForSync(ctx)
	}
	return nil
}

func (s seeingEverything) String() string {
	if named, ok := s.source.(fmt.Stringer); ok {
		return named.String()
	}
	return fmt.Sprintf("%T", s.source)
}

// builtController treats the sources that are added later as WatchesRawSource does.
type builtController struct {
	controller.Controller
}

func (c builtController) Watch(src source.Source) error {
	return c.Controller.Watch(seeingEverything{src})
}
