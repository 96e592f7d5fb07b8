package router

import (
	"context"
	"strings"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/shard/shardcache"
)

// index is put on a cache just before that cache first answers a List of its type.
type index struct {
	add func(context.Context, cache.Cache) error
	// added has the caches that have the index as its keys.
	added sync.Map
}

func (r *Router) IndexField(_ context.Context, obj client.Object, field string, extract client.IndexerFunc) error {
	key, err := shardcache.KeyOf(obj, r.scheme)
	if err != nil {
		return err
	}
	r.addIndex(key, func(ctx context.Context, target cache.Cache) error {
		return target.IndexField(ctx, obj, field, extract)
	})
	return nil
}

func (r *Router) addIndex(key shardcache.Key, add func(context.Context, cache.Cache) error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.indexes[key] = append(r.indexes[key], &index{add: add})
}

func (r *Router) applyIndexes(ctx context.Context, key shardcache.Key, target cache.Cache) error {
	r.mu.RLock()
	indexes := r.indexes[key]
	r.mu.RUnlock()
	for _, i := range indexes {
		if _, added := i.added.Load(target); added {
			continue
		}
		// The index may be there already: from another reader, or from the manager's own controllers.
		// client-go gives that error no type.
		if err := i.add(ctx, target); err != nil && !strings.Contains(err.Error(), "indexer conflict") {
			return err
		}
		i.added.Store(target, struct{}{})
	}
	return nil
}
