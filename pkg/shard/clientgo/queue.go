package clientgo

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/internal/shard/keyqueue"
	"github.com/ringshard/ringshard/internal/shard/plan"
	"github.com/ringshard/ringshard/internal/shard/sharded"
)

// QueueOptions describes a work queue with keys of type K.
type QueueOptions[K comparable] struct {
	// Kind is an empty object of the type that the keys name. If it is nil, or no main resource of the ring,
	// the workers of one replica get all keys.
	Kind runtime.Object
	// Object returns the object that a key is for. It may be nil for a cache.ObjectName, a types.NamespacedName,
	// and a string that begins with "namespace/name", or with "name" for a cluster-scoped kind.
	Object func(K) toolscache.ObjectName

	// Name is for the plan, logs and metrics. The default is the lower-case kind.
	Name string
	// Controller is the value whose workers use the queue. The plan keeps it on the leader if it shares memory with another.
	Controller any
	// Left, if set, is called when an object that a worker has had is no longer this shard's. It must end what
	// the workers have started for the object. See shard.LeaveHandler.
	Left func(context.Context, toolscache.ObjectName)
}

// Queue is [QueueWith] for keys of the usual types.
func Queue[K string | toolscache.ObjectName](
	s *Shard, kind runtime.Object, queue workqueue.TypedRateLimitingInterface[K],
) (workqueue.TypedRateLimitingInterface[K], error) {
	return QueueWith(s, queue, QueueOptions[K]{Kind: kind})
}

// QueueWith wraps a work queue, before [Shard.Run]. The workers must use the one that it returns. Handlers may add to either.
//
// It drops the keys of other shards, and brings them up again if their objects come to this one. It holds back
// those of a partition until the informers have all that its last owner wrote. From Get to Done, a key's object cannot move.
func QueueWith[K comparable](s *Shard, queue workqueue.TypedRateLimitingInterface[K], opts QueueOptions[K]) (workqueue.TypedRateLimitingInterface[K], error) {
	var (
		hint plan.Hint
		gvk  schema.GroupVersionKind
		err  error
	)
	if opts.Kind != nil {
		if hint.Example, gvk, err = s.identify(opts.Kind); err != nil {
			return nil, err
		}
	}
	objectOf := opts.Object
	if objectOf == nil {
		if objectOf = usualKeys[K](s, gvk.GroupKind()); objectOf == nil && opts.Kind != nil {
			return nil, fmt.Errorf("a key of type %s does not say which object it is for: set QueueOptions.Object", reflect.TypeFor[K]())
		}
	}
	program := keyqueue.Program{Value: opts.Controller}
	if opts.Left != nil {
		program.Left = func(ctx context.Context, req reconcile.Request) {
			opts.Left(ctx, toolscache.NamespacedNameAsObjectName(req.NamespacedName))
		}
	}
	wrapped, c, err := keyqueue.New(cmp.Or(opts.Name, strings.ToLower(gvk.Kind), "queue"), queue, program)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(s.life, wrapped.Stop)
	hint.Runnable = c
	keyed, err := sharded.Keyed(hint, func(key K) client.ObjectKey { return objectOf(key).AsNamespacedName() }, true)
	if err != nil {
		return nil, err
	}
	return wrapped, s.mgr.Add(keyed)
}

// usualKeys returns nil for keys of any other type.
func usualKeys[K comparable](s *Shard, kind schema.GroupKind) func(K) toolscache.ObjectName {
	for _, f := range []any{
		func(name toolscache.ObjectName) toolscache.ObjectName { return name },
		toolscache.NamespacedNameAsObjectName,
		func(key string) toolscache.ObjectName {
			first, rest, nested := strings.Cut(strings.TrimPrefix(key, "/"), "/")
			if !nested || s.shard.ClusterScoped(kind) {
				return toolscache.ObjectName{Name: first}
			}
			name, _, _ := strings.Cut(rest, "/")
			return toolscache.NewObjectName(first, name)
		},
	} {
		if f, ok := f.(func(K) toolscache.ObjectName); ok {
			return f
		}
	}
	return nil
}
