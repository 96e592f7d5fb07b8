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
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/shard/hidelabel"
	"github.com/ringshard/ringshard/internal/shard/informers"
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
	tap       *informers.Tap
	example   runtime.Object
	label     string
	place     func(client.Object) placed
	transform toolscache.TransformFunc
	onError   func(context.Context, error)
	hider     *hidelabel.Hider
	// pack is nil unless the cache is packed.
	pack func(client.Object) client.Object
}

type event struct {
	kind watch.EventType
	placed
}

// skipped is the kind of event for a change that is not to be cached.
const skipped watch.EventType = "SKIPPED"

// streamError is one that came in place of an event, such as an object that cannot be decoded. Another
// watch from the same version would meet it again.
type streamError struct{ error }

func (e streamError) Unwrap() error { return e.error }

// only selects the partitions, and the objects that have no label.
func (s *source) only(partitions partition.Set) narrowing {
	return narrowing{labels: partition.First(partition.Max).Minus(partitions).Excluder(s.label)}
}

// probe checks that the type can be listed and watched, without reading any object.
func (s *source) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(narrowed(ctx, narrowing{labels: s.label + "=none"}), requestTimeout)
	defer cancel()
	list, err := s.tap.Direct.ListWithContext(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		return err
	}
	listMeta, err := meta.ListAccessor(list)
	if err != nil {
		return err
	}
	watcher, err := s.tap.Direct.WatchWithContext(ctx, metav1.ListOptions{ResourceVersion: listMeta.GetResourceVersion()})
	if err != nil {
		return err
	}
	watcher.Stop()
	return nil
}

// list fills in l's objects and resource version. Separate lists of the labelled objects and the others
// would miss one that gets or loses its label in between.
func (s *source) list(ctx context.Context, l *listing) error {
	ctx = narrowed(ctx, s.only(l.partitions))
	// One answer is quicker than a stream. But a transform may drop most of it, and it must not be in memory at once.
	if (s.transform != nil || s.pack != nil) && l.pageSize == 0 {
		return s.stream(ctx, l)
	}
	return s.read(ctx, s.tap, l)
}

// stream has a reflector read the objects, as a stock informer's does, and stops it there.
func (s *source) stream(ctx context.Context, l *listing) error {
	ctx, cancel := context.WithTimeout(ctx, unpagedTimeout)
	defer cancel()
	into := &collector{Store: toolscache.NewStore(toolscache.MetaNamespaceKeyFunc), listing: l, done: cancel}
	into.prepare = func(obj client.Object) (placed, bool) { return s.prepare(ctx, obj) }
	err := toolscache.NewReflector(s.tap, s.example, into, 0).ListAndWatchWithContext(ctx)
	if into.complete {
		return nil
	}
	return cmp.Or(err, ctx.Err())
}

// collector is the store of that reflector.
type collector struct {
	toolscache.Store
	listing  *listing
	prepare  func(client.Object) (placed, bool)
	done     func()
	complete bool
}

func (c *collector) Transformer() toolscache.TransformFunc {
	return func(item any) (any, error) {
		prepared, ok := c.prepare(item.(client.Object))
		if !ok {
			return nil, errors.New("the transform has failed")
		}
		return prepared, nil
	}
}

func (c *collector) Replace(items []any, version string) error {
	for _, item := range items {
		prepared, ok := item.(placed)
		if !ok { // The server does not stream.
			prepared, ok = c.prepare(item.(client.Object))
		}
		if ok {
			c.listing.objects = append(c.listing.objects, prepared)
		}
	}
	c.listing.resourceVersion, c.complete = version, true
	c.done()
	return nil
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
func (s *source) read(ctx context.Context, from toolscache.ListerWithContext, l *listing) (err error) {
	l.objects = nil
	for opts := (metav1.ListOptions{ResourceVersion: l.resourceVersion, Limit: l.pageSize}); ; opts.ResourceVersion = "" {
		if opts.Continue, err = s.readPage(ctx, from, opts, l); err != nil || opts.Continue == "" {
			return err
		}
	}
}

func (s *source) readPage(ctx context.Context, from toolscache.ListerWithContext, opts metav1.ListOptions, l *listing) (next string, _ error) {
	timeout := requestTimeout
	if opts.Limit == 0 {
		timeout = unpagedTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	list, err := from.ListWithContext(ctx, opts)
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

// watch sends events until the watch ends.
func (s *source) watch(ctx context.Context, partitions partition.Set, from string, events chan<- event) error {
	duration := wait.Jitter(minWatchTime, 1)
	ctx, cancel := context.WithTimeout(narrowed(ctx, s.only(partitions)), duration+requestTimeout)
	defer cancel()
	watcher, err := s.tap.WatchWithContext(ctx, metav1.ListOptions{
		ResourceVersion: from,
		TimeoutSeconds:  new(int64(duration.Seconds())),
	})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for e := range watcher.ResultChan() {
		if e.Type == watch.Error {
			return streamError{apierrors.FromObject(e.Object)}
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
		select {
		case events <- next:
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}

// prepare places an object, hides its label and runs the user's transform. If that fails, it reports
// the error, and returns the object as it is and false.
func (s *source) prepare(ctx context.Context, obj client.Object) (placed, bool) {
	prepared := s.place(obj)
	s.hider.Hide(obj)
	if s.transform == nil {
		return s.packed(prepared), true
	}
	version := obj.GetResourceVersion()
	item, err := s.transform(obj)
	transformed, notObject := asObject(item)
	if err = cmp.Or(err, notObject); err != nil {
		s.onError(ctx, fmt.Errorf("transforming %s: %w", client.ObjectKeyFromObject(obj), err))
		return prepared, false
	}
	// A view goes by the resource version.
	transformed.SetResourceVersion(version)
	prepared.Object = transformed
	return s.packed(prepared), true
}

func (s *source) packed(obj placed) placed {
	if s.pack != nil {
		obj.Object = s.pack(obj.Object)
	}
	return obj
}

func asObject(item any) (client.Object, error) {
	obj, ok := item.(client.Object)
	if !ok {
		return nil, fmt.Errorf("a %T cannot be cached: it has no object metadata", item)
	}
	return obj, nil
}
