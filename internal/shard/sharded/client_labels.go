package sharded

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/internal/ring/placement"
)

func (c *shardClient) Create(ctx context.Context, obj client.Object, opts ...client.CreateOption) error {
	c.label(ctx, obj)
	return c.Client.Create(ctx, obj, opts...)
}

func (c *shardClient) Update(ctx context.Context, obj client.Object, opts ...client.UpdateOption) error {
	c.label(ctx, obj)
	return c.Client.Update(ctx, obj, opts...)
}

func (c *shardClient) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	c.label(ctx, obj)
	return c.Client.Patch(ctx, obj, patch, opts...)
}

func (c *shardClient) Apply(ctx context.Context, config runtime.ApplyConfiguration, opts ...client.ApplyOption) error {
	// Apply configurations share no setter for labels, but all go to and from JSON.
	obj := &unstructured.Unstructured{}
	if convert(config, obj) == nil && c.label(ctx, obj) {
		if err := convert(obj, config); err != nil {
			return err
		}
	}
	return c.Client.Apply(ctx, config, opts...)
}

func convert(from, to any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, to)
}

type namespaceKey struct{}

// inNamespace notes the namespace of the object that is being worked on, which the ring thus selects.
func inNamespace(ctx context.Context, namespace string) context.Context {
	return context.WithValue(ctx, namespaceKey{}, namespace)
}

// label gives a controlled object its partition label, so that it is cached even if the webhook is
// down, and reports whether that changed obj. When in doubt it leaves the object to the sharder.
func (c *shardClient) label(ctx context.Context, obj client.Object) bool {
	ring := c.shard.layouts.Current()
	gvk, err := c.GroupVersionKindFor(obj)
	if ring == nil || err != nil {
		return false
	}
	kind := ring.Kind(gvk.GroupKind())
	if kind == nil || !kind.Controlled {
		return false
	}
	// A shard need not be allowed to read namespaces. It knows the selection only of the one that it
	// is reconciling in.
	unselective := *ring.Ring
	unselective.NamespaceSelector = labels.Everything()
	if !ring.NamespaceSelector.Empty() && (kind.Namespaced || kind.GroupKind == placement.NamespaceKind) {
		if namespace, _ := ctx.Value(namespaceKey{}).(string); namespace == "" || namespace != obj.GetNamespace() {
			return false
		}
	}
	placed, err := unselective.Place(ctx, kind, obj, ownerReader{c})
	if err != nil {
		logf.FromContext(ctx).V(1).Info("Leaving an object for the sharder to label", "reason", err.Error())
	}
	value := strconv.Itoa(placed.Partition)
	if err != nil || placed.Excluded != "" || placed.Flaw != "" || obj.GetLabels()[ring.Label] == value {
		return false
	}
	// A new map: the old one may be shared, say with a Deployment's selector.
	obj.SetLabels(labels.Merge(obj.GetLabels(), labels.Set{ring.Label: value}))
	return true
}

// ownerReader reads owners for a placement, from the sharded cache where it already has them.
type ownerReader struct {
	client *shardClient
}

func (r ownerReader) Owner(ctx context.Context, ref placement.Ref, _ types.UID) (metav1.Object, error) {
	key := client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}
	if obj := r.client.shard.local.Peek(ref.Kind.GroupKind, key); obj != nil {
		return obj, nil
	}
	obj := &metav1.PartialObjectMetadata{}
	obj.SetGroupVersionKind(ref.Kind.WithVersion(ref.Kind.Resource.Version))
	return obj, r.client.Client.Get(ctx, key, obj)
}

func (ownerReader) NamespaceLabels(context.Context, string) (map[string]string, error) {
	return nil, errors.ErrUnsupported
}
