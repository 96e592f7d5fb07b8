package shardcache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/shard/hidelabel"
)

const (
	// requestTimeout is a little more than the API server's own, for when its answer is lost.
	requestTimeout = 70 * time.Second
	// unpagedTimeout leaves time to list in pages, within the two minutes that a controller waits for its cache.
	unpagedTimeout = 30 * time.Second
	firstPageSize  = 500
	// A watch is renewed after one to two times minWatchTime, as a stock informer's is.
	minWatchTime = 5 * time.Minute
)

// source reads partitions of one type from the API server.
type source struct {
	lw        toolscache.ListerWatcherWithContext
	label     string
	place     func(client.Object) (int, bool)
	transform toolscache.TransformFunc
	onError   func(context.Context, error)
	hider     *hidelabel.Hider
	whole     bool
}

type event struct {
	kind watch.EventType
	placed
}

// A watch sends two kinds of event of its own: opened, with no object, before all others, and skipped
// for a change that is not to be cached.
const opened, skipped watch.EventType = "OPENED", "SKIPPED"

func (s *source) nothing() narrowing { return narrowing{labels: s.label + "=none"} }

// only selects the partitions, and with unlabelled also the objects that have no label.
func (s *source) only(partitions partition.Set, unlabelled bool) narrowing {
	switch {
	case s.whole:
		return narrowing{}
	case unlabelled:
		return narrowing{labels: partition.First(partition.Max).Minus(partitions).Excluder(s.label)}
	default:
		return narrowing{labels: partitions.Selector(s.label)}
	}
}

// probe checks that the type can be listed and watched, without reading any object.
func (s *source) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(narrowed(ctx, s.nothing()), requestTimeout)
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

// list fills in l's objects and resource version. Separate lists of the labelled objects and the others
// would miss one that gets or loses its label in between.
func (s *source) list(ctx context.Context, l *listing) error {
	return s.read(ctx, s.only(l.partitions, l.unlabelled), l)
}

// smallerPages returns the page size to try after a list has failed.
func smallerPages(size int64, err error) int64 {
	switch {
	case !apierrors.IsTimeout(err) && !errors.Is(err, context.DeadlineExceeded):
		return size
	case size == 0:
		return firstPageSize
	default:
		return max(size/4, 1)
	}
}

// read is consistent, unless l has a resource version to be no older than. So it shows all that the last
// owner wrote. Pages are a last resort, since older API servers answer those after the first from etcd.
func (s *source) read(ctx context.Context, to narrowing, l *listing) (err error) {
	l.objects = nil
	for opts := (metav1.ListOptions{ResourceVersion: l.resourceVersion, Limit: l.pageSize}); ; opts.ResourceVersion = "" {
		if opts.Continue, err = s.readPage(narrowed(ctx, to), opts, l); err != nil || opts.Continue == "" {
			return err
		}
	}
}

func (s *source) readPage(ctx context.Context, opts metav1.ListOptions, l *listing) (next string, _ error) {
	timeout := requestTimeout
	if opts.Limit == 0 {
		timeout = unpagedTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	list, err := s.lw.ListWithContext(ctx, opts)
	if err != nil {
		return "", err
	}
	listMeta, err := meta.ListAccessor(list)
	if err != nil {
		return "", err
	}
	l.resourceVersion = listMeta.GetResourceVersion()
	l.objects = slices.Grow(l.objects, meta.LenList(list))
	// Each item gets its own allocation, or one that stays would pin the whole list.
	return listMeta.GetContinue(), meta.EachListItemWithAlloc(list, func(item runtime.Object) error {
		obj, err := asObject(item)
		if err != nil {
			return err
		}
		if prepared, ok := s.prepare(ctx, obj); ok {
			l.objects = append(l.objects, prepared)
		}
		return nil
	})
}

var errRestored = apierrors.NewResourceExpired("the API server's resource versions have run backwards, as after a restore of etcd")

// checkVersion returns errRestored if the API server has not reached a version that it once gave out. A
// watch from there would wait in silence.
func (s *source) checkVersion(ctx context.Context, version string) error {
	present := &listing{}
	err := s.read(ctx, s.nothing(), present)
	if after(version, present.resourceVersion) {
		return errRestored
	}
	return err
}

// watch sends events until the watch ends.
func (s *source) watch(ctx context.Context, to narrowing, from string, duration time.Duration, events chan<- event) error {
	ctx, cancel := context.WithTimeout(narrowed(ctx, to), duration+requestTimeout)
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
	send := func(e event) bool {
		select {
		case events <- e:
			return true
		case <-ctx.Done():
			return false
		}
	}
	send(event{kind: opened})
	for e := range watcher.ResultChan() {
		if e.Type == watch.Error {
			return apierrors.FromObject(e.Object)
		}
		obj, err := asObject(e.Object)
		if err != nil {
			return err
		}
		next := event{kind: e.Type, placed: placed{Object: obj}}
		if e.Type != watch.Bookmark {
			var ok bool
			// A change that the transform refuses is lost, as in client-go. A deletion never is.
			if next.placed, ok = s.prepare(ctx, obj); !ok && e.Type != watch.Deleted {
				next.kind = skipped
			}
		}
		if !send(next) {
			return nil
		}
	}
	return nil
}

// prepare places an object, hides its label and runs the user's transform. If that fails, it reports
// the error, and returns the object as it is and false.
func (s *source) prepare(ctx context.Context, obj client.Object) (placed, bool) {
	prepared := placed{Object: obj}
	if !s.whole {
		var ok bool
		if prepared.partition, ok = s.place(obj); !ok {
			prepared.partition = nowhere
		}
		_, ok = obj.GetLabels()[s.label]
		prepared.unlabelled = !ok
	}
	if s.hider != nil {
		s.hider.Hide(obj)
	}
	if s.transform == nil {
		return prepared, true
	}
	value, labelled := obj.GetLabels()[s.label]
	version := obj.GetResourceVersion()
	item, err := s.transform(obj)
	transformed, notObject := asObject(item)
	if err = cmp.Or(err, notObject); err != nil {
		s.onError(ctx, fmt.Errorf("transforming %s: %w", client.ObjectKeyFromObject(obj), err))
		return prepared, false
	}
	// An update must keep the label, and a view goes by the resource version.
	if labelled && transformed.GetLabels()[s.label] != value {
		transformed.SetLabels(labels.Merge(transformed.GetLabels(), labels.Set{s.label: value}))
	}
	transformed.SetResourceVersion(version)
	prepared.Object = transformed
	return prepared, true
}

func asObject(item any) (client.Object, error) {
	obj, ok := item.(client.Object)
	if !ok {
		return nil, fmt.Errorf("a %T cannot be cached: it has no object metadata", item)
	}
	return obj, nil
}
