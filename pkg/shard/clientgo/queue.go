package clientgo

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/shard/keyqueue"
	"github.com/ringshard/ringshard/pkg/shard"
)

// Queue wraps a work queue whose keys name objects of kind, a main resource of the ring. A string key
// is "namespace/name" or "name". Use only the queue that it returns.
//
// That drops the keys of other shards, and holds back those of a partition until the informers have
// all that its last owner wrote. From Get to Done, a key's object cannot move.
func Queue[K string | toolscache.ObjectName](
	s *Shard, kind runtime.Object, queue workqueue.TypedRateLimitingInterface[K],
) (workqueue.TypedRateLimitingInterface[K], error) {
	example, gvk, err := s.identify(kind)
	if err != nil {
		return nil, err
	}
	wrapped, c, err := keyqueue.New(strings.ToLower(gvk.Kind), queue)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(s.life, wrapped.Stop)
	return wrapped, shard.For(s.mgr, example, objectOf[K]).Add(c)
}

func objectOf[K string | toolscache.ObjectName](key K) client.ObjectKey {
	text, isText := any(key).(string)
	if !isText {
		return any(key).(toolscache.ObjectName).AsNamespacedName()
	}
	// A key of another form names no object, and so is one shard's like a deleted object's.
	if name, err := toolscache.ParseObjectName(text); err == nil {
		return name.AsNamespacedName()
	}
	return client.ObjectKey{Name: text}
}
