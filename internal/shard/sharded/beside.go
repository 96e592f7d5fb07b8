package sharded

import (
	"cmp"
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/ringshard/ringshard/internal/shard/insides"
	"github.com/ringshard/ringshard/internal/shard/membership"
	"github.com/ringshard/ringshard/internal/shard/router"
	"github.com/ringshard/ringshard/internal/shard/shardcache"
)

// Beside adds a shard to a manager that keeps its own cache and client. identity must be complete.
func Beside(mgr manager.Manager, identity membership.Options, opts cache.Options) (*Shard, error) {
	if opts.NewInformer != nil {
		return nil, errors.New("a sharded cache brings its own informers: leave Options.Cache.NewInformer unset")
	}
	s, err := newShard(mgr.GetConfig(), identity, mgr.GetLogger())
	if err != nil {
		return nil, err
	}
	opts.HTTPClient = cmp.Or(opts.HTTPClient, mgr.GetHTTPClient())
	opts.Scheme = cmp.Or(opts.Scheme, mgr.GetScheme())
	opts.Mapper = cmp.Or(opts.Mapper, mgr.GetRESTMapper())
	if err := inheritScope(&opts, mgr.GetCache()); err != nil {
		s.log.Info("The manager's namespaces and selectors cannot be read: repeat them in Options.Cache", "reason", err.Error())
	}
	if err := s.makeCaches(shardcache.Options{Config: mgr.GetConfig(), Cache: opts}, router.Options{Complete: mgr.GetCache()}); err != nil {
		return nil, err
	}
	return s, s.attach(mgr)
}

// inheritScope gives opts the namespaces and selectors of the manager's cache, unless it has some of its own.
func inheritScope(opts *cache.Options, from cache.Cache) error {
	scope, err := insides.ScopeOf(from)
	if err != nil {
		return err
	}
	if len(opts.DefaultNamespaces) == 0 && opts.DefaultLabelSelector == nil && opts.DefaultFieldSelector == nil {
		opts.DefaultNamespaces, opts.DefaultLabelSelector, opts.DefaultFieldSelector = scope.Default.Namespaces, scope.Default.Label, scope.Default.Field
	}
	byObject := map[client.Object]cache.ByObject{}
	for obj, own := range opts.ByObject {
		gvk, _ := apiutil.GVKForObject(obj, opts.Scheme) // The cache reports the error.
		if inherited, ok := scope.ByKind[gvk]; ok && own.Namespaces == nil && own.Label == nil && own.Field == nil {
			own.Namespaces, own.Label, own.Field = inherited.Namespaces, inherited.Label, inherited.Field
		}
		byObject[obj] = own
		delete(scope.ByKind, gvk)
	}
	for gvk, inherited := range scope.ByKind {
		obj := &unstructured.Unstructured{}
		obj.SetGroupVersionKind(gvk)
		byObject[obj] = inherited
	}
	opts.ByObject = byObject
	return nil
}

// besideClient reads the ring's types from the shard's cache, and others through the manager's client.
type besideClient struct {
	// Client reads from the API server, and its writes are fenced.
	client.Client
	shard    *Shard
	uncached insides.Uncached
}

// NewClient returns the client of a shard that was made by Beside.
func (s *Shard) NewClient(opts client.Options) (client.Client, error) {
	opts.HTTPClient = s.Fenced(cmp.Or(opts.HTTPClient, s.mgr.GetHTTPClient()))
	opts.Scheme = cmp.Or(opts.Scheme, s.mgr.GetScheme())
	opts.Mapper = cmp.Or(opts.Mapper, s.mgr.GetRESTMapper())
	live, err := client.New(s.mgr.GetConfig(), opts)
	if err != nil {
		return nil, err
	}
	uncached, err := insides.UncachedOf(s.mgr.GetClient())
	if err != nil {
		s.log.Info("The manager's Client.Cache.DisableFor cannot be read, and does not hold for the ring's types", "reason", err.Error())
	}
	return &labellingClient{Client: &besideClient{Client: live, shard: s, uncached: uncached}, shard: s}, nil
}

func (c *besideClient) live(obj runtime.Object) bool {
	key, err := shardcache.KeyOf(obj, c.Scheme())
	_, loose := obj.(runtime.Unstructured)
	return err == nil && c.uncached.Kinds[key.GroupVersionKind] || loose && !c.uncached.CachesUnstructured
}

func (c *besideClient) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	r, cachedOnly := c.shard.router, slices.Contains(opts, client.GetOption(router.CachedOnly{}))
	if c.live(obj) && !cachedOnly {
		return c.shard.mgr.GetClient().Get(ctx, key, obj, opts...)
	}
	target, _, err := r.Route(ctx, obj)
	if err != nil {
		return err
	}
	if target == r.Complete {
		return c.shard.mgr.GetClient().Get(ctx, key, obj, opts...)
	}
	err = target.Get(ctx, key, obj, opts...)
	if apierrors.IsNotFound(err) && target == r.Share && !cachedOnly {
		return c.Client.Get(ctx, key, obj, opts...)
	}
	return err
}

func (c *besideClient) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	if r := c.shard.router; !c.live(list) {
		target, _, err := r.Route(ctx, list, opts...)
		if err != nil {
			return err
		}
		if target != r.Complete {
			return r.List(ctx, list, opts...)
		}
	}
	return c.shard.mgr.GetClient().List(ctx, list, opts...)
}
