package shardcache

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// informer is a toolscache.SharedIndexInformer of the wanted partitions. A stock one cannot be: its
// first list may be stale, and it can neither add objects without moving its watch's resume point
// nor remove them without announcing a deletion.
type informer struct {
	// SharedIndexInformer is never run. It supplies the indexed store.
	toolscache.SharedIndexInformer

	cache       *Cache
	example     client.Object
	resource    schema.GroupVersionResource
	key         Key
	kind        schema.GroupKind
	source      source
	resync      time.Duration
	onError     func(context.Context, error)
	reflector   *toolscache.Reflector
	synced      latch
	done        chan struct{}
	wantChanged chan struct{}
	// orders are a barrier's requests to the feed.
	orders chan order
	// latest is the resource version of the latest event.
	latest atomic.Pointer[string]
	// size and held count the view's objects and partitions, for readers that must not wait for mu.
	size, held atomic.Int64

	// mu guards the fields below. It makes a change to the store and its notifications atomic.
	mu        sync.Mutex
	view      view
	listeners []*listener
	// start runs a listener. It is nil until the informer runs.
	start func(*listener)
}

func newInformer(
	c *Cache, key Key,
	lw toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers,
) *informer {
	kind := key.GroupKind()
	place := func(obj client.Object) (int, bool) { return c.owner.Place(kind, obj) }
	i := &informer{
		SharedIndexInformer: toolscache.NewSharedIndexInformer(lw, example, resync, indexers),
		cache:               c,
		example:             example.(client.Object),
		key:                 key,
		kind:                kind,
		source:              source{lw: toolscache.ToListerWatcherWithContext(lw), label: c.label(), place: place, whole: c.whole, hider: c.hider},
		resync:              resync,
		synced:              newLatch("sharded informer of " + kind.String()),
		wantChanged:         make(chan struct{}, 1),
		orders:              make(chan order),
		done:                make(chan struct{}),
	}
	// Watch error handlers take a reflector, to name the type. This one is never run either.
	i.reflector = toolscache.NewReflector(lw, example, i.GetStore(), 0)
	_ = i.SetWatchErrorHandlerWithContext(toolscache.DefaultWatchErrorHandler)
	i.view = newView(i.GetStore(), func(n notification) {
		for _, l := range i.listeners {
			l.push(n)
		}
	})
	if c.hider != nil {
		i.view.forgotten = func(obj client.Object) { c.hider.Forget(obj.GetUID()) }
	}
	return i
}

func (i *informer) SetTransform(transform toolscache.TransformFunc) error {
	i.source.transform = transform
	return nil
}

func (i *informer) SetWatchErrorHandlerWithContext(handler toolscache.WatchErrorHandlerWithContext) error {
	i.onError = func(ctx context.Context, err error) { handler(ctx, i.reflector, err) }
	i.source.onError = i.onError
	return nil
}

func (i *informer) HasSynced() bool                          { return i.synced.HasSynced() }
func (i *informer) HasSyncedChecker() toolscache.DoneChecker { return i.synced }

func (i *informer) IsStopped() bool {
	select {
	case <-i.done:
		return true
	default:
		return false
	}
}

func (i *informer) Run(stop <-chan struct{}) { i.RunWithContext(wait.ContextForChannel(stop)) }

func (i *informer) RunWithContext(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	i.cache.register(i)
	defer i.cache.unregister(i)

	i.mu.Lock()
	i.start = func(l *listener) { running.Go(func() { l.run(ctx, i.resyncListener) }) }
	for _, l := range i.listeners {
		i.start(l)
	}
	i.mu.Unlock()

	newFeed(i).run(ctx)

	i.mu.Lock()
	defer i.mu.Unlock()
	close(i.done)
}

func (i *informer) AddEventHandler(h toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(h, toolscache.HandlerOptions{})
}

func (i *informer) AddEventHandlerWithResyncPeriod(
	h toolscache.ResourceEventHandler, resync time.Duration,
) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(h, toolscache.HandlerOptions{ResyncPeriod: &resync})
}

func (i *informer) AddEventHandlerWithOptions(
	h toolscache.ResourceEventHandler, opts toolscache.HandlerOptions,
) (toolscache.ResourceEventHandlerRegistration, error) {
	l := &listener{
		latch:   newLatch("handler of " + i.synced.name),
		handler: h,
		resync:  ptr.Deref(opts.ResyncPeriod, i.resync),
		wake:    make(chan struct{}, 1),
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.IsStopped() {
		return nil, fmt.Errorf("the %s has stopped", i.synced.name)
	}
	for _, obj := range i.view.store.List() {
		l.push(sorted(i.view.unlabelled.Has(obj.(client.Object)), func(h toolscache.ResourceEventHandler) { h.OnAdd(obj, true) }))
	}
	if i.HasSynced() {
		l.then(func() { close(l.done) })
	}
	i.listeners = append(i.listeners, l)
	if i.start != nil {
		i.start(l)
	}
	return l, nil
}

func (i *informer) RemoveEventHandler(registration toolscache.ResourceEventHandlerRegistration) error {
	l, ok := registration.(*listener)
	if !ok {
		return errors.New("the registration is not from a sharded informer")
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.listeners = slices.DeleteFunc(i.listeners, func(other *listener) bool { return other == l })
	l.close()
	return nil
}

func (i *informer) resyncListener(l *listener) {
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, obj := range i.view.store.List() {
		l.push(sorted(i.view.unlabelled.Has(obj.(client.Object)), func(h toolscache.ResourceEventHandler) { h.OnUpdate(obj, obj) }))
	}
}

// markSynced ends the wait of the informer's readers, and then of each handler's.
func (i *informer) markSynced() {
	i.mu.Lock()
	defer i.mu.Unlock()
	close(i.synced.done)
	for _, l := range i.listeners {
		l.then(func() { close(l.done) })
	}
}

// afterHandlers calls f once every handler has been given all changes so far.
func (i *informer) afterHandlers(f func()) {
	var waiting atomic.Int64
	done := func() {
		if waiting.Add(-1) == 0 {
			f()
		}
	}
	i.mu.Lock()
	waiting.Store(int64(len(i.listeners)) + 1)
	for _, l := range i.listeners {
		l.then(done)
	}
	i.mu.Unlock()
	done()
}
