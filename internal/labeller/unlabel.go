package labeller

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/ringshard/ringshard/internal/ring/placement"
)

var errNotTried = errors.New("not tried yet")

// keepUnlabelling removes the label from a resource that has left the ring, and tries until it has.
// A label that came from a pod template stays.
func (r *Run) keepUnlabelling(ctx context.Context, resource string) {
	_ = retryBackoff.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		err := r.unlabel(ctx, schema.ParseGroupResource(resource))
		r.mu.Lock()
		r.left[resource] = err
		r.mu.Unlock()
		r.notify()
		return err == nil, nil
	})
}

func (r *Run) unlabel(ctx context.Context, name schema.GroupResource) error {
	// A thousand resources can leave at once, and each reads all of its group.
	if err := r.lists.reads.Acquire(ctx, 1); err != nil {
		return err
	}
	mapper, err := r.lookup.Mapper(ctx, name.Group)
	r.lists.reads.Release(1)
	if err != nil {
		return err
	}
	served, err := mapper.ResourcesFor(name.WithVersion(""))
	if meta.IsNoMatchError(err) {
		return nil // Its objects went with it.
	} else if err != nil {
		return err
	}

	resource, key := served[0], r.ring.Label
	var failed failures
	err = r.visit(ctx, resource, metav1.NamespaceAll, metav1.ListOptions{LabelSelector: key}, func(obj *metav1.PartialObjectMetadata) {
		patched, err := r.relabel(ctx, resource, obj, key, func(obj metav1.Object) (placement.Label, error) {
			if !placement.IsTemplated(resource) {
				return placement.Label{}, nil
			}
			whole, err := get(ctx, r.objects.Resource(resource).Namespace(obj.GetNamespace()), obj.GetName())
			if err != nil || placement.Copied(whole, key) {
				return r.ring.LabelOf(obj), err
			}
			return placement.Label{}, nil
		})
		if err != nil {
			failed.addObject(obj.Namespace, "", err)
		} else if patched {
			patchesTotal.WithLabelValues(r.ring.Name, sourceAudit, actionRemove).Inc()
		}
	})
	if err = cmp.Or(err, failed.err()); err != nil {
		return fmt.Errorf("removing the label from %s: %w", name, err)
	}
	return nil
}
