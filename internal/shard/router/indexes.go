package router

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/shard/shardcache"
)

// index is put on a cache just before that cache first answers a List of its type.
type index struct {
	// field is empty for indexers that were added to an informer.
	field string
	add   func(context.Context, cache.Cache) error
	// added has the caches that have the index as its keys. adding is held while one gets it.
	added  sync.Map
	adding sync.Mutex
}

// IndexField implements client.FieldIndexer.
func (r *Router) IndexField(_ context.Context, obj client.Object, field string, extract client.IndexerFunc) error {
	key, err := shardcache.KeyOf(obj, r.Scheme)
	if err == nil && r.ByContext {
		_, err = r.Mapper.RESTMapping(key.GroupKind(), key.Version)
	}
	if err != nil {
		return err
	}
	return r.addIndex(key, &index{field: field, add: func(ctx context.Context, target cache.Cache) error {
		return target.IndexField(ctx, obj, field, extract)
	}})
}

func (r *Router) addIndex(key shardcache.Key, i *index) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ByContext && i.field != "" && slices.ContainsFunc(r.indexes[key], func(other *index) bool { return other.field == i.field }) {
		return fmt.Errorf("indexer conflict: map[field:%s:{}]", i.field) // As client-go words it: programs look for that.
	}
	r.indexes[key] = append(r.indexes[key], i)
	r.uses[key] |= informed
	return nil
}

// forgetIndexes is for a cache whose informers have been removed.
func (r *Router) forgetIndexes(target cache.Cache) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, indexes := range r.indexes {
		for _, i := range indexes {
			i.added.Delete(target)
		}
	}
}

func (r *Router) applyIndexes(ctx context.Context, key shardcache.Key, target cache.Cache) error {
	r.mu.RLock()
	indexes := r.indexes[key]
	r.mu.RUnlock()
	for _, i := range indexes {
		if _, added := i.added.Load(target); added {
			continue
		}
		if err := i.apply(ctx, target); err != nil {
			return err
		}
	}
	return nil
}

func (i *index) apply(ctx context.Context, target cache.Cache) error {
	i.adding.Lock()
	defer i.adding.Unlock()
	// The index may be there already: from another reader, or from the manager's own controllers.
	// client-go gives that error no type.
	if err := i.add(ctx, target); err != nil && !strings.Contains(err.Error(), "indexer conflict") {
		return err
	}
	i.added.Store(target, struct{}{})
	return nil
}
