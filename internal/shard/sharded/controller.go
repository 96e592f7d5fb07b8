package sharded

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/internal/ring/placement"
	"github.com/ringshard/ringshard/internal/shard/gate"
	"github.com/ringshard/ringshard/internal/shard/insides"
	"github.com/ringshard/ringshard/internal/shard/shardcache"
	"github.com/ringshard/ringshard/internal/shard/watchscope"
)

// controller is one of controller-runtime's, with a gate around its queue.
type controller struct {
	insides.Startable
	shard  *Shard
	kind   schema.GroupKind
	synced atomic.Bool

	mu sync.Mutex
	// waiting says, by type, why an informer is not there yet.
	waiting map[string]error
}

// LocalHandler marks the handler of a watch that needs only this shard's objects.
type LocalHandler struct{ handler.EventHandler }

// Add shards a controller that has its sources, the first of which is for the kind that it reconciles.
func (s *Shard) Add(built manager.Runnable) error {
	opened, err := insides.ControllerOf[reconcile.Request](built)
	if err != nil {
		return err
	}
	_, watches, err := opened.Watches()
	if err != nil {
		return err
	}
	key, err := shardcache.KeyOf(watches[0].Type, s.mgr.GetScheme())
	if err != nil {
		return err
	}
	c := &controller{Startable: opened.Startable, shard: s, kind: key.GroupKind(), waiting: map[string]error{}}
	g := gate.New(gate.Options[reconcile.Request]{
		Ring: s.identity.Ring, Holdings: s.holdings, Objects: objects{s, key}, Reconciler: *opened.Do,
		Key:      func(req reconcile.Request) client.ObjectKey { return req.NamespacedName },
		Writable: s.member.Writable, Context: c.context,
	})
	newQueue := *opened.NewQueue
	*opened.Do, *opened.EnableWarmup = g, new(true)
	*opened.NewQueue = func(name string, limiter workqueue.TypedRateLimiter[reconcile.Request]) workqueue.TypedRateLimitingInterface[reconcile.Request] {
		return g.Queue(name, newQueue(name, limiter))
	}
	for i, w := range watches {
		if *w.Cache != s.Cache() {
			continue
		}
		view := &watchCache{Cache: s.router, controller: c}
		switch _, local := w.Handler.Interface().(LocalHandler); {
		case i == 0:
			view.local = func(h toolscache.ResourceEventHandler) toolscache.ResourceEventHandler {
				return g.Replaying(g.Tracking(h))
			}
		case local, w.EnqueuesController(key.GroupVersionKind):
			view.local = g.Replaying
		}
		*w.Cache = view
	}
	s.router.Reconciles(c.kind)
	s.add(c)
	return nil
}

func (c *controller) run(ctx context.Context) error {
	s := c.shard
	if _, err := s.layouts.Wait(ctx); err != nil {
		return err
	}
	// Nothing signals when the reason that Ready gives has changed.
	warming, stopWaking := context.WithCancel(ctx)
	go wait.UntilWithContext(warming, func(context.Context) { s.member.Wake() }, time.Second)
	ctx = watchscope.Everything(ctx)
	err := c.Warmup(ctx)
	if stopWaking(); err != nil {
		return err
	}
	c.synced.Store(true)
	s.member.Wake()
	return c.Start(ctx)
}

// context prepares the context of a reconcile.
func (c *controller) context(ctx context.Context, key client.ObjectKey) context.Context {
	if _, err := logr.FromContext(ctx); err != nil {
		ctx = logr.NewContext(ctx, c.GetLogger())
	}
	if c.kind == placement.NamespaceKind {
		key.Namespace = key.Name
	}
	return inNamespace(watchscope.Local(ctx), key.Namespace)
}

func (c *controller) setWaiting(kind string, reason error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waiting[kind] = reason; reason == nil {
		delete(c.waiting, kind)
	}
}

func (c *controller) problem() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.waiting) == 0 {
		return nil
	}
	return c.waiting[slices.Min(slices.Collect(maps.Keys(c.waiting)))]
}

// watchCache is the cache of one source.Kind.
type watchCache struct {
	cache.Cache
	controller *controller
	// local wraps the handler of a watch that needs only this shard's objects. It is nil for others.
	local func(toolscache.ResourceEventHandler) toolscache.ResourceEventHandler
}

func (c *watchCache) GetInformer(ctx context.Context, obj client.Object, opts ...cache.InformerGetOption) (cache.Informer, error) {
	kind := fmt.Sprintf("%T", obj)
	if gvk, err := apiutil.GVKForObject(obj, c.controller.shard.mgr.GetScheme()); err == nil {
		kind = gvk.GroupKind().String()
	}
	if c.local != nil {
		ctx = watchscope.Local(ctx)
	}
	c.controller.setWaiting(kind, fmt.Errorf("the cache of %s has not synced: check that this shard may list and watch it", kind))
	informer, err := c.Cache.GetInformer(ctx, obj, opts...)
	c.controller.setWaiting(kind, err)
	if err == nil && c.local != nil {
		informer = wrappingInformer{informer, c.local}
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
