package placement

import (
	"bytes"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Templated are the resources that Kubernetes makes from a template, and finds again by a selector. If
// the label was copied into those, an object that loses it is given up and made anew.
var Templated = []schema.GroupResource{{Resource: "pods"}, {Group: "apps", Resource: "replicasets"}, {Group: "apps", Resource: "controllerrevisions"}}

// IsTemplated reports whether the resource is one of Templated.
func IsTemplated(resource schema.GroupVersionResource) bool {
	return slices.Contains(Templated, resource.GroupResource())
}

// Copied reports whether obj, which must have its managed fields, got the label from another writer
// than Ringshard. A label from the webhook has no manager.
func Copied(obj metav1.Object, label string) bool {
	return slices.ContainsFunc(obj.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.FieldsV1 != nil && !strings.HasPrefix(entry.Manager, "ringshard-") &&
			bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+label+`"`))
	})
}

// MayBeSelected reports whether the controller of obj may go by its label. If so, and the label is
// Copied, it must not be changed.
func (r *Ring) MayBeSelected(kind *Kind, obj metav1.Object) bool {
	controller := metav1.GetControllerOfNoCopy(obj)
	if controller == nil || !IsTemplated(kind.Resource) {
		return false
	}
	// What the ring's own controllers make has its label from a shard.
	owner := KindOf(controller)
	return r.Kind(owner) == nil || owner.Group == "apps" || owner.Group == "batch" || owner == replicationController
}

var replicationController = schema.GroupKind{Kind: "ReplicationController"}

// DefaultsLabels reports whether the API server gives an object of the kind its template's labels,
// including those that it generates, only if it has none of its own.
func (k *Kind) DefaultsLabels() bool {
	return k.GroupKind == schema.GroupKind{Group: "batch", Kind: "Job"} || k.GroupKind == replicationController
}
