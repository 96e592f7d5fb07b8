package placement

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// OwnerOf returns the reference by which obj may follow another object, or nil: that to its controller,
// or, unless it is a main object, to its only owner.
func OwnerOf(kind *Kind, obj metav1.Object) *metav1.OwnerReference {
	switch owners := obj.GetOwnerReferences(); {
	case !kind.Controlled:
		return nil
	case !kind.Main && len(owners) == 1:
		return &owners[0]
	default:
		return metav1.GetControllerOfNoCopy(obj)
	}
}

// KindOf returns the kind of an owner.
func KindOf(owner *metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
}

// Essentials returns a copy of obj with only its identity, the owner that it follows and the labels that
// the kind's selector tests. As an owner, the copy is placed as obj is, and is small enough to keep.
func Essentials(kind *Kind, obj metav1.Object) *metav1.ObjectMeta {
	kept := &metav1.ObjectMeta{Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: obj.GetUID()}
	if owner := OwnerOf(kind, obj); owner != nil {
		kept.OwnerReferences = []metav1.OwnerReference{*owner}
	}
	for _, key := range SelectorKeys(kind.ObjectSelector) {
		if value, ok := obj.GetLabels()[key]; ok {
			metav1.SetMetaDataLabel(kept, key, value)
		}
	}
	return kept
}
