package shardcache

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/shard/informers"
	"github.com/ringshard/ringshard/internal/shard/packed"
)

func (c *Cache) informersOf(key informers.Key) []*informer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.byKind[key.GroupKind()]), func(i *informer) bool { return i.key != key })
}

// Labelled returns the partition on the label of a cached object, which is hidden from it. It waits while the
// informer takes in a list.
func Labelled(from toolscache.SharedIndexInformer, name client.ObjectKey) (p int, labelled bool) {
	i, ok := from.(*informer)
	if !ok {
		return 0, false
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	item, _, _ := i.view.store.GetByKey(toolscache.NamespacedNameAsObjectName(name).String())
	obj, _ := item.(client.Object)
	at, ok := i.view.partitions[obj]
	return int(at), ok && !i.view.unlabelled.Has(obj)
}

// Staying returns the keys of the objects of an informer that a gain does not bring, and so tells no handler of.
func Staying(from toolscache.SharedIndexInformer) []string {
	i, ok := from.(*informer)
	if !ok || !i.Partial() {
		return from.GetStore().ListKeys()
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	keys := make([]string, 0, len(i.view.common))
	for obj := range i.view.common {
		keys = append(keys, toolscache.MetaObjectToName(obj).String())
	}
	return keys
}

// survivors returns the view's survivor. The API server is asked at once, a few objects at a time, so that
// a handler does not wait for one answer after the other.
func (f *feed) survivors(ctx context.Context) func(client.Object) func() client.Object {
	turns := make(chan struct{}, 8)
	return func(old client.Object) func() client.Object {
		if f.widened || old.GetDeletionTimestamp() != nil || len(f.listeners) == 0 {
			return func() client.Object { return nil }
		}
		var now client.Object
		answered := make(chan struct{})
		f.requests.Go(func() {
			defer close(answered)
			turns <- struct{}{}
			defer func() { <-turns }()
			_ = informers.RetryDelays().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
				found, _, err := f.cache.Fetch(ctx, f.key, client.ObjectKeyFromObject(old))
				if found != nil && found.GetUID() == old.GetUID() {
					now = found
				}
				// What cannot be read at all is most likely a type that was removed.
				return err == nil || apierrors.IsNotFound(err) || apierrors.IsForbidden(err), nil
			})
		})
		return func() client.Object { <-answered; return now }
	}
}

// Fetch reads one object from the API server as an informer of the key would cache it, were it in a
// held partition: it is nil if it is outside the user's namespaces and selectors. Its partition may
// be negative, for none.
func (c *Cache) Fetch(ctx context.Context, key informers.Key, name client.ObjectKey) (client.Object, int, error) {
	sources := c.informersOf(key)
	if len(sources) == 0 {
		return nil, nowhere, nil
	}
	// Only a list has the informer's selectors. A consistent one can wait 100 ms for the API server's
	// cache, and one from a known version does not. An informer needs no right to get, though.
	var atLeast string
	switch live, err := c.Metadata.Resource(sources[0].resource).Namespace(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{}); {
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
	for _, i := range sources {
		l := &listing{resourceVersion: atLeast}
		if err := i.source.read(narrowed(ctx, narrowing{fields: only.AsSelector().String(), namespace: name.Namespace}), i.tap.Direct, l); err != nil && !errors.Is(err, errOtherNamespace) {
			return nil, nowhere, err
		}
		for _, found := range l.objects {
			c.Hider.Forget(found.GetUID()) // No drop would ever free it.
			if client.ObjectKeyFromObject(found) == name {
				return packed.Unpack(found.Object), found.partition, nil
			}
		}
	}
	return nil, nowhere, nil
}
