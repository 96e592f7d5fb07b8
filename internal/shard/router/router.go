// Package router is the cache that a shard hands out.
package router

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/shard/layout"
	"github.com/ringshard/ringshard/internal/shard/shardcache"
	"github.com/ringshard/ringshard/internal/shard/watchscope"
)

// Router sends ring types to the sharded cache and others
// to the manager's. The ring decides which is which, and it may change, or not exist yet when the
// program sets itself up. So handlers and indexes are kept here, and put on a cache when they are
// known to belong there: doing so on the manager's cache starts a watch of every object.
type Router struct {
	scheme   *runtime.Scheme
	local    *shardcache.Cache
	complete cache.Cache
	layouts  *layout.Source
	started  atomic.Bool
	// life ends when the sharded cache has stopped.
	life context.Context
	stop context.CancelFunc

	mu            sync.RWMutex
	reconciled    map[schema.GroupKind]bool
	subscriptions map[*subscription]struct{}
	indexes       map[shardcache.Key][]*index
}

// New returns a Router that is started by Run.
func New(scheme *runtime.Scheme, complete cache.Cache, local *shardcache.Cache, layouts *layout.Source) *Router {
	r := &Router{
		scheme: scheme, local: local, complete: complete, layouts: layouts,
		reconciled:    map[schema.GroupKind]bool{},
		subscriptions: map[*subscription]struct{}{},
		indexes:       map[shardcache.Key][]*index{},
	}
	r.life, r.stop = context.WithCancel(context.Background())
	return r
}

// route returns the cache to read obj from. A list's indexes are then in place.
func (r *Router) route(ctx context.Context, obj runtime.Object) (cache.Cache, error) {
	if !r.started.Load() {
		return nil, &cache.ErrCacheNotStarted{}
	}
	key, err := shardcache.KeyOf(obj, r.scheme)
	if err != nil {
		return nil, err
	}
	ring, err := r.layouts.Wait(ctx)
	if err != nil {
		return nil, err
	}
	target := r.complete
	if ring.Sharded(key.GroupKind()) {
		target = r.local
	}
	if meta.IsListType(obj) {
		err = r.applyIndexes(ctx, key, target)
	}
	return target, err
}

func (r *Router) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	target, err := r.route(ctx, obj)
	if err != nil {
		return err
	}
	return target.Get(ctx, key, obj, opts...)
}

func (r *Router) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	target, err := r.route(ctx, list)
	if err != nil {
		return err
	}
	return target.List(ctx, list, opts...)
}

func (r *Router) GetInformer(ctx context.Context, obj client.Object, opts ...cache.InformerGetOption) (cache.Informer, error) {
	key, err := shardcache.KeyOf(obj, r.scheme)
	if err != nil {
		return nil, err
	}
	i := &routedInformer{router: r, key: key, example: obj, everything: watchscope.IsEverything(ctx)}
	if ring := r.layouts.Current(); ring != nil {
		for _, target := range i.targets(ring) {
			if _, err := target.GetInformer(ctx, obj, opts...); err != nil {
				return nil, err
			}
		}
	}
	return i, nil
}

func (r *Router) GetInformerForKind(
	ctx context.Context, gvk schema.GroupVersionKind, opts ...cache.InformerGetOption,
) (cache.Informer, error) {
	example, err := r.scheme.New(gvk)
	if err != nil {
		return nil, err
	}
	obj, ok := example.(client.Object)
	if !ok {
		return nil, errors.New(gvk.String() + " cannot be watched: it has no object metadata")
	}
	return r.GetInformer(ctx, obj, opts...)
}

func (r *Router) RemoveInformer(ctx context.Context, obj client.Object) error {
	key, err := shardcache.KeyOf(obj, r.scheme)
	if err != nil {
		return err
	}
	r.mu.Lock()
	delete(r.indexes, key)
	for s := range r.subscriptions {
		if s.informer.key == key {
			delete(r.subscriptions, s)
		}
	}
	r.mu.Unlock()
	return errors.Join(r.local.RemoveInformer(ctx, obj), r.complete.RemoveInformer(ctx, obj))
}

func (r *Router) Start(context.Context) error {
	return errors.New("a shard's cache is started by its manager")
}

func (r *Router) WaitForCacheSync(ctx context.Context) bool {
	return r.local.WaitForCacheSync(ctx) && r.complete.WaitForCacheSync(ctx)
}

// Reconciles notes that a sharded controller is for the kind.
func (r *Router) Reconciles(kind schema.GroupKind) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reconciled[kind] = true
}

// Sharded reports whether a read of obj, an object or a list, goes to the sharded cache.
func (r *Router) Sharded(ctx context.Context, obj runtime.Object) (bool, error) {
	target, err := r.route(ctx, obj)
	return target == r.local, err
}

// Run runs the sharded cache.
func (r *Router) Run(ctx context.Context) error {
	r.started.Store(true)
	defer r.stop()
	return r.local.Start(ctx)
}

// Life ends when Run has returned.
func (r *Router) Life() context.Context { return r.life }
