// Package placement decides which partition of a ring an object belongs in, if any. The webhook, the
// labeller, the shards and the CLI all decide through it, so they cannot disagree.
package placement

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// NamespaceKind is the one cluster-scoped kind that a namespaceSelector tests.
var NamespaceKind = schema.GroupKind{Kind: "Namespace"}

// Kind is one resource of a ring, as the cluster serves it.
type Kind struct {
	schema.GroupKind
	// Resource is the preferred version of the resource.
	Resource   schema.GroupVersionResource
	Namespaced bool
	// Main and Controlled are the roles that the ring gives the resource. It can have both.
	Main, Controlled bool
	// Implied says that it is a main resource only as one of a whole API group.
	Implied bool
	// ObjectSelector tests main objects. It is never nil.
	ObjectSelector labels.Selector
}

// Ring is a ControllerRing with its resources looked up. It is not changed after Resolve.
type Ring struct {
	Name string
	// Label is the key of the ring's partition label.
	Label       string
	Partitions  int
	PartitionBy v1alpha1.PartitionBy
	// Whole says that no object is labelled. A main object then goes by its own name, whatever owns it.
	Whole bool
	// NamespaceSelector is never nil.
	NamespaceSelector labels.Selector
	// Kinds lists each resource once, in the order of the spec.
	Kinds []Kind
	// EmptyGroups are the API groups that the spec takes whole, and that have no resource yet.
	EmptyGroups []string

	// index has the position of each of Kinds.
	index map[schema.GroupKind]int
	// incomplete says that Resolve returned an error, and badSelector that a selector was the cause.
	incomplete, badSelector bool
}

// ErrInvalidSelector marks a label selector in a ring that Kubernetes does not accept.
var ErrInvalidSelector = errors.New("invalid selector")

// Mapper is the part of a meta.RESTMapper that Resolve needs.
type Mapper interface {
	KindsFor(schema.GroupVersionResource) ([]schema.GroupVersionKind, error)
	RESTMapping(kind schema.GroupKind, versions ...string) (*meta.RESTMapping, error)
}

// Resolve looks up the ring's resources. It always returns a usable Ring, without the resources that
// the error names. meta.IsNoMatchError tells an unknown resource from a failed look-up. An invalid
// selector selects nothing. candidates are the resources that a wildcard of their group stands for.
func Resolve(ring *v1alpha1.ControllerRing, mapper Mapper, candidates ...v1alpha1.GroupResource) (*Ring, error) {
	r := &Ring{
		Name:        ring.Name,
		Label:       v1alpha1.PartitionLabel(ring.Name),
		Partitions:  int(ring.Spec.Partitions),
		PartitionBy: ring.Spec.PartitionBy,
		Whole:       protocol.CacheOf(ring, nil) == v1alpha1.CacheWhole,
		index:       map[schema.GroupKind]int{},
	}
	var errs []error
	selector := func(field string, s *metav1.LabelSelector) labels.Selector {
		if s == nil {
			return labels.Everything()
		}
		parsed, err := metav1.LabelSelectorAsSelector(s)
		if err == nil && slices.Contains(SelectorKeys(parsed), r.Label) {
			err = fmt.Errorf("it tests the ring's own label %s", r.Label)
		}
		if err != nil {
			r.badSelector = true
			errs = append(errs, fmt.Errorf("%s: %w: %w", field, ErrInvalidSelector, err))
			return labels.Nothing()
		}
		return parsed
	}
	r.NamespaceSelector = selector("spec.namespaceSelector", ring.Spec.NamespaceSelector)

	for i, main := range ring.Spec.Resources {
		field := fmt.Sprintf("spec.resources[%d]", i)
		objectSelector := selector(field+".objectSelector", main.ObjectSelector)
		resources, implied := []v1alpha1.GroupResource{main.GroupResource}, main.Resource == v1alpha1.AllResources
		if implied {
			resources = slices.DeleteFunc(slices.Clone(candidates), func(c v1alpha1.GroupResource) bool { return c.Group != main.Group })
		}
		if len(resources) == 0 {
			r.EmptyGroups = append(r.EmptyGroups, main.Group)
		}
		for _, resource := range resources {
			if kind, err := r.add(mapper, resource); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", field, err))
			} else if !implied || !kind.Main {
				kind.Main, kind.Implied, kind.ObjectSelector = true, implied, objectSelector
			}
		}
		for j, controlled := range main.ControlledResources {
			if kind, err := r.add(mapper, controlled); err != nil {
				errs = append(errs, fmt.Errorf("%s.controlledResources[%d]: %w", field, j, err))
			} else {
				kind.Controlled = true
			}
		}
	}
	r.incomplete = len(errs) > 0
	return r, errors.Join(errs...)
}

// SelectorKeys returns the label keys that a selector tests, in order.
func SelectorKeys(selector labels.Selector) []string {
	requirements, _ := selector.Requirements()
	var keys []string
	for _, requirement := range requirements {
		keys = append(keys, requirement.Key())
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// NeedsLabels is false for a selector on namespaces that tests only their names.
func NeedsLabels(selector labels.Selector) bool {
	return slices.ContainsFunc(SelectorKeys(selector), func(key string) bool { return key != corev1.LabelMetadataName })
}

// add returns the ring's entry for the resource. The pointer is good until the next call.
func (r *Ring) add(mapper Mapper, resource v1alpha1.GroupResource) (*Kind, error) {
	wanted := schema.GroupVersionResource{Group: resource.Group, Resource: resource.Resource}
	// A RESTMapper reads an empty group as "any group".
	candidates, err := mapper.KindsFor(wanted)
	exact := slices.IndexFunc(candidates, func(k schema.GroupVersionKind) bool { return k.Group == wanted.Group })
	if err == nil && exact < 0 {
		err = &meta.NoResourceMatchError{PartialResource: wanted}
	}
	if err != nil {
		return nil, fmt.Errorf("looking up resource %q: %w", wanted.GroupResource(), err)
	}
	gvk := candidates[exact]
	if known := r.Kind(gvk.GroupKind()); known != nil {
		return known, nil
	}
	mapping, err := mapper.RESTMapping(gvk.GroupKind(), gvk.Version)
	if err != nil {
		return nil, fmt.Errorf("looking up resource %q: %w", wanted.GroupResource(), err)
	}
	r.index[gvk.GroupKind()] = len(r.Kinds)
	r.Kinds = append(r.Kinds, Kind{
		GroupKind:      gvk.GroupKind(),
		Resource:       mapping.Resource,
		Namespaced:     mapping.Scope.Name() == meta.RESTScopeNameNamespace,
		ObjectSelector: labels.Everything(),
	})
	return &r.Kinds[len(r.Kinds)-1], nil
}

// Kind returns the ring's entry for the kind, or nil if it is not one of the ring's resources.
func (r *Ring) Kind(kind schema.GroupKind) *Kind {
	if i, ok := r.index[kind]; ok {
		return &r.Kinds[i]
	}
	return nil
}

// InMode returns the ring as it is in the given mode. The spec's mode is not always the table's.
func (r *Ring) InMode(whole bool) *Ring {
	changed := *r
	changed.Whole = whole
	return &changed
}

// OwnKey returns the key that an object has when it follows no owner. The namespace is ignored for
// a cluster-scoped kind.
func (r *Ring) OwnKey(kind *Kind, namespace, name string) partition.Key {
	switch {
	case !kind.Namespaced:
		return partition.KeyOf(kind.GroupKind, "", name)
	case r.PartitionBy == v1alpha1.PartitionByNamespace:
		return partition.NamespaceKey(namespace)
	default:
		return partition.KeyOf(kind.GroupKind, namespace, name)
	}
}

// FollowsOwner reports whether an object's name alone is not enough to tell its partition.
func (r *Ring) FollowsOwner(kind *Kind) bool {
	return kind.Controlled && (!r.Whole || !kind.Main) && (!kind.Namespaced || r.PartitionBy != v1alpha1.PartitionByNamespace)
}

// HasControlled reports whether a main object of the ring can have children in it.
func (r *Ring) HasControlled() bool {
	return slices.ContainsFunc(r.Kinds, func(k Kind) bool { return k.Controlled })
}
