package shardcache

import (
	"context"
	"errors"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// Key tells apart what a cache keeps separate informers for.
type Key struct {
	schema.GroupVersionKind
	unstructured, metadata bool
}

// KeyOf takes an object or a list.
func KeyOf(obj runtime.Object, scheme *runtime.Scheme) (Key, error) {
	gvk, err := apiutil.GVKForObject(obj, scheme)
	key := Key{GroupVersionKind: gvk}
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

func (c *Cache) informersOf(kind schema.GroupKind) []*informer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byKind[kind]
}

func (i *informer) get(name client.ObjectKey) client.Object {
	item, _, _ := i.GetStore().GetByKey(toolscache.NamespacedNameAsObjectName(name).String())
	obj, _ := item.(client.Object)
	return obj
}

// Peek returns an object if some informer of its kind has it, and starts none. The object is the
// cache's own, and must not be changed.
func (c *Cache) Peek(kind schema.GroupKind, name client.ObjectKey) client.Object {
	for _, i := range c.informersOf(kind) {
		if obj := i.get(name); obj != nil {
			return obj
		}
	}
	return nil
}

// Lookup is Peek for the informers of one key. synced says that there are some, and all have synced.
func (c *Cache) Lookup(key Key, name client.ObjectKey) (_ client.Object, synced bool) {
	var all, ready int
	for _, i := range c.informersOf(key.GroupKind()) {
		if i.key != key {
			continue
		}
		if all++; i.HasSynced() {
			ready++
			if obj := i.get(name); obj != nil {
				return obj, true
			}
		}
	}
	return nil, all > 0 && ready == all
}

// PartitionOf returns the partition in which an informer of the key has the object. It waits while
// that informer takes in a list.
func (c *Cache) PartitionOf(key Key, name client.ObjectKey) (int, bool) {
	for _, i := range c.informersOf(key.GroupKind()) {
		i.mu.Lock()
		p, ok := i.view.partitions[i.get(name)]
		i.mu.Unlock()
		if ok && i.key == key {
			return int(p), true
		}
	}
	return 0, false
}

// Fetch reads one object from the API server as an informer of the key would cache it, were it in a
// held partition: it is nil if it is outside the user's namespaces and selectors. Its partition may
// be negative, for none.
func (c *Cache) Fetch(ctx context.Context, key Key, name client.ObjectKey) (client.Object, int, error) {
	informers := slices.DeleteFunc(slices.Clone(c.informersOf(key.GroupKind())), func(i *informer) bool { return i.key != key })
	if len(informers) == 0 {
		return nil, nowhere, nil
	}
	// Only a list has the informer's selectors. A consistent one can wait 100 ms for the API server's
	// cache, and one from a known version does not. An informer needs no right to get, though.
	var atLeast string
	switch live, err := c.metadata.Resource(informers[0].resource).Namespace(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{}); {
	case err == nil:
		atLeast = live.ResourceVersion
	case apierrors.IsNotFound(err), name.Name == "", len(rest.IsValidPathSegmentName(name.Name)) > 0:
		return nil, nowhere, nil
	case !apierrors.IsForbidden(err):
		return nil, nowhere, err
	}
	only := fields.Set{"metadata.name": name.Name}
	if name.Namespace != "" {
		only["metadata.namespace"] = name.Namespace
	}
	for _, i := range informers {
		l := &listing{resourceVersion: atLeast}
		if err := i.source.read(ctx, narrowing{fields: only.AsSelector().String(), namespace: name.Namespace}, l); err != nil && !errors.Is(err, errOtherNamespace) {
			return nil, nowhere, err
		}
		for _, found := range l.objects {
			if c.hider != nil {
				c.hider.Forget(found.GetUID()) // No drop would ever free it.
			}
			if client.ObjectKeyFromObject(found) == name {
				return found.Object, found.partition, nil
			}
		}
	}
	return nil, nowhere, nil
}
