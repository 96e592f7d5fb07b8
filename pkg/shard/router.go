package shard

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/ringshard/ringshard/internal/shard/shardcache"
	"github.com/ringshard/ringshard/internal/shard/watchscope"
)

// informerKey tells apart what a cache keeps separate informers for.
type informerKey struct {
	schema.GroupVersionKind
	unstructured, metadata bool
}

// router is the cache that a Manager hands out. It sends ring types to the sharded cache and others
// to the manager's. The ring decides which is which, and it may change, or not exist yet when the
// program sets itself up. So handlers and indexes are kept here, and put on a cache when they are
// known to belong there: doing so on the manager's cache starts a watch of every object.
type router struct {
	scheme   *runtime.Scheme
	local    *shardcache.Cache
	complete cache.Cache
	layouts  *layouts
	started  atomic.Bool
	// life ends when the sharded cache has stopped.
	life context.Context
	stop context.CancelFunc

	mu            sync.RWMutex
	reconciled    map[schema.GroupKind]bool
	subscriptions map[*subscription]struct{}
	indexes       map[informerKey][]*index
}

func newRouter(mgr manager.Manager, local *shardcache.Cache, layouts *layouts) *router {
	r := &router{
		scheme: mgr.GetScheme(), local: local, complete: mgr.GetCache(), layouts: layouts,
		reconciled:    map[schema.GroupKind]bool{},
		subscriptions: map[*subscription]struct{}{},
		indexes:       map[informerKey][]*index{},
	}
	r.life, r.stop = context.WithCancel(context.Background())
	return r
}

// keyOf takes an object or a list.
func (r *router) keyOf(obj runtime.Object) (informerKey, error) {
	gvk, err := apiutil.GVKForObject(obj, r.scheme)
	key := informerKey{GroupVersionKind: gvk}
	if meta.IsListType(obj) {
		key.Kind = strings.TrimSuffix(key.Kind, "List")
	}
	switch obj.(type) {
	case runtime.Unstructured:
		key.unstructured = true
	case *metav1.PartialObjectMetadata, *metav1.PartialObjectMetadataList:
		key.metadata = true
	}
	return key, err
}

// route returns the cache to read obj from. A list's indexes are then in place.
func (r *router) route(ctx context.Context, obj runtime.Object) (cache.Cache, error) {
	if !r.started.Load() {
		return nil, &cache.ErrCacheNotStarted{}
	}
	key, err := r.keyOf(obj)
	if err != nil {
		return nil, err
	}
	ring, err := r.layouts.wait(ctx)
	if err != nil {
		return nil, err
	}
	target := r.complete
	if ring.sharded(key.GroupKind()) {
		target = r.local
	}
	if meta.IsListType(obj) {
		err = r.applyIndexes(ctx, key, target)
	}
	return target, err
}

func (r *router) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	target, err := r.route(ctx, obj)
	if err != nil {
		return err
	}
	return target.Get(ctx, key, obj, opts...)
}

func (r *router) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	target, err := r.route(ctx, list)
	if err != nil {
		return err
	}
	return target.List(ctx, list, opts...)
}

func (r *router) GetInformer(ctx context.Context, obj client.Object, opts ...cache.InformerGetOption) (cache.Informer, error) {
	key, err := r.keyOf(obj)
	if err != nil {
		return nil, err
	}
	i := &routedInformer{router: r, key: key, example: obj, everything: watchscope.IsEverything(ctx)}
	if ring := r.layouts.current(); ring != nil {
		for _, target := range i.targets(ring) {
			if _, err := target.GetInformer(ctx, obj, opts...); err != nil {
				return nil, err
			}
		}
	}
	return i, nil
}

func (r *router) GetInformerForKind(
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

func (r *router) RemoveInformer(ctx context.Context, obj client.Object) error {
	key, err := r.keyOf(obj)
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

func (r *router) Start(context.Context) error {
	return errors.New("a shard's cache is started by its manager")
}

func (r *router) WaitForCacheSync(ctx context.Context) bool {
	return r.local.WaitForCacheSync(ctx) && r.complete.WaitForCacheSync(ctx)
}

// reconciles notes that a sharded controller is for the kind.
func (r *router) reconciles(kind schema.GroupKind) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reconciled[kind] = true
}
