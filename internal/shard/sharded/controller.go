package sharded

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/ringshard/ringshard/internal/ring/placement"
	"github.com/ringshard/ringshard/internal/shard/gate"
	"github.com/ringshard/ringshard/internal/shard/insides"
	"github.com/ringshard/ringshard/internal/shard/shardcache"
	"github.com/ringshard/ringshard/internal/shard/watchscope"
)

// controller is one of controller-runtime's, which the shard runs if it turns out to be sharded.
type controller struct {
	insides.Startable
	shard *Shard
	name  string
	// inferred says that the ring decides whether it is sharded.
	inferred bool
	// late says that it, or its first source, was added after the start.
	late    bool
	watches func() (sources int, _ []insides.Watch, _ error)
	// warmUp puts the gate around its queue, and starts its sources.
	warmUp func(context.Context) error
	// measure is the gate's, once the controller has synced.
	measure func() (_ gate.Load, longestWait time.Duration)
	workers int

	// These are set when it is sorted. example is nil if its requests are not known to be for one kind.
	example  client.Object
	kind     schema.GroupKind
	resource schema.GroupResource
	watched  []client.Object

	// These are guarded by the shard's lock.
	gated, synced bool
	unlisted      *time.Timer

	mu sync.Mutex
	// waiting says, by type, why an informer is not there yet.
	waiting map[string]error
}

// LocalHandler marks the handler of a watch that needs only this shard's objects.
type LocalHandler struct{ handler.EventHandler }

// Add shards a controller. key returns the object, of example's kind, that a request is for. If example
// is nil, the controller is sharded only if its For is of a main resource.
func Add[R comparable](s *Shard, r manager.Runnable, example client.Object, key func(R) client.ObjectKey) error {
	opened, err := insides.ControllerOf[R](r)
	if err != nil {
		return err
	}
	c := &controller{
		Startable: opened.Startable, shard: s, name: opened.Name, workers: opened.Workers, inferred: example == nil, example: example,
		watches: opened.Watches, waiting: map[string]error{},
	}
	c.warmUp = func(ctx context.Context) error { return warmUp(ctx, c, opened, key) }
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.late = s.started; s.launch != nil {
		s.launch(c)
	} else {
		s.added = append(s.added, c)
	}
	return nil
}

// ownWatch returns the index of the watch that makes a request for each of the controller's objects.
// That is how they are replayed, so a controller with plain requests is given one if it has none.
func ownWatch[R comparable](c *controller, opened *insides.Controller[R]) (int, []insides.Watch, error) {
	_, watches, err := opened.Watches()
	plain, isPlain := c.Startable.(interface{ Watch(source.Source) error })
	own := slices.IndexFunc(watches, func(w insides.Watch) bool {
		gvk, _ := apiutil.GVKForObject(w.Type, c.shard.router.Scheme)
		return gvk.GroupKind() == c.kind && *w.Cache == c.shard.Cache() && (!isPlain || w.EnqueuesItsObject())
	})
	switch {
	case err != nil || own >= 0:
		return own, watches, err
	case !isPlain:
		return 0, nil, fmt.Errorf("controller %q has no watch of %s on the manager's cache: a shard needs one to make the requests for the objects that it gains", c.name, c.kind)
	}
	gained := predicate.NewPredicateFuncs(func(client.Object) bool { return false })
	gained.CreateFunc = func(e event.CreateEvent) bool { return e.IsInInitialList }
	if err := plain.Watch(source.Kind(c.shard.Cache(), c.example, &handler.EnqueueRequestForObject{}, gained)); err != nil {
		return 0, nil, err
	}
	return ownWatch(c, opened)
}

func warmUp[R comparable](ctx context.Context, c *controller, opened *insides.Controller[R], keyOf func(R) client.ObjectKey) error {
	s := c.shard
	own, watches, err := ownWatch(c, opened)
	if err != nil {
		return err
	}
	key, err := shardcache.KeyOf(watches[own].Type, s.router.Scheme)
	if err != nil {
		return err
	}
	g := gate.New(gate.Options[R]{
		Ring: s.identity.Ring, Holdings: s.holdings, Objects: objects{s, key}, Reconciler: *opened.Do,
		Key: keyOf, Writable: s.member.Writable, Context: c.context,
	})
	c.measure = g.Measure
	newQueue := *opened.NewQueue
	*opened.Do, *opened.EnableWarmup = g, new(true)
	*opened.NewQueue = func(name string, limiter workqueue.TypedRateLimiter[R]) workqueue.TypedRateLimitingInterface[R] {
		return g.Queue(name, newQueue(name, limiter))
	}
	for i, w := range watches {
		if *w.Cache != s.Cache() {
			continue
		}
		view := &watchCache{Router: s.router, controller: c, wrap: g.Replaying}
		switch _, local := w.Handler.Interface().(LocalHandler); {
		case i == own:
			view.wrap = func(h toolscache.ResourceEventHandler) toolscache.ResourceEventHandler {
				return g.Replaying(g.Tracking(h))
			}
		case local:
		case w.EnqueuesController(key.GroupVersionKind):
			view.watch.Owner = c.kind
		default:
			view.watch.Everything, view.wrap = true, nil
		}
		*w.Cache = view
	}
	if opened.HasChannel() {
		s.log.Info("A sharded controller has a channel as a source. Each shard keeps only its own requests, so what feeds it must run on every replica", "controller", c.name)
	}
	s.router.Reconciles(c.kind)
	defer g.Started()
	return c.Warmup(ctx)
}

func (c *controller) run(ctx context.Context) error {
	s := c.shard
	// Nothing signals when the reason that Ready gives has changed.
	warming, stopWaking := context.WithCancel(ctx)
	defer stopWaking()
	go wait.UntilWithContext(warming, func(context.Context) { s.member.Wake() }, time.Second)

	if err := wait.PollUntilContextCancel(ctx, 250*time.Millisecond, true, c.resolved); err != nil {
		return err
	}
	ctx = watchscope.Sharded(watchscope.Everything(ctx))
	if err := c.warmUp(ctx); err != nil {
		return err
	}
	stopWaking()
	s.mu.Lock()
	c.synced = true
	s.countServedLocked()
	s.mu.Unlock()
	s.member.Wake()
	return c.Start(ctx)
}

// resolved reports whether the layout has the controller's kind, whose CRD may be newer than that.
func (c *controller) resolved(context.Context) (bool, error) {
	s := c.shard
	s.mu.Lock()
	defer s.mu.Unlock()
	c.gated = s.inUse != nil && s.inUse.Main(c.kind) != nil
	if !c.gated && s.inUse != nil && s.inUse.Lists(c.resource) {
		s.layouts.Refresh()
	}
	return c.gated, nil
}

type reconcileKey struct{}

// reconciling is in the context of a reconcile.
type reconciling struct {
	controller string
	// namespace is that of the object, or the object itself. The ring thus selects it.
	namespace string
}

func reconcilingOf(ctx context.Context) reconciling {
	r, _ := ctx.Value(reconcileKey{}).(reconciling)
	return r
}

// context prepares the context of a reconcile.
func (c *controller) context(ctx context.Context, key client.ObjectKey) context.Context {
	if !watchscope.IsSharded(ctx) { // That of ObjectLeft does not come from the controller.
		ctx = watchscope.Sharded(logr.NewContext(ctx, c.GetLogger()))
	}
	if c.shard.election == nil {
		ctx = watchscope.Local(ctx)
	}
	if c.kind == placement.NamespaceKind {
		key.Namespace = key.Name
	}
	return context.WithValue(ctx, reconcileKey{}, reconciling{controller: c.name, namespace: key.Namespace})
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
