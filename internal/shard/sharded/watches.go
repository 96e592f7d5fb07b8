package sharded

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/ringshard/ringshard/internal/shard/gate"
	"github.com/ringshard/ringshard/internal/shard/informers"
	"github.com/ringshard/ringshard/internal/shard/insides"
	"github.com/ringshard/ringshard/internal/shard/locality"
)

// watchCache is the cache of one source.Kind.
type watchCache struct {
	cache.Cache
	controller *controller
	key        informers.Key
	// shared says that the cache is that of a Share ring. local says that the watch needs only this shard's
	// objects, and owned that it needs only those whose controller is.
	shared, local, owned bool
	// wrap and waited are the gate's Handler and Waited, unless the controller is a singleton.
	wrap   func(toolscache.ResourceEventHandler) toolscache.ResourceEventHandler
	waited func(latest string) time.Duration
}

// watchThrough puts a watchCache before the cache of a watch.
func (c *controller) watchThrough(w insides.Watch) *watchCache {
	s := c.shard
	view := &watchCache{Cache: *w.Cache, controller: c, shared: s.share != nil && s.ownsCache(w)}
	view.key, _ = informers.KeyOf(w.Type, s.mgr.GetScheme()) // The cache reports the error.
	*w.Cache = view
	return view
}

func (s *Shard) ownsCache(w insides.Watch) bool { return w.On(s.mgr.GetCache()) }

func (c *watchCache) kind() schema.GroupKind { return c.key.GroupKind() }

// widen makes a Share ring's cache hold the type whole, if the watch needs that by the present layout.
func (c *watchCache) widen() {
	s := c.controller.shard
	if c.shared && !c.local && (!c.owned || !s.layouts.Current().Follows(c.kind(), c.controller.kind)) {
		s.share.Widen(c.key, fmt.Sprintf("a watch of controller %s %s", c.controller.name, c.controller.place))
	}
}

func (c *watchCache) GetInformer(ctx context.Context, obj client.Object, opts ...cache.InformerGetOption) (cache.Informer, error) {
	c.widen()
	c.controller.setWaiting(c.kind(), fmt.Errorf("the cache of %s has not synced: check that this shard may list and watch it", c.kind()))
	informer, err := c.Cache.GetInformer(locality.ForWatch(ctx), obj, opts...)
	c.controller.setWaiting(c.kind(), err)
	if err == nil && c.wrap != nil {
		informer = wrappingInformer{informer, c.wrap}
	}
	return informer, err
}

// wrappingInformer has the one method that source.Kind calls.
type wrappingInformer struct {
	cache.Informer
	wrap func(toolscache.ResourceEventHandler) toolscache.ResourceEventHandler
}

func (i wrappingInformer) AddEventHandlerWithOptions(
	h toolscache.ResourceEventHandler, opts toolscache.HandlerOptions,
) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.Informer.AddEventHandlerWithOptions(i.wrap(h), opts)
}

// gatedSource is a source.Kind whose requests the gate can tell from those of others.
type gatedSource[R comparable] struct {
	source.TypedSyncingSource[R]
	gated *gate.Source[R]
}

func (s gatedSource[R]) Start(ctx context.Context, _ workqueue.TypedRateLimitingInterface[R]) error {
	return s.TypedSyncingSource.Start(ctx, s.gated.Queue())
}

func (s gatedSource[R]) String() string { return fmt.Sprint(s.TypedSyncingSource) }
