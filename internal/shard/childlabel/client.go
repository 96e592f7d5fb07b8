// Package childlabel gives the children that a shard of a Share ring writes their partition label, so that only
// that shard caches them even if the webhook is down.
package childlabel

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/placement"
	"github.com/ringshard/ringshard/internal/shard/informers"
	"github.com/ringshard/ringshard/internal/shard/layout"
	"github.com/ringshard/ringshard/internal/shard/locality"
)

type labellingClient struct {
	client.Client
	Options
}

// Options are what the client goes by.
type Options struct {
	Layouts   *layout.Source
	Informers *informers.Set
	// Live returns a reader of the API server.
	Live func() client.Reader
}

// Wrap returns a client that labels.
func Wrap(c client.Client, opts Options) client.Client { return &labellingClient{c, opts} }

// List leaves hidden labels out of the selector. A program can have one only from a workload's spec, and
// the cached objects would not match it.
func (c *labellingClient) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	if selector := (&client.ListOptions{}).ApplyOptions(opts).LabelSelector; selector != nil {
		all, _ := selector.Requirements()
		visible := slices.DeleteFunc(slices.Clone(all), func(r labels.Requirement) bool { return strings.HasPrefix(r.Key(), v1alpha1.PartitionLabel("")) })
		if len(visible) > 0 && len(visible) < len(all) {
			opts = append(slices.Clip(opts), &client.ListOptions{LabelSelector: labels.NewSelector().Add(visible...)})
		}
	}
	return c.Client.List(ctx, list, opts...)
}

func (c *labellingClient) Create(ctx context.Context, obj client.Object, opts ...client.CreateOption) error {
	return c.labelled(ctx, obj, func() error { return c.Client.Create(ctx, obj, opts...) })
}

func (c *labellingClient) Update(ctx context.Context, obj client.Object, opts ...client.UpdateOption) error {
	return c.labelled(ctx, obj, func() error { return c.Client.Update(ctx, obj, opts...) })
}

func (c *labellingClient) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	return c.labelled(ctx, obj, func() error { return c.Client.Patch(ctx, obj, patch, opts...) })
}

func (c *labellingClient) labelled(ctx context.Context, obj client.Object, write func() error) error {
	before := obj.GetLabels()
	if !c.label(ctx, obj) {
		return write()
	}
	err := write()
	// The answer has not replaced the object if the write failed, or was a dry run of a wrapper's.
	if _, visible := obj.GetLabels()[c.Layouts.Current().Label]; visible {
		obj.SetLabels(before)
	}
	return err
}

func (c *labellingClient) Apply(ctx context.Context, config runtime.ApplyConfiguration, opts ...client.ApplyOption) error {
	// Apply configurations share no setter for labels, but all go to and from JSON.
	obj := &unstructured.Unstructured{}
	if convert(config, obj) != nil || !c.label(ctx, obj) {
		return c.Client.Apply(ctx, config, opts...)
	}
	if err := c.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(obj), opts...); err != nil {
		return err
	}
	return convert(obj, config)
}

func convert(from, to any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, to)
}

// label reports whether it has changed obj. When in doubt it leaves the object to the sharder.
func (c *labellingClient) label(ctx context.Context, obj client.Object) bool {
	ring := c.Layouts.Current()
	gvk, err := c.GroupVersionKindFor(obj)
	if err != nil {
		return false
	}
	kind := ring.Kind(gvk.GroupKind())
	if kind == nil || !kind.Controlled || kind.DefaultsLabels() && len(obj.GetLabels()) == 0 {
		return false
	}
	// A shard need not be allowed to read namespaces. It knows the selection only of the one that it
	// is reconciling in.
	unselective := *ring.Ring
	unselective.NamespaceSelector = labels.Everything()
	if !ring.NamespaceSelector.Empty() && (kind.Namespaced || kind.GroupKind == placement.NamespaceKind) {
		if namespace := locality.Of(ctx).Namespace; namespace == "" || namespace != obj.GetNamespace() {
			return false
		}
	}
	placed, err := unselective.Place(ctx, kind, obj, ownerReader{c.Options})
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
type ownerReader struct{ Options }

func (r ownerReader) Owner(ctx context.Context, ref placement.Ref, _ types.UID) (metav1.Object, error) {
	key := client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}
	if obj := r.Informers.Peek(ref.Kind.GroupKind, key); obj != nil {
		return obj, nil
	}
	obj := &metav1.PartialObjectMetadata{}
	obj.SetGroupVersionKind(ref.Kind.WithVersion(ref.Kind.Resource.Version))
	return obj, r.Live().Get(ctx, key, obj)
}

func (ownerReader) NamespaceLabels(context.Context, string) (map[string]string, error) {
	return nil, errors.ErrUnsupported
}
