package shardcache

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/ring/partition"
)

const (
	// requestTimeout is a little more than the API server's own, for when its answer is lost.
	requestTimeout = 70 * time.Second
	// A watch is renewed after one to two times minWatchTime, as a stock informer's is.
	minWatchTime = 5 * time.Minute
)

// source reads partitions of one type from the API server.
type source struct {
	lw        toolscache.ListerWatcherWithContext
	label     string
	place     func(client.Object) (int, bool)
	transform toolscache.TransformFunc
}

type event struct {
	kind watch.EventType
	placed
}

// probe checks that the type can be listed and watched, without reading any object.
func (s *source) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(narrowed(ctx, narrowing{labels: s.label + "=none"}), requestTimeout)
	defer cancel()
	list, err := s.lw.ListWithContext(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		return err
	}
	listMeta, err := meta.ListAccessor(list)
	if err != nil {
		return err
	}
	watcher, err := s.lw.WatchWithContext(ctx, metav1.ListOptions{ResourceVersion: listMeta.GetResourceVersion()})
	if err != nil {
		return err
	}
	watcher.Stop()
	return nil
}

// list fills in l's objects and resource version.
func (s *source) list(ctx context.Context, l *listing) error {
	return s.read(ctx, narrowing{labels: l.partitions.Selector(s.label)}, l)
}

func (s *source) read(ctx context.Context, to narrowing, l *listing) error {
	ctx, cancel := context.WithTimeout(narrowed(ctx, to), requestTimeout)
	defer cancel()
	// No resourceVersion: a consistent read, which shows all that the last owner wrote. No limit
	// either, since older API servers answer the pages after the first from etcd.
	list, err := s.lw.ListWithContext(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	listMeta, err := meta.ListAccessor(list)
	if err != nil {
		return err
	}
	l.resourceVersion = listMeta.GetResourceVersion()
	l.objects = make([]placed, 0, meta.LenList(list))
	// Each item gets its own allocation, or one that stays would pin the whole list.
	return meta.EachListItemWithAlloc(list, func(item runtime.Object) error {
		obj, err := s.prepare(item)
		l.objects = append(l.objects, obj)
		return err
	})
}

// watch sends events until the watch ends.
func (s *source) watch(ctx context.Context, partitions partition.Set, from string, events chan<- event) error {
	duration := wait.Jitter(minWatchTime, 1)
	ctx, cancel := context.WithTimeout(narrowed(ctx, narrowing{labels: partitions.Selector(s.label)}), duration+requestTimeout)
	defer cancel()
	watcher, err := s.lw.WatchWithContext(ctx, metav1.ListOptions{
		ResourceVersion: from,
		TimeoutSeconds:  new(int64(duration.Seconds())),
	})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	// controller-runtime's metadata watcher forwards through a goroutine that Stop does not unblock.
	defer func() {
		cancel()
		for range watcher.ResultChan() {
		}
	}()
	for e := range watcher.ResultChan() {
		var obj placed
		switch e.Type {
		case watch.Error:
			return apierrors.FromObject(e.Object)
		case watch.Bookmark:
			obj.Object, err = asObject(e.Object)
		default:
			obj, err = s.prepare(e.Object)
		}
		if err != nil {
			return err
		}
		select {
		case events <- event{kind: e.Type, placed: obj}:
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}

// prepare places an object, and runs the user's transform on it.
func (s *source) prepare(item runtime.Object) (placed, error) {
	obj, err := asObject(item)
	if err != nil {
		return placed{}, err
	}
	p, ok := s.place(obj)
	if !ok {
		p = nowhere
	}
	if s.transform != nil {
		obj, err = s.transformed(obj)
	}
	return placed{obj, p}, err
}

// transformed keeps the resource version, which a view goes by, and the label, which an update must keep.
func (s *source) transformed(obj client.Object) (client.Object, error) {
	value, version := obj.GetLabels()[s.label], obj.GetResourceVersion()
	transformed, err := s.transform(obj)
	if err != nil {
		return nil, fmt.Errorf("transforming %s: %w", client.ObjectKeyFromObject(obj), err)
	}
	if obj, err = asObject(transformed); err != nil {
		return nil, err
	}
	if obj.GetLabels()[s.label] != value {
		obj.SetLabels(labels.Merge(obj.GetLabels(), labels.Set{s.label: value}))
	}
	obj.SetResourceVersion(version)
	return obj, nil
}

func asObject(item any) (client.Object, error) {
	obj, ok := item.(client.Object)
	if !ok {
		return nil, fmt.Errorf("a %T cannot be cached: it has no object metadata", item)
	}
	return obj, nil
}
