// Package router is the cache that a shard hands out. It sends the ring's types to the shard's own
// cache, and all else to the complete one, which is controller-runtime's.
package router

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/shard/layout"
	"github.com/ringshard/ringshard/internal/shard/shardcache"
	"github.com/ringshard/ringshard/internal/shard/watchscope"
)

// Options are the parts of a Router.
type Options struct {
	Scheme   *runtime.Scheme
	Mapper   meta.RESTMapper
	Complete cache.Cache
	Share    *shardcache.Cache
	Whole    *shardcache.Whole
	Layouts  *layout.Source
	// Held returns the partitions whose requests are kept.
	Held func() partition.Set
	// ByContext is for a Router that is the manager's only cache: it is sharded only for the context of
	// a sharded controller. It then also starts the complete cache.
	ByContext bool
	// FailOnMissingInformer is the cache option, which only the Router can follow.
	FailOnMissingInformer bool
	// Listed is called after a List from the Whole cache.
	Listed func(context.Context, schema.GroupKind, client.ObjectList)
	Log    logr.Logger
}

// Router is a cache.Cache. The ring decides what goes where, and it may change, or not exist yet when
// the program sets itself up. So handlers and indexes are kept here, and put on a cache when they are
// known to belong there: doing so on the complete cache starts a watch of every object.
type Router struct {
	Options
	started atomic.Bool
	// ringDue is how long a read that is not sharded waits for the ring. It is set before started.
	ringDue time.Time
	// life ends when the shard's caches have stopped.
	life context.Context
	stop context.CancelFunc

	mu            sync.RWMutex
	reconciled    map[schema.GroupKind]bool
	subscriptions map[*subscription]struct{}
	indexes       map[shardcache.Key][]*index
	uses          map[shardcache.Key]use
	// inWhole is the mode that the handlers are on. Only Follow uses it.
	inWhole bool
}

// use is a set of things that the program has done with a type.
type use uint8

const (
	// informed: it has asked for an informer or an index.
	informed use = 1 << iota
	// watchedComplete: something that is not sharded has asked for its informer.
	watchedComplete
	// readComplete: it has been read from the complete cache although it is the ring's.
	readComplete
)

// New returns a Router that is started by Run.
func New(opts Options) *Router {
	r := &Router{
		Options: opts, reconciled: map[schema.GroupKind]bool{}, subscriptions: map[*subscription]struct{}{},
		indexes: map[shardcache.Key][]*index{}, uses: map[shardcache.Key]use{},
	}
	r.life, r.stop = context.WithCancel(context.Background())
	return r
}

func (r *Router) used(key shardcache.Key, how use) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.uses[key]&how != 0
}

// note reports whether the use is new.
func (r *Router) note(key shardcache.Key, how use) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.uses[key]
	r.uses[key] |= how
	return before&how != how
}

// own returns the shard's cache of the ring's types.
func (r *Router) own(ring *layout.Layout) cache.Cache {
	if ring.Whole {
		return r.Whole
	}
	return r.Share
}

func (r *Router) sharded(ctx context.Context) bool { return !r.ByContext || watchscope.IsSharded(ctx) }

// GetInformer implements cache.Informers.
func (r *Router) GetInformer(ctx context.Context, obj client.Object, opts ...cache.InformerGetOption) (cache.Informer, error) {
	if r.sharded(ctx) {
		return r.Informer(ctx, obj, Watch{Everything: watchscope.IsEverything(ctx)}, opts...)
	}
	key, err := shardcache.KeyOf(obj, r.Scheme)
	if err != nil {
		return nil, err
	}
	if ring := r.Layouts.Current(); ring != nil && ring.Whole && ring.Sharded(key.GroupKind()) {
		return r.Informer(ctx, obj, Watch{Everything: true}, opts...)
	}
	r.note(key, informed|watchedComplete)
	if err := r.applyIndexes(ctx, key, r.Complete); err != nil {
		return nil, err
	}
	return r.Complete.GetInformer(ctx, obj, opts...)
}

// GetInformerForKind implements cache.Informers.
func (r *Router) GetInformerForKind(
	ctx context.Context, gvk schema.GroupVersionKind, opts ...cache.InformerGetOption,
) (cache.Informer, error) {
	example, err := r.Scheme.New(gvk)
	if err != nil {
		return nil, err
	}
	obj, ok := example.(client.Object)
	if !ok {
		return nil, errors.New(gvk.String() + " cannot be watched: it has no object metadata")
	}
	return r.GetInformer(ctx, obj, opts...)
}

// RemoveInformer implements cache.Informers.
func (r *Router) RemoveInformer(ctx context.Context, obj client.Object) error {
	key, err := shardcache.KeyOf(obj, r.Scheme)
	if err != nil {
		return err
	}
	r.mu.Lock()
	delete(r.indexes, key)
	delete(r.uses, key)
	maps.DeleteFunc(r.subscriptions, func(s *subscription, _ struct{}) bool { return s.informer.key == key })
	r.mu.Unlock()
	return errors.Join(r.Share.RemoveInformer(ctx, obj), r.Whole.RemoveInformer(ctx, obj), r.Complete.RemoveInformer(ctx, obj))
}

// Start implements cache.Informers.
func (r *Router) Start(ctx context.Context) error {
	if !r.ByContext {
		return errors.New("a shard's cache is started by its manager")
	}
	return r.Run(ctx)
}

// Run runs the caches.
func (r *Router) Run(ctx context.Context) error {
	r.ringDue = time.Now().Add(2 * time.Second)
	r.started.Store(true)
	defer r.stop()
	running, ctx := errgroup.WithContext(ctx)
	running.Go(func() error { return r.Share.Start(ctx) })
	running.Go(func() error { return r.Whole.Start(ctx) })
	if r.ByContext {
		running.Go(func() error { return r.Complete.Start(ctx) })
	}
	return running.Wait()
}

// WaitForCacheSync implements cache.Informers.
func (r *Router) WaitForCacheSync(ctx context.Context) bool {
	return r.Share.WaitForCacheSync(ctx) && r.Whole.WaitForCacheSync(ctx) && r.Complete.WaitForCacheSync(ctx)
}

// Life ends when Run has returned.
func (r *Router) Life() context.Context { return r.life }

// Reconciles notes that a sharded controller is for the kind.
func (r *Router) Reconciles(kind schema.GroupKind) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reconciled[kind] = true
}
