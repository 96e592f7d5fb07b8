package router

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	goruntime "runtime"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/shard/shardcache"
)

// CachedOnly is the public option of that name.
type CachedOnly struct{}

// ApplyToGet implements client.GetOption.
func (CachedOnly) ApplyToGet(*client.GetOptions) {}

// AllShards is the public option of that name.
type AllShards struct{}

// ApplyToList implements client.ListOption.
func (AllShards) ApplyToList(*client.ListOptions) {}

// Route returns the cache to read obj from, which is an object or a list. A list's indexes are then in place.
func (r *Router) Route(ctx context.Context, obj runtime.Object, opts ...client.ListOption) (cache.Cache, shardcache.Key, error) {
	key, err := shardcache.KeyOf(obj, r.Scheme)
	switch {
	case err != nil:
		return nil, key, err
	case r.FailOnMissingInformer && !r.used(key, informed):
		return nil, key, &cache.ErrResourceNotCached{GVK: key.GroupVersionKind}
	case !r.started.Load():
		return nil, key, &cache.ErrCacheNotStarted{}
	}
	sharded, list, ring := r.sharded(ctx), meta.IsListType(obj), r.Layouts.Current()
	if sharded {
		if ring, err = r.Layouts.Wait(ctx); err != nil {
			return nil, key, err
		}
	} else if ring == nil {
		// The ring is about to be known, or does not exist. In the second case a webhook must still work.
		soon, cancel := context.WithDeadline(ctx, r.ringDue)
		defer cancel()
		ring, _ = r.Layouts.Wait(soon)
	}
	target := r.Complete
	switch {
	case ring == nil || !ring.Sharded(key.GroupKind()):
	case !sharded && ctx.Done() != nil && r.used(key, watchedComplete):
		// A reader that was woken by one cache must not read from another, which may be behind. Only
		// context.TODO and its like never end, and do not say who reads.
	case ring.Whole || !list || sharded && !slices.Contains(opts, client.ListOption(AllShards{})):
		// For the same reason this takes all that it can answer: the context may be a reconciler's own.
		target = r.own(ring)
	case !r.used(key, readComplete) && r.note(key, readComplete):
		r.Log.Info("This List needs every object, so this shard now caches them all", "kind", key.GroupKind().String(), "caller", Caller())
		err = r.attach(r.life)
	}
	if list && err == nil {
		err = r.applyIndexes(ctx, key, target)
	}
	return target, key, err
}

// Get implements client.Reader. With ByContext, an object that is not among the shard's is read from
// the API server.
func (r *Router) Get(ctx context.Context, name client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	target, key, err := r.Route(ctx, obj)
	if err != nil {
		return err
	}
	missed := target.Get(ctx, name, obj, opts...)
	if !r.ByContext || target != r.Share || !apierrors.IsNotFound(missed) || slices.Contains(opts, client.GetOption(CachedOnly{})) {
		return missed
	}
	if kind := r.Layouts.Current().Kind(key.GroupKind()); kind != nil && !kind.Namespaced {
		name.Namespace = ""
	}
	found, _, err := r.Share.Fetch(ctx, key, name)
	if found == nil {
		return cmp.Or(err, missed)
	}
	into, from := reflect.ValueOf(obj), reflect.ValueOf(found)
	if from.Type() != into.Type() {
		return fmt.Errorf("cache had type %s, but %s was asked for", from.Type(), into.Type())
	}
	into.Elem().Set(from.Elem())
	obj.GetObjectKind().SetGroupVersionKind(key.GroupVersionKind)
	return nil
}

// List implements client.Reader.
func (r *Router) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	target, key, err := r.Route(ctx, list, opts...)
	if err != nil {
		return err
	}
	err = target.List(ctx, list, opts...)
	if err == nil && target == r.Whole && !slices.Contains(opts, client.ListOption(AllShards{})) {
		r.Listed(ctx, key.GroupKind(), list)
	}
	return err
}

// Caller returns the place in the program that a read comes from.
func Caller() string {
	var stack [32]uintptr
	frames := goruntime.CallersFrames(stack[:goruntime.Callers(2, stack[:])])
	for {
		frame, more := frames.Next()
		if !more || !strings.HasPrefix(frame.Function, "github.com/ringshard/ringshard/internal/") &&
			!strings.HasPrefix(frame.Function, "sigs.k8s.io/controller-runtime/") {
			return fmt.Sprintf("%s (%s:%d)", frame.Function, frame.File, frame.Line)
		}
	}
}
