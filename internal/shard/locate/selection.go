package locate

import (
	"context"
	"errors"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/ring/placement"
	"github.com/ringshard/ringshard/internal/shard/informers"
	"github.com/ringshard/ringshard/internal/shard/layout"
	"github.com/ringshard/ringshard/internal/shard/shardcache"
)

// Locator goes by the ring and by caches. It is a placement.Reader.
type Locator struct {
	Layouts   *layout.Source
	Informers *informers.Set
	// Share is nil in a Whole ring.
	Share *shardcache.Cache
	// Namespaces gets an informer only once a selector needs one. The user's selectors do not apply to it.
	Namespaces cache.Cache
	informer   atomic.Pointer[cache.Informer]
}

func namespaceMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}}
}

// needsNamespaces is false for a selector that tests only names, so that shards need no right for it.
func needsNamespaces(ring *layout.Layout) bool { return placement.NeedsLabels(ring.NamespaceSelector) }

// MustWatchNamespaces reports whether nothing else tells the shard which namespaces are selected.
func (s *Locator) MustWatchNamespaces() bool {
	ring := s.Layouts.Current()
	return ring.Whole && needsNamespaces(ring)
}

// Follow starts to watch namespaces if the layout calls for it, and then calls changed for each that
// enters or leaves the selection. In a Share ring the labels can stand in, so there it does so only if it may.
func (s *Locator) Follow(ctx context.Context, ring *layout.Layout, mayWatch func(context.Context, schema.GroupResource) bool, changed func(namespace string)) error {
	if !needsNamespaces(ring) || s.informer.Load() != nil || !ring.Whole && !mayWatch(ctx, corev1.Resource("namespaces")) {
		return nil
	}
	informer, err := s.Namespaces.GetInformer(ctx, namespaceMetadata(), cache.BlockUntilSynced(false))
	if err != nil {
		return err
	}
	selected := func(obj any) bool {
		return s.Layouts.Current().NamespaceSelector.Matches(labels.Set(obj.(client.Object).GetLabels()))
	}
	tellIf := func(differs bool, obj any) {
		if differs {
			changed(obj.(client.Object).GetName())
		}
	}
	s.informer.Store(&informer)
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerDetailedFuncs{
		// The events of its objects may have come first.
		AddFunc:    func(obj any, initial bool) { tellIf(!initial && selected(obj), obj) },
		UpdateFunc: func(old, obj any) { tellIf(selected(old) != selected(obj), obj) },
	})
	return err
}

// Waiting returns why the ring's selectors cannot be applied yet, or nil.
func (s *Locator) Waiting(ring *layout.Layout) error {
	if informer := s.informer.Load(); needsNamespaces(ring) && (informer == nil && ring.Whole || informer != nil && !(*informer).HasSynced()) {
		return errors.New("the cache of Namespace has not synced: in a Whole ring with a namespaceSelector, a shard must be allowed to list and watch namespaces")
	}
	return nil
}

var errNoNamespaces = errors.New("the ring has a namespaceSelector, and this shard may not list and watch namespaces")

// NamespaceLabels implements placement.Reader.
func (s *Locator) NamespaceLabels(ctx context.Context, name string) (map[string]string, error) {
	if !needsNamespaces(s.Layouts.Current()) {
		return map[string]string{corev1.LabelMetadataName: name}, nil
	}
	if s.informer.Load() == nil {
		return nil, errNoNamespaces
	}
	namespace := namespaceMetadata()
	err := s.Namespaces.Get(ctx, client.ObjectKey{Name: name}, namespace, client.UnsafeDisableDeepCopy)
	return namespace.Labels, err
}

// Owner implements placement.Reader.
func (s *Locator) Owner(_ context.Context, ref placement.Ref, _ types.UID) (metav1.Object, error) {
	if obj := s.Informers.Peek(ref.Kind.GroupKind, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}); obj != nil {
		return obj, nil
	}
	return nil, apierrors.NewNotFound(ref.Kind.Resource.GroupResource(), ref.Name)
}
