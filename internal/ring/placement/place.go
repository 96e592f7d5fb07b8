package placement

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
)

// MaxDepth is the most controller references that are followed from one object.
const MaxDepth = 8

// Ref names an object of one of the ring's kinds. Namespace is empty for a cluster-scoped kind.
type Ref struct {
	Kind            *Kind
	Namespace, Name string
}

// Reader fetches the metadata that a placement depends on.
type Reader interface {
	// Owner returns the named object, or a NotFound error. Owners go by name, as keys do, so that a
	// restored backup keeps its partitions; uid only tells a cache that its copy is of another object.
	Owner(ctx context.Context, ref Ref, uid types.UID) (metav1.Object, error)
	// NamespaceLabels is called only for a ring with a namespaceSelector.
	NamespaceLabels(ctx context.Context, name string) (map[string]string, error)
}

// Exclusion says why an object is in no partition. It reads as the end of a sentence.
type Exclusion string

// The reasons for being in no partition.
const (
	NamespaceNotSelected Exclusion = "the ring's namespaceSelector does not select its namespace"
	ObjectNotSelected    Exclusion = "the ring's objectSelector does not select it"
	NoMainOwner          Exclusion = "its owners lead to no selected main object of the ring"
	SeveralOwners        Exclusion = "it has several owners and no controller"
	Unnamed              Exclusion = "it has no name yet"
)

// Flaw says what is wrong with an object's chain of owners. It reads as the end of a sentence.
type Flaw string

// The flaws that a chain can have.
const (
	// MissingOwner is usual during a cascading deletion. A label that is there should then stay.
	MissingOwner Flaw = "one of its owners does not exist"
	Cycle        Flaw = "its controller references form a cycle"
	TooDeep      Flaw = "its root owner is more than 8 controller references away"
	// UnknownOwner occurs only in a ring that Resolve returned with an error, or with EmptyGroups.
	UnknownOwner Flaw = "one of its owners may be of a resource that could not be looked up"
)

// Placement is where an object belongs.
type Placement struct {
	// Excluded is empty if the object is in the ring. Only then are Root, Key and Partition set.
	Excluded Exclusion
	// Root is the object whose key is used: the object itself, or its root owner.
	Root      Ref
	Key       partition.Key
	Partition int
	// Flaw is set if the chain of owners could not be followed to its end.
	Flaw Flaw
}

// Place decides where obj, an object of the given kind of this ring, belongs. It reads through reader
// at most MaxDepth+2 times.
func (r *Ring) Place(ctx context.Context, kind *Kind, obj metav1.Object, reader Reader) (Placement, error) {
	if selected, err := r.selectsNamespace(ctx, kind, obj, reader); err != nil || !selected {
		return Placement{Excluded: NamespaceNotSelected}, err
	}
	self := refTo(kind, obj.GetNamespace(), obj.GetName())
	selected := kind.ObjectSelector.Matches(labels.Set(obj.GetLabels()))
	byNamespace := kind.Namespaced && r.PartitionBy == v1alpha1.PartitionByNamespace
	if selected && (byNamespace || r.Whole && kind.Main) {
		return r.at(self, ""), nil
	}

	root, flaw, err := r.rootOwner(ctx, self, obj, reader)
	switch {
	case err != nil:
		return Placement{}, err
	case root != nil && (byNamespace || r.Whole && kind.Main):
		return r.at(self, flaw), nil
	case root != nil:
		return r.at(*root, flaw), nil
	case !kind.Main && OwnerOf(kind, obj) == nil && len(obj.GetOwnerReferences()) > 0:
		return Placement{Excluded: SeveralOwners}, nil
	case !kind.Main:
		return Placement{Excluded: NoMainOwner, Flaw: flaw}, nil
	case !selected:
		return Placement{Excluded: ObjectNotSelected, Flaw: flaw}, nil
	case self.Name == "":
		return Placement{Excluded: Unnamed, Flaw: flaw}, nil
	default:
		return r.at(self, flaw), nil
	}
}

func (r *Ring) at(root Ref, flaw Flaw) Placement {
	key := r.OwnKey(root.Kind, root.Namespace, root.Name)
	return Placement{Root: root, Key: key, Partition: key.Partition(r.Partitions), Flaw: flaw}
}

func refTo(kind *Kind, namespace, name string) Ref {
	if !kind.Namespaced {
		namespace = ""
	}
	return Ref{Kind: kind, Namespace: namespace, Name: name}
}

func (r *Ring) selectsNamespace(ctx context.Context, kind *Kind, obj metav1.Object, reader Reader) (bool, error) {
	switch {
	case r.NamespaceSelector.Empty():
		return true, nil
	case kind.GroupKind == NamespaceKind:
		return r.NamespaceSelector.Matches(labels.Set(obj.GetLabels())), nil
	case !kind.Namespaced:
		return true, nil
	}
	set, err := reader.NamespaceLabels(ctx, obj.GetNamespace())
	if err != nil {
		return false, fmt.Errorf("reading the labels of namespace %q: %w", obj.GetNamespace(), err)
	}
	return r.NamespaceSelector.Matches(labels.Set(set)), nil
}

// rootOwner returns the farthest main object that obj's controller references lead to, if any.
func (r *Ring) rootOwner(ctx context.Context, self Ref, obj metav1.Object, reader Reader) (*Ref, Flaw, error) {
	var root *Ref
	// A label on a main object gets it reconciled. It may follow only a selected owner, or two rings that
	// split a resource by objectSelector would both claim it. A child gets no label for an owner that is
	// not selected, whose controller may take it off again. One that has a label keeps it either way.
	selective := self.Kind.Main || !r.LabelOf(obj).Present
	for chain := []Ref{self}; ; {
		child := chain[len(chain)-1]
		owner, uid, ok := r.controllerOf(child, obj)
		switch {
		case !ok && r.mayLack(OwnerOf(child.Kind, obj)):
			return root, UnknownOwner, nil
		case !ok:
			return root, "", nil
		case slices.Contains(chain, owner):
			return nil, Cycle, nil
		case len(chain) > MaxDepth:
			return nil, TooDeep, nil
		}
		chain = append(chain, owner)

		mustBeSelected := selective && !owner.Kind.ObjectSelector.Empty()
		if !owner.Kind.Controlled && !mustBeSelected {
			return &owner, "", nil
		}
		var err error
		obj, err = reader.Owner(ctx, owner, uid)
		switch {
		case apierrors.IsNotFound(err):
			if owner.Kind.Main && !mustBeSelected {
				root = &owner
			}
			return root, MissingOwner, nil
		case err != nil:
			return nil, "", fmt.Errorf("reading owner %s %q: %w", owner.Kind.Kind, owner.Name, err)
		case owner.Kind.Main && owner.Kind.ObjectSelector.Matches(labels.Set(obj.GetLabels())):
			root = &owner
		}
	}
}

// mayLack reports whether the owner, which can be nil, may be of a resource that the ring should have.
// An API group can seem empty while an API server starts.
func (r *Ring) mayLack(owner *metav1.OwnerReference) bool {
	return owner != nil && (r.incomplete || slices.Contains(r.EmptyGroups, KindOf(owner).Group))
}

// Depth returns how many controller references the ring follows from obj, up to MaxDepth. An object
// is deeper than its owners.
func (r *Ring) Depth(ctx context.Context, kind *Kind, obj metav1.Object, reader Reader) (int, error) {
	child := refTo(kind, obj.GetNamespace(), obj.GetName())
	for depth := range MaxDepth {
		owner, uid, ok := r.controllerOf(child, obj)
		if !ok {
			return depth, nil
		}
		if !owner.Kind.Controlled {
			return depth + 1, nil
		}
		var err error
		if obj, err = reader.Owner(ctx, owner, uid); apierrors.IsNotFound(err) {
			return depth + 1, nil
		} else if err != nil {
			return 0, fmt.Errorf("reading owner %s %q: %w", owner.Kind.Kind, owner.Name, err)
		}
		child = owner
	}
	return MaxDepth, nil
}

// controllerOf returns the owner of child, whose metadata is obj, if the ring follows it.
func (r *Ring) controllerOf(child Ref, obj metav1.Object) (Ref, types.UID, bool) {
	controller := OwnerOf(child.Kind, obj)
	if controller == nil {
		return Ref{}, "", false
	}
	kind := r.Kind(KindOf(controller))
	// A cluster-scoped object cannot have a namespaced owner.
	if kind == nil || kind.Namespaced && !child.Kind.Namespaced {
		return Ref{}, "", false
	}
	// The API server accepts any text as an owner's name, also one that cannot be asked for.
	if controller.Name == "" || len(content.IsPathSegmentName(controller.Name)) > 0 {
		return Ref{}, "", false
	}
	return refTo(kind, child.Namespace, controller.Name), controller.UID, true
}
