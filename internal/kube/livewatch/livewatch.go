// Package livewatch follows a few objects closely.
//
// An informer does not fit. Its first list may be stale, and its back-off grows to half a minute,
// where a shard must follow its table again well within a lease duration.
package livewatch

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// Watch is of the objects that its Source selects.
type Watch[T runtime.Object] struct {
	Source *cache.ListWatch
	// RequestTimeout is the caller's for other requests, well within which a broken watch is made again.
	RequestTimeout time.Duration
}

// One passes on every state of a single object, in order, until ctx ends: nil if there is none, or an error if it is not known.
func (w Watch[T]) One(ctx context.Context, see func(T, error)) {
	var none T
	w.All(ctx, func(items []T, err error) { see(append(items, none)[0], err) }, func(obj T, gone bool) {
		if gone {
			obj = none
		}
		see(obj, nil)
	})
}

// All passes on a consistent list or its failure, and then each change. It begins again when the watch ends, until ctx does.
func (w Watch[T]) All(ctx context.Context, listed func([]T, error), changed func(obj T, gone bool)) {
	wait.JitterUntilWithContext(ctx, func(ctx context.Context) {
		if err := w.once(ctx, listed, changed); err != nil {
			listed(nil, err)
		}
	}, min(w.RequestTimeout/4, 500*time.Millisecond), 1, false)
}

// once returns nil when the watch ends, for whatever cause: the next list tells more.
func (w Watch[T]) once(ctx context.Context, listed func([]T, error), changed func(T, bool)) error {
	const watchSeconds = 300
	ctx, cancel := context.WithTimeout(ctx, (watchSeconds+30)*time.Second)
	defer cancel()
	listCtx, cancelList := context.WithTimeout(ctx, 10*time.Second)
	defer cancelList()

	list, err := w.Source.ListWithContext(listCtx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	var items []T
	if err := meta.EachListItem(list, func(item runtime.Object) error { items = append(items, item.(T)); return nil }); err != nil {
		return err
	}
	version := list.(metav1.ListInterface).GetResourceVersion()
	events, err := w.Source.WatchWithContext(ctx, metav1.ListOptions{ResourceVersion: version, TimeoutSeconds: new(int64(watchSeconds))})
	if err != nil {
		return err
	}
	defer events.Stop()
	listed(items, nil)
	for event := range events.ResultChan() {
		switch event.Type {
		case watch.Added, watch.Modified, watch.Deleted:
			changed(event.Object.(T), event.Type == watch.Deleted)
		case watch.Error:
			return nil
		}
	}
	return nil
}
