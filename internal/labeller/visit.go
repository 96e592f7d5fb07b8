package labeller

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
)

// pageSize trades the sharder's memory against the API server's work: it walks all that remains for
// each page.
const pageSize = 2000

// visit lists page by page, and visits the objects in parallel.
func (l *Labeller) visit(ctx context.Context, resource schema.GroupVersionResource, namespace string, opts metav1.ListOptions,
	visit func(*metav1.PartialObjectMetadata),
) error {
	opts.Limit = pageSize
	for {
		page, err := l.lists.page(ctx, resource, namespace, opts)
		if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsResourceExpired(err) && status.ErrStatus.Continue != "" {
			// A slow audit outlives its snapshot. It can go on in a newer one, as the watch runs too.
			opts.Continue = status.ErrStatus.Continue
			continue
		} else if err != nil {
			return err
		}
		workqueue.ParallelizeUntil(ctx, l.Workers, len(page.Items), func(i int) { visit(&page.Items[i]) })
		if opts.Continue = page.Continue; opts.Continue == "" {
			return ctx.Err()
		}
	}
}
