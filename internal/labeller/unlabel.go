package labeller

import (
	"cmp"
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/placement"
)

// Unlabel removes a ring's label from all objects of a resource that has left the ring.
func (l *Labeller) Unlabel(ctx context.Context, ring string, resource schema.GroupVersionResource) error {
	key := v1alpha1.PartitionLabel(ring)
	var failed failures
	err := l.visit(ctx, resource, metav1.NamespaceAll, metav1.ListOptions{LabelSelector: key}, func(obj *metav1.PartialObjectMetadata) {
		patched, err := l.relabel(ctx, resource, obj, key, func(metav1.Object) (placement.Label, error) { return placement.Label{}, nil })
		if err != nil {
			failed.addObject(obj.Namespace, "", err)
		} else if patched {
			patchesTotal.WithLabelValues(ring, sourceAudit, actionRemove).Inc()
		}
	})
	if err = cmp.Or(err, failed.err()); err != nil {
		return fmt.Errorf("removing the label from %s: %w", resource.GroupResource(), err)
	}
	return nil
}
