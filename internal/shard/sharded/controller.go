package sharded

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	ctrlcontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/ringshard/ringshard/internal/ring/placement"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shard/gate"
	"github.com/ringshard/ringshard/internal/shard/informers"
	"github.com/ringshard/ringshard/internal/shard/insides"
	"github.com/ringshard/ringshard/internal/shard/locality"
	"github.com/ringshard/ringshard/internal/shard/locate"
	"github.com/ringshard/ringshard/internal/shard/plan"
)

// controller is one of controller-runtime's, which the shard runs if it turns out to be sharded.
type controller struct {
	insides.Startable
	shard *Shard
	// place is where the program has added it.
	name, place string
	// part is its place in the plan, and id names it in reports. With foreign, the program's own handlers and workers use its queue.
	part    *plan.Part
	id      protocol.Part
	foreign bool
	// late says that it, or its first source, was added after the start.
	late    bool
	watches func() (sources int, _ []insides.Watch, _ error)
	// warmUp puts the gate around its queue, and starts its sources.
	warmUp  func(context.Context) error
	workers int

	// These are set when it is sorted. example is nil if its requests are not known to be for one kind.
	example  client.Object
	kind     schema.GroupKind
	resource schema.GroupResource
	watched  []client.Object
	// listed says that the ring had its resource then.
	listed bool

	// These are guarded by the shard's lock.
	resolved, synced bool
	// gate and views are set once, when its queue is made.
	gate interface {
		Measure() (_ gate.Load, longestWait time.Duration)
		Outcomes() gate.Outcomes
		Reselect(namespace string)
	}
	views    []*watchCache
	unlisted *time.Timer

	mu sync.Mutex
	// waiting says, by type, why an informer is not there yet.
	waiting map[schema.GroupKind]error
}

// LocalHandler marks the handler of a watch that needs only this shard's objects.
type LocalHandler struct{ handler.EventHandler }

func newController[R comparable](opened *insides.Controller[R], key func(R) client.ObjectKey, foreign bool) *controller {
	c := &controller{
		Startable: opened.Startable, name: opened.Name, workers: opened.Workers, foreign: foreign,
		id: partOf(opened.Name, reflect.TypeOf(*opened.Do)), watches: opened.Watches, waiting: map[schema.GroupKind]error{},
	}
	c.warmUp = func(ctx context.Context) error { return warmUp(ctx, c, opened, key) }
	return c
}

// ownWatch returns the index of the watch through which the gate hears of the controller's objects: that of For
// or, with typed requests, the first of the kind. A controller that has none is given one.
func ownWatch[R comparable](c *controller, opened *insides.Controller[R]) (int, []insides.Watch, error) {
	s := c.shard
	_, watches, err := opened.Watches()
	plain := reflect.TypeFor[R]() == reflect.TypeFor[reconcile.Request]()
	own := slices.IndexFunc(watches, func(w insides.Watch) bool {
		gvk, _ := apiutil.GVKForObject(w.Type, s.mgr.GetScheme())
		return gvk.GroupKind() == c.kind && s.ownsCache(w) && (!plain || w.EnqueuesItsObject())
	})
	if err != nil || own >= 0 {
		return own, watches, err
	}
	var gained handler.TypedFuncs[client.Object, R]
	if plain && s.share != nil {
		// Its handlers may list only this shard's objects, and so have made no request for those that it gains.
		gained.CreateFunc = func(_ context.Context, e event.CreateEvent, q workqueue.TypedRateLimitingInterface[R]) {
			if e.IsInInitialList {
				q.Add(any(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(e.Object)}).(R))
			}
		}
	}
	if err := c.Startable.(ctrlcontroller.TypedController[R]).Watch(source.TypedKind(s.mgr.GetCache(), c.example, gained)); err != nil {
		return 0, nil, err
	}
	_, watches, err = opened.Watches()
	return len(watches) - 1, watches, err
}

func warmUp[R comparable](ctx context.Context, c *controller, opened *insides.Controller[R], keyOf func(R) client.ObjectKey) error {
	s := c.shard
	own, watches, err := ownWatch(c, opened)
	if err != nil {
		return err
	}
	key, err := informers.KeyOf(watches[own].Type, s.mgr.GetScheme())
	if err != nil {
		return err
	}
	g := gate.New(gate.Options[R]{
		Ring: s.identity.Ring, Name: c.name, Holdings: s.holdings, Objects: locate.Objects{Locator: s.locator, Key: key},
		Reconciler: *opened.Do, Key: keyOf, Writable: s.member.Writable, Foreign: c.foreign, Context: c.context,
	})
	var views []*watchCache
	for i, w := range watches {
		role := gate.Other
		if i == own {
			if role = gate.Own; w.EnqueuesItsObject() {
				role = gate.For
			}
		}
		gated, view := g.Source(role), c.watchThrough(w)
		opened.Wrap(w.Index, func(kind source.TypedSyncingSource[R]) source.TypedSource[R] { return gatedSource[R]{kind, gated} })
		view.wrap, view.waited, views = gated.Handler, gated.Waited, append(views, view)
		if _, local := w.Handler.Interface().(LocalHandler); view.shared {
			view.local, view.owned = local || i == own, w.EnqueuesController(key.GroupVersionKind)
		}
	}
	newQueue := *opened.NewQueue
	*opened.Do, *opened.EnableWarmup = g, new(true)
	*opened.NewQueue = func(name string, limiter workqueue.TypedRateLimiter[R]) workqueue.TypedRateLimitingInterface[R] {
		queue := g.Queue(newQueue(name, limiter))
		s.mu.Lock()
		defer s.mu.Unlock()
		c.gate, c.views = g, views
		return queue
	}
	opened.WrapChannels(func(src source.TypedSource[R]) source.TypedSource[R] { return gatedChannel[R]{src, g.Channel()} })
	defer g.Started()
	if err := c.Warmup(ctx); err != nil || ctx.Err() != nil || len(s.informers.Of(key)) > 0 {
		return err
	}
	return fmt.Errorf("the manager's NewCache cannot be honoured: its informer of %s is neither made by cache.New nor by the NewInformer of its options", c.kind)
}

func (c *controller) run(ctx context.Context) error {
	s := c.shard
	// Nothing signals when the reason that Ready gives has changed.
	warming, stopWaking := context.WithCancel(ctx)
	defer stopWaking()
	go wait.UntilWithContext(warming, func(context.Context) { s.member.Wake() }, time.Second)

	if err := wait.PollUntilContextCancel(ctx, 250*time.Millisecond, true, c.inLayout); err != nil {
		return err
	}
	ctx = locality.With(ctx, locality.Local{Kind: c.kind})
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

// inLayout reports whether the layout has the controller's kind, whose CRD may be newer than that.
func (c *controller) inLayout(context.Context) (bool, error) {
	s := c.shard
	s.mu.Lock()
	defer s.mu.Unlock()
	c.resolved = s.inUse != nil && s.inUse.Main(c.kind) != nil
	if !c.resolved && s.inUse != nil && s.inUse.Lists(c.resource) {
		s.layouts.Refresh()
	}
	return c.resolved, nil
}

// context prepares the context of a reconcile.
func (c *controller) context(ctx context.Context, key client.ObjectKey) context.Context {
	if _, err := logr.FromContext(ctx); err != nil { // That of ObjectLeft does not come from the controller.
		ctx = logr.NewContext(ctx, c.GetLogger())
	}
	if c.kind == placement.NamespaceKind {
		key.Namespace = key.Name
	}
	return locality.With(ctx, locality.Local{Namespace: key.Namespace})
}

func (c *controller) setWaiting(kind schema.GroupKind, reason error) {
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
	return c.waiting[slices.MinFunc(slices.Collect(maps.Keys(c.waiting)), func(a, b schema.GroupKind) int { return strings.Compare(a.String(), b.String()) })]
}
