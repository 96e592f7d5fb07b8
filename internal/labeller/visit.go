package labeller

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
)

const (
	// batchSize is how many objects of a page are in memory at a time. It is also the smallest page.
	batchSize = 500
	// The API server walks all that remains for each page, so pages grow for as long as one is
	// visited within pageTime. Its timeout for the request runs meanwhile.
	pageTime    = 2 * time.Second
	maxPageSize = 50_000
	// maxPages is the most pages that are read at once over all rings, apart from those that take longer than pageTime.
	maxPages = 4
)

// visit lists page by page, and visits the objects in parallel, some perhaps twice.
func (l *Labeller) visit(ctx context.Context, resource schema.GroupVersionResource, namespace string, opts metav1.ListOptions,
	visit func(*metav1.PartialObjectMetadata),
) error {
	opts.Limit = batchSize
	for {
		if err := l.pages.Acquire(ctx, 1); err != nil {
			return err
		}
		// A ring whose patches crawl must not keep the others from their audits.
		release := sync.OnceFunc(func() { l.pages.Release(1) })
		overdue, began := time.AfterFunc(pageTime, release), time.Now()
		next, err := l.lists.page(ctx, resource, namespace, opts, func(batch []metav1.PartialObjectMetadata) {
			workqueue.ParallelizeUntil(ctx, l.Workers, len(batch), func(i int) { visit(&batch[i]) })
		})
		overdue.Stop()
		release()

		var status *apierrors.StatusError
		switch {
		case apierrors.IsResourceExpired(err) && errors.As(err, &status) && status.ErrStatus.Continue != "":
			// A slow audit outlives its snapshot. It can go on in a newer one, as the watch runs too.
			opts.Continue = status.ErrStatus.Continue
		case err != nil && opts.Limit > batchSize:
			// The page may have been too large, for the server or for the work that it brought.
			opts.Limit = batchSize
		case err != nil, next == "":
			return cmp.Or(err, ctx.Err())
		default:
			opts.Continue, opts.Limit = next, nextPageSize(opts.Limit, time.Since(began))
		}
	}
}

// nextPageSize aims at pageTime, but does not trust one quick page far.
func nextPageSize(size int64, took time.Duration) int64 {
	const mostGrowth = 4
	fitting := size * int64(pageTime) / int64(max(took, pageTime/mostGrowth))
	return min(max(fitting, batchSize), maxPageSize)
}
