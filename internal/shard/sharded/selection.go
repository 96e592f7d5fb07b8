package sharded

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/ring/placement"
	"github.com/ringshard/ringshard/internal/shard/gate"
	"github.com/ringshard/ringshard/internal/shard/layout"
)

// selection applies the ring's selectors in a Whole ring, where no label stands for them. It is a
// placement.Reader that goes by caches alone.
type selection struct {
	shard *Shard
	// namespaces has an informer only once a selector needs one. The user's selectors do not apply to it.
	namespaces cache.Cache
	informer   atomic.Pointer[cache.Informer]
}

func newSelection(s *Shard, config *rest.Config, opts cache.Options) (*selection, error) {
	namespaces, err := cache.New(config, cache.Options{
		HTTPClient: opts.HTTPClient, Scheme: opts.Scheme, Mapper: opts.Mapper, DefaultTransform: cache.TransformStripManagedFields(),
	})
	return &selection{shard: s, namespaces: namespaces}, err
}

func namespaceMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}}
}

// needsNamespaces is false for a selector that tests only names, so that shards need no right for it.
func needsNamespaces(ring *layout.Layout) bool {
	return ring.Whole && slices.ContainsFunc(placement.SelectorKeys(ring.NamespaceSelector), func(key string) bool { return key != corev1.LabelMetadataName })
}

// follow starts to watch namespaces if the layout calls for it.
func (s *selection) follow(ctx context.Context, ring *layout.Layout) error {
	if !needsNamespaces(ring) || s.informer.Load() != nil {
		return nil
	}
	informer, err := s.namespaces.GetInformer(ctx, namespaceMetadata(), cache.BlockUntilSynced(false))
	if err != nil {
		return err
	}
	selected := func(obj any) bool {
		return s.shard.layouts.Current().NamespaceSelector.Matches(labels.Set(obj.(client.Object).GetLabels()))
	}
	replayIf := func(changed bool, obj any) {
		if changed {
			s.shard.router.Whole.ReplayNamespace(ctx, obj.(client.Object).GetName())
		}
	}
	s.informer.Store(&informer)
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerDetailedFuncs{
		// The events of its objects may have come first.
		AddFunc:    func(obj any, initial bool) { replayIf(!initial && selected(obj), obj) },
		UpdateFunc: func(old, obj any) { replayIf(selected(old) != selected(obj), obj) },
	})
	return err
}

func (s *selection) waiting(ring *layout.Layout) error {
	if informer := s.informer.Load(); needsNamespaces(ring) && (informer == nil || !(*informer).HasSynced()) {
		return errors.New("the cache of Namespace has not synced: in a Whole ring with a namespaceSelector, a shard must be allowed to list and watch namespaces")
	}
	return nil
}

// presence takes the cached object, or nil.
func (s *selection) presence(ctx context.Context, ring *layout.Layout, kind *placement.Kind, name client.ObjectKey, obj client.Object) (gate.Presence, error) {
	if obj != nil {
		placed, err := ring.Place(ctx, kind, obj, s)
		if err != nil || placed.Excluded != "" {
			return gate.Elsewhere, client.IgnoreNotFound(err)
		}
		return gate.Here, nil
	}
	if !kind.Namespaced {
		return gate.Gone, nil
	}
	set, err := s.NamespaceLabels(ctx, name.Namespace)
	if err == nil && !ring.NamespaceSelector.Matches(labels.Set(set)) {
		return gate.Elsewhere, nil
	}
	return gate.Gone, client.IgnoreNotFound(err)
}

func (s *selection) NamespaceLabels(ctx context.Context, name string) (map[string]string, error) {
	if !needsNamespaces(s.shard.layouts.Current()) {
		return map[string]string{corev1.LabelMetadataName: name}, nil
	}
	namespace := namespaceMetadata()
	err := s.namespaces.Get(ctx, client.ObjectKey{Name: name}, namespace, client.UnsafeDisableDeepCopy)
	return namespace.Labels, err
}

func (s *selection) Owner(_ context.Context, ref placement.Ref, _ types.UID) (metav1.Object, error) {
	if obj := s.shard.router.Whole.Peek(ref.Kind.GroupKind, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}); obj != nil {
		return obj, nil
	}
	return nil, apierrors.NewNotFound(ref.Kind.Resource.GroupResource(), ref.Name)
}
