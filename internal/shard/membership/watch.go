package membership

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// sighting is the present state of a watched object: nil if there is none. If err is set, the state
// is not known.
type sighting[T runtime.Object] struct {
	object T
	err    error
}

// watchOne sends every state of one Ringshard object, in order, until ctx ends.
//
// An informer does not fit. Its first list may be stale, and its back-off grows to half a minute,
// where a shard must follow its table again well within a lease duration.
func watchOne[T runtime.Object](ctx context.Context, c *apiClient, resource, name string, out chan<- sighting[T]) {
	source := cache.NewListWatchFromClient(c.rings, resource, metav1.NamespaceNone, fields.OneTermEqualSelector("metadata.name", name))
	send := func(s sighting[T]) {
		select {
		case out <- s:
		case <-ctx.Done():
		}
	}
	wait.JitterUntilWithContext(ctx, func(ctx context.Context) {
		err := listAndWatch(ctx, source, func(object T) { send(sighting[T]{object: object}) })
		if err == nil {
			return
		}
		fix := ""
		switch {
		case apierrors.IsForbidden(err):
			fix = " (a shard needs list and watch on " + resource + " in group ringshard.dev)"
		case apierrors.IsNotFound(err):
			fix = " (install Ringshard's CRDs)"
		}
		send(sighting[T]{err: fmt.Errorf("cannot watch %s/%s%s: %w", resource, name, fix, err)})
	}, min(c.timeout/4, 500*time.Millisecond), 1, false)
}

// listAndWatch returns nil when the watch ends, for whatever cause: the next list tells more.
func listAndWatch[T runtime.Object](ctx context.Context, source *cache.ListWatch, see func(T)) error {
	const watchSeconds = 300
	ctx, cancel := context.WithTimeout(ctx, (watchSeconds+30)*time.Second)
	defer cancel()
	listCtx, cancelList := context.WithTimeout(ctx, 10*time.Second)
	defer cancelList()

	list, err := source.ListWithContext(listCtx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	var listed, none T
	if err := meta.EachListItem(list, func(item runtime.Object) error { listed = item.(T); return nil }); err != nil {
		return err
	}
	version := list.(metav1.ListInterface).GetResourceVersion()
	events, err := source.WatchWithContext(ctx, metav1.ListOptions{ResourceVersion: version, TimeoutSeconds: new(int64(watchSeconds))})
	if err != nil {
		return err
	}
	defer events.Stop()
	see(listed)
	for event := range events.ResultChan() {
		switch event.Type {
		case watch.Added, watch.Modified:
			see(event.Object.(T))
		case watch.Deleted:
			see(none)
		case watch.Error:
			return nil
		}
	}
	return nil
}
