package placement

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Essentials returns a copy of obj with only its identity, its controller and the labels that
// selector tests. As an owner, the copy is placed as obj is, and is small enough to keep.
func Essentials(obj metav1.Object, selector labels.Selector) *metav1.ObjectMeta {
	kept := &metav1.ObjectMeta{Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: obj.GetUID()}
	if controller := metav1.GetControllerOfNoCopy(obj); controller != nil {
		kept.OwnerReferences = []metav1.OwnerReference{*controller}
	}
	for _, key := range SelectorKeys(selector) {
		if value, ok := obj.GetLabels()[key]; ok {
			metav1.SetMetaDataLabel(kept, key, value)
		}
	}
	return kept
}
