package labeller

import (
	"cmp"
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/placement"
)

// Unlabel removes a ring's label from all objects of a resource that has left the ring.
func (l *Labeller) Unlabel(ctx context.Context, ring string, resource schema.GroupVersionResource) error {
	key := v1alpha1.PartitionLabel(ring)
	var failed failures
	err := l.visit(ctx, l.objects.Resource(resource), metav1.ListOptions{LabelSelector: key}, func(listed *metav1.PartialObjectMetadata) {
		var obj metav1.Object = listed
		stale := false
		err := retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
			if stale {
				if obj, err = l.reread(ctx, resource, obj); err != nil {
					return err
				}
			}
			stale = true
			return l.patch(ctx, resource, obj, key, placement.Label{})
		})
		if err == nil {
			patchesTotal.WithLabelValues(ring, sourceAudit, actionRemove).Inc()
		} else if client.IgnoreNotFound(err) != nil {
			failed.addObject(obj.GetNamespace(), "", err)
		}
	})
	if err = cmp.Or(err, failed.err()); err != nil {
		return fmt.Errorf("removing the label from %s: %w", resource.GroupResource(), err)
	}
	return nil
}
