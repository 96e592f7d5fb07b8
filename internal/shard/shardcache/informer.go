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

	"github.com/ringshard/ringshard/internal/kube/wakeup"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/shard/informers"
	"github.com/ringshard/ringshard/internal/shard/packed"
)

// informer is a toolscache.SharedIndexInformer of the wanted partitions. A stock one cannot be: its
// first list may be stale, and it can neither add objects without moving its watch's resume point
// nor remove them without announcing a deletion.
type informer struct {
	// SharedIndexInformer is never run. It supplies the indexed store.
	toolscache.SharedIndexInformer

	cache       *Cache
	tap         *informers.Tap
	resource    schema.GroupVersionResource
	key         informers.Key
	kind        schema.GroupKind
	source      source
	resync      time.Duration
	reflector   *toolscache.Reflector
	done        chan struct{}
	wantChanged chan struct{}
	// These three change under the cache's lock. A wide informer wants every object, and has synced only once it has them.
	progress progress
	wide     atomic.Bool
	synced   atomic.Pointer[latch]
	// version is the view's resumeAt, and size and partitions count what it has, for readers that must not wait for mu.
	version          atomic.Pointer[string]
	size, partitions atomic.Int64

	// mu guards the fields below. It makes a change to the store and its notifications atomic.
	mu        sync.Mutex
	view      view
	listeners []*listener
	// start runs a listener. It is nil until the informer runs.
	start func(*listener)
}

func newInformer(c *Cache, made *informers.Informer, example runtime.Object, resync time.Duration) *informer {
	i := &informer{
		SharedIndexInformer: made.SharedIndexInformer,
		cache:               c, tap: made.Tap, resource: made.Resource, key: made.Key, kind: made.Key.GroupKind(), resync: resync,
		wantChanged: make(chan struct{}, 1), done: make(chan struct{}),
	}
	i.source = source{tap: made.Tap, example: example, label: c.Layouts.Current().Label, place: i.place, hider: c.Hider}
	i.synced.Store(newLatch("sharded informer of " + i.kind.String()))
	i.version.Store(new(""))
	// Watch error handlers take a reflector, to name the type. This one is never run either.
	i.reflector = toolscache.NewReflector(made.Tap, example, i.GetStore(), 0)
	_ = i.SetWatchErrorHandlerWithContext(toolscache.DefaultWatchErrorHandler)
	stored := i.SharedIndexInformer.GetStore()
	if s, ok := stored.(*packed.Store); ok { // The view tells objects apart by address, so it holds them packed.
		stored, i.source.pack = s.Raw(), s.Pack
	}
	i.view = newView(stored, func(n notification) {
		for _, l := range i.listeners {
			l.push(n)
		}
	})
	i.view.forgotten = func(obj client.Object) { c.Hider.Forget(obj.GetUID()) }
	return i
}

// place goes by the label. An object that has none, or no valid one, goes by its name or its owner's.
func (i *informer) place(obj client.Object) placed {
	ring := i.cache.Layouts.Current().Of(i.kind)
	p, labelled := partition.ParseLabel(obj.GetLabels()[ring.Label])
	named, known := ring.ByName(i.kind, client.ObjectKeyFromObject(obj))
	switch {
	case !labelled:
		if p, known = ring.Unlabelled(i.kind, obj); !known {
			p = Everywhere
		}
	case !known || named == p:
	case i.Partial():
		// Anyone can edit a label, and such a copy is not covered by the consistent read of its own partition.
		p = nowhere
	default:
		p = named
	}
	return placed{Object: obj, partition: p, unlabelled: !labelled}
}

// Partial reports whether it has not been widened.
func (i *informer) Partial() bool { return !i.wide.Load() }

func (i *informer) widenLocked() {
	if synced := i.synced.Load(); synced.HasSynced() {
		i.synced.Store(newLatch(synced.name))
	}
	i.progress.awaited = false
	i.wide.Store(true)
	wakeup.Send(i.wantChanged)
}

// store knows how far all of it has come, where client-go's would give the version of its last change.
type store struct {
	toolscache.Indexer
	informer *informer
}

func (s store) LastStoreSyncResourceVersion() string { return s.informer.LastSyncResourceVersion() }

func (i *informer) LastSyncResourceVersion() string { return *i.version.Load() }
func (i *informer) GetIndexer() toolscache.Indexer {
	return store{i.SharedIndexInformer.GetIndexer(), i}
}
func (i *informer) GetStore() toolscache.Store { return i.GetIndexer() }

func (i *informer) SetTransform(transform toolscache.TransformFunc) error {
	i.source.transform = transform
	return nil
}

func (i *informer) SetWatchErrorHandlerWithContext(handler toolscache.WatchErrorHandlerWithContext) error {
	i.source.onError = func(ctx context.Context, err error) { handler(ctx, i.reflector, err) }
	return nil
}

func (i *informer) HasSynced() bool                          { return i.synced.Load().HasSynced() }
func (i *informer) HasSyncedChecker() toolscache.DoneChecker { return i.synced.Load() }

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
	i.tap.Begin()
	defer i.cache.unregister(i)

	i.mu.Lock()
	i.start = func(l *listener) { running.Go(func() { l.run(ctx, i.resyncListener) }) }
	for _, l := range i.listeners {
		i.start(l)
	}
	i.mu.Unlock()

	(&feed{informer: i, nextDelay: informers.RetryDelays()}).run(ctx)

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
		latch:   newLatch("handler of " + i.synced.Load().name),
		handler: unpacking{packed.Handler{Next: h}},
		resync:  ptr.Deref(opts.ResyncPeriod, i.resync),
		wake:    make(chan struct{}, 1),
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.IsStopped() {
		return nil, fmt.Errorf("the %s has stopped", i.synced.Load().name)
	}
	for _, obj := range i.view.store.List() {
		l.push(func(h toolscache.ResourceEventHandler) { h.OnAdd(obj, true) })
	}
	if i.HasSynced() {
		l.then(l.release)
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
		l.push(func(h toolscache.ResourceEventHandler) { h.OnUpdate(obj, obj) })
	}
}

// markSynced ends the wait of the informer's readers, and then of each handler's, if it has all that is wanted.
func (i *informer) markSynced(wide bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.cache.markSynced(i, &i.view.have, wide) {
		for _, l := range i.listeners {
			l.then(l.release)
		}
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
