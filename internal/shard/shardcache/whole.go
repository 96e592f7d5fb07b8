package shardcache

import (
	"context"
	"sync"

	toolscache "k8s.io/client-go/tools/cache"

	"github.com/ringshard/ringshard/internal/kube/wakeup"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// Replayer is a handler of a Whole cache that hears of an object only while its partition is held.
type Replayer interface {
	// Replay gives it those of the objects that are in the partitions, as an initial list.
	Replay(objects []any, partitions partition.Set)
}

// Whole caches every object. It loads a partition without listing it: it waits at a barrier until its
// watches have shown all that earlier owners wrote, and then replays the partition from memory.
type Whole struct {
	*Cache
	wake chan struct{}

	// mu guards the fields below. No other lock is taken under it.
	mu           sync.Mutex
	want, loaded Stays
	written      protocol.Written
	accounted    partition.Set
}

// NewWhole returns a cache that has no informer yet.
func NewWhole(o Options) (*Whole, error) {
	c, err := newCache(o, true)
	if err != nil {
		return nil, err
	}
	c.Want(&Stays{0: 1})
	return &Whole{Cache: c, wake: make(chan struct{}, 1)}, nil
}

// Expect takes what the table says of earlier owners. It must come before the Want that it is for.
func (w *Whole) Expect(written protocol.Written, accounted partition.Set) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.written, w.accounted = written, accounted
}

// Want sets the partitions to load. It does not block.
func (w *Whole) Want(want *Stays) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.want = *want
	wakeup.Send(w.wake)
}

// Loaded returns the wanted partitions that have passed the barrier, and been replayed.
func (w *Whole) Loaded() partition.Set {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.want.same(&w.loaded)
}

// Start runs the cache until ctx ends.
func (w *Whole) Start(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	running.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-w.wake:
				w.load(ctx)
			}
		}
	})
	return w.Cache.Start(ctx)
}

func (w *Whole) load(ctx context.Context) {
	w.mu.Lock()
	want, written, accounted := w.want, w.written, w.accounted
	missing := want.Held().Minus(want.same(&w.loaded))
	w.mu.Unlock()
	if missing.Empty() {
		return
	}
	if w.barrier(ctx, written.Versions(), missing.Minus(accounted).Empty()); ctx.Err() != nil {
		return
	}
	for !missing.Empty() && ctx.Err() == nil {
		step := nextStep(missing, w.owner.Step())
		missing = missing.Minus(step)
		w.replay(ctx, step, func(i *informer) []any { return i.GetStore().List() })
		w.mu.Lock()
		for p := range step.All() {
			w.loaded[p] = want[p]
		}
		w.mu.Unlock()
		w.owner.Advanced()
	}
}

// CatchUp returns once the cache has every write up to now, or ctx has ended.
func (w *Whole) CatchUp(ctx context.Context) { w.barrier(ctx, nil, false) }

func (w *Whole) barrier(ctx context.Context, written protocol.Versions, accounted bool) {
	var running sync.WaitGroup
	defer running.Wait()
	c := w.Cache
	c.mu.Lock()
	defer c.mu.Unlock()
	c.round++
	for i, p := range c.informers {
		if p.synced {
			running.Go(func() { i.catchUp(ctx, written[i.resource.GroupResource().String()], accounted) })
		} else {
			wakeup.Send(i.wantChanged)
		}
	}
}

// ReplayNamespace replays the held objects in a namespace that the ring has come to select.
func (w *Whole) ReplayNamespace(ctx context.Context, namespace string) {
	w.mu.Lock()
	held := w.want.Held()
	w.mu.Unlock()
	w.replay(ctx, held, func(i *informer) []any {
		objects, _ := i.GetIndexer().ByIndex(toolscache.NamespaceIndex, namespace) // The cache gives every informer that index.
		return objects
	})
}

// replay returns when the handlers have been given the objects.
func (w *Whole) replay(ctx context.Context, partitions partition.Set, objectsOf func(*informer) []any) {
	done := map[*informer]chan struct{}{}
	for _, i := range w.all() {
		objects := sync.OnceValue(func() []any { return objectsOf(i) })
		i.mu.Lock()
		for _, l := range i.listeners {
			if replayer, ok := l.handler.(Replayer); ok {
				objects := objects()
				l.then(func() { replayer.Replay(objects, partitions) })
			}
		}
		i.mu.Unlock()
		told := make(chan struct{})
		done[i] = told
		i.afterHandlers(func() { close(told) })
	}
	for i, told := range done {
		select {
		case <-told:
		case <-i.done:
		case <-ctx.Done():
		}
	}
}

// Seen raises each resource's version to that of the latest event. The next owner of a partition then
// never sees less than this shard did, even of what was written by a client that Ringshard cannot follow.
func (w *Whole) Seen(versions protocol.Versions) {
	for _, i := range w.all() {
		if latest := i.latest.Load(); latest != nil {
			versions.Raise(i.resource.GroupResource().String(), *latest)
		}
	}
}
