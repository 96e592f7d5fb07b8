package insides

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/shard/packed"
)

// Factory is the part of a cache that makes informers, for one namespace or for all.
type Factory struct {
	Config *rest.Config
	Scheme *runtime.Scheme
	Mapper meta.RESTMapper
	// NewInformer may be set until the cache is used.
	NewInformer *func(toolscache.ListerWatcher, runtime.Object, time.Duration, toolscache.Indexers) toolscache.SharedIndexInformer
}

// FactoriesOf finds those of the caches that cache.New has made, through any readers that wrap them.
func FactoriesOf(reader client.Reader) (found []Factory, err error) {
	var walk func(v reflect.Value, depth int)
	walk = func(v reflect.Value, depth int) {
		switch {
		case depth == 0 || !v.IsValid():
		case is(v, "pkg/cache/internal", "Informers"):
			found = append(found, Factory{
				Config: *field[*rest.Config](v, "config", &err), Scheme: *field[*runtime.Scheme](v, "scheme", &err), Mapper: *field[meta.RESTMapper](v, "mapper", &err),
				NewInformer: field[func(toolscache.ListerWatcher, runtime.Object, time.Duration, toolscache.Indexers) toolscache.SharedIndexInformer](v, "newInformer", &err),
			})
		case v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface:
			walk(v.Elem(), depth-1)
		case v.Kind() == reflect.Map || v.Kind() == reflect.Slice:
			for _, one := range v.Seq2() {
				walk(one, depth-1)
			}
		case v.Kind() == reflect.Struct:
			for _, f := range v.Fields() {
				t := f.Type()
				if t.Kind() == reflect.Map || t.Kind() == reflect.Slice {
					t = t.Elem()
				}
				if t.Implements(reflect.TypeFor[client.Reader]()) || t.Implements(reflect.TypeFor[cache.Informers]()) || is(f, "pkg/cache/internal", "Informers") {
					walk(f, depth-1)
				}
			}
		}
	}
	walk(reflect.ValueOf(reader), 32)
	return found, err
}

// NamespacesOf returns the namespaces in which a cache watches a kind, with "" for all. It returns none for
// a cache that cache.New did not make.
func NamespacesOf(c cache.Cache, kind schema.GroupVersionKind) []string {
	if p, ok := c.(packed.Cache); ok {
		c = p.Cache
	}
	switch v, unknown := reflect.ValueOf(c), new(error); {
	case is(v, "pkg/cache", "delegatingByGVKCache"):
		if own, ok := (*field[map[schema.GroupVersionKind]cache.Cache](v, "caches", unknown))[kind]; ok {
			return NamespacesOf(own, kind)
		}
		return NamespacesOf(*field[cache.Cache](v, "defaultCache", unknown), kind)
	case is(v, "pkg/cache", "multiNamespaceCache"):
		return slices.Collect(maps.Keys(*field[map[string]cache.Cache](v, "namespaceToCache", unknown)))
	case is(v, "pkg/cache", "informerCache"):
		return []string{cache.AllNamespaces}
	default:
		return nil
	}
}
