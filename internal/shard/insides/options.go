package insides

import (
	"errors"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Scope has the namespaces and selectors of a cache, and no other options.
type Scope struct {
	Default cache.ByObject
	ByKind  map[schema.GroupVersionKind]cache.ByObject
}

// ScopeOf reads the scope of a cache that cache.New made.
func ScopeOf(c cache.Cache) (scope Scope, err error) {
	scope.ByKind = map[schema.GroupVersionKind]cache.ByObject{}
	if v := reflect.ValueOf(c); is(v, "pkg/cache", "delegatingByGVKCache") {
		for gvk, one := range *field[map[schema.GroupVersionKind]cache.Cache](v, "caches", &err) {
			scope.ByKind[gvk] = scopeOf(one, &err)
		}
		c = *field[cache.Cache](v, "defaultCache", &err)
	}
	scope.Default = scopeOf(c, &err)
	return scope, err
}

func scopeOf(c cache.Cache, err *error) (scope cache.ByObject) {
	switch v := reflect.ValueOf(c); {
	case is(v, "pkg/cache", "multiNamespaceCache"):
		if cluster := *field[cache.Cache](v, "clusterCache", err); cluster != nil {
			scope = scopeOf(cluster, err)
		}
		scope.Namespaces = map[string]cache.Config{}
		for namespace, one := range *field[map[string]cache.Cache](v, "namespaceToCache", err) {
			inner := scopeOf(one, err)
			scope.Namespaces[namespace] = cache.Config{LabelSelector: inner.Label, FieldSelector: inner.Field}
		}
	case is(v, "pkg/cache", "informerCache") && v.Elem().FieldByName("Informers").IsValid():
		selector := v.Elem().FieldByName("Informers").Elem().FieldByName("selector")
		if !selector.IsValid() {
			*err = errVersion
			break
		}
		scope.Label, scope.Field = *field[labels.Selector](selector.Addr(), "Label", err), *field[fields.Selector](selector.Addr(), "Field", err)
	default:
		*err = errors.Join(*err, fmt.Errorf("the cache is a %T, which is not controller-runtime's", c))
	}
	return scope
}

// ReadYourWrites returns the address of EnableReadYourWritesConsistency. controller-runtime 0.24 has no
// such field, and then this is the address of a nil that is no part of opts.
func ReadYourWrites(opts *client.CacheOptions) **bool {
	return field[*bool](reflect.ValueOf(opts), "EnableReadYourWritesConsistency", new(error))
}

// Uncached says which reads of a client go to the API server.
type Uncached struct {
	Kinds              map[schema.GroupVersionKind]bool
	CachesUnstructured bool
}

// UncachedOf reads the cache options of a client that client.New made, through any that wrap it.
func UncachedOf(c client.Client) (uncached Uncached, err error) {
	v := unwrap(reflect.ValueOf(c), 16)
	if !v.IsValid() {
		return Uncached{}, fmt.Errorf("the client is a %T, which does not wrap controller-runtime's", c)
	}
	uncached = Uncached{Kinds: map[schema.GroupVersionKind]bool{}, CachesUnstructured: *field[bool](v, "cacheUnstructured", &err)}
	for gvk := range *field[map[schema.GroupVersionKind]struct{}](v, "uncachedGVKs", &err) {
		uncached.Kinds[gvk] = true
	}
	return uncached, err
}

// unwrap follows the fields that are clients.
func unwrap(v reflect.Value, depth int) reflect.Value {
	switch {
	case depth == 0 || !v.IsValid():
	case is(v, "pkg/client", "client"):
		return v
	case v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface:
		return unwrap(v.Elem(), depth-1)
	case v.Kind() == reflect.Struct:
		for _, f := range v.Fields() {
			if !f.Type().Implements(reflect.TypeFor[client.Reader]()) {
				continue
			}
			if found := unwrap(f, depth-1); found.IsValid() {
				return found
			}
		}
	}
	return reflect.Value{}
}
