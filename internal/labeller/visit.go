package labeller

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	pageSize = 500
	// maxPaged is the longest list that is read in pages by choice. The API server walks all that
	// remains for each page, and for a stream the whole resource once, whatever the namespace.
	maxPaged = 10 * pageSize
	// maxReaders is the most pages and streams in memory over all rings, apart from those held longer than readerTurn.
	maxReaders = 4
	readerTurn = 2 * time.Second

	// The API server cuts a stream if some 10 to 100 objects change before its next bookmark, which comes
	// within streamSettling. After that the stream may be as slow as it likes. So a second try waits
	// for that long before it causes any patch.
	streamTries    = 4
	streamSettling = 1500 * time.Millisecond
	// streamSilence is how long a stream may bring no object.
	streamSilence = 10 * time.Second
)

var (
	errLong       = errors.New("the list is too long for pages")
	errStreamCut  = errors.New("the stream ended before its last object")
	errPlainWatch = errors.New("the server does not mark the end of a stream")
)

// reading is one read of many objects.
type reading struct {
	*Labeller
	pages, stream metadata.ResourceInterface
	opts          metav1.ListOptions
	into          chan<- *metav1.PartialObjectMetadata
}

// visit calls visit for each object of a consistent read, in parallel, and perhaps more than once.
func (l *Labeller) visit(ctx context.Context, resource schema.GroupVersionResource, namespace string, opts metav1.ListOptions,
	visit func(*metav1.PartialObjectMetadata),
) error {
	var workers sync.WaitGroup
	objects := make(chan *metav1.PartialObjectMetadata, l.Workers)
	for range l.Workers {
		workers.Go(func() {
			for obj := range objects {
				if ctx.Err() == nil {
					visit(obj)
				}
			}
		})
	}
	r := reading{
		Labeller: l, opts: opts, into: objects,
		pages: l.objects.Resource(resource).Namespace(namespace), stream: l.streams.Resource(resource).Namespace(namespace),
	}
	err := r.inPages(ctx, maxPaged)
	if errors.Is(err, errLong) {
		if err = r.streamed(ctx); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Info("Cannot stream a long list, so it is read in pages", "resource", resource.GroupResource(), "reason", err.Error())
			err = r.inPages(ctx, math.MaxInt64)
		}
	}
	close(objects)
	workers.Wait()
	return cmp.Or(ctx.Err(), err)
}

// inTurn bounds the memory of all readers. A ring whose patches crawl must not keep the others from
// their audits, so a turn ends early.
func (r *reading) inTurn(ctx context.Context, read func() error) error {
	if err := r.readers.Acquire(ctx, 1); err != nil {
		return err
	}
	release := sync.OnceFunc(func() { r.readers.Release(1) })
	defer release()
	defer time.AfterFunc(readerTurn, release).Stop()
	return read()
}

// inPages returns errLong if more than most objects may follow a page.
func (r *reading) inPages(ctx context.Context, most int64) error {
	opts := r.opts
	opts.Limit = pageSize
	for {
		err := r.inTurn(ctx, func() error {
			ctx, cancel := context.WithTimeout(ctx, requestTimeout)
			defer cancel()
			page, err := r.pages.List(ctx, opts)
			if err != nil {
				return err
			}
			// A list with a selector has no count.
			if opts.Continue = page.Continue; page.Continue != "" && ptr.Deref(page.RemainingItemCount, math.MaxInt64) > most {
				return errLong
			}
			for i := range page.Items {
				r.into <- &page.Items[i]
			}
			return nil
		})
		var status *apierrors.StatusError
		switch {
		case apierrors.IsResourceExpired(err) && errors.As(err, &status) && status.ErrStatus.Continue != "":
			// A slow audit outlives its snapshot. It can go on in a newer one, as the watch runs too.
			opts.Continue = status.ErrStatus.Continue
		case err != nil, opts.Continue == "":
			return err
		}
	}
}

// streamed fails at once where the API server's feature WatchList is off.
func (r *reading) streamed(ctx context.Context) error {
	err := r.inTurn(ctx, func() error { return r.streamOnce(ctx, 0) })
	for try := 1; try < streamTries && errors.Is(err, errStreamCut); try++ {
		err = r.inTurn(ctx, func() error { return r.streamOnce(ctx, streamSettling) })
	}
	return err
}

func (r *reading) streamOnce(ctx context.Context, settling time.Duration) error {
	opts := r.opts
	opts.SendInitialEvents, opts.AllowWatchBookmarks, opts.ResourceVersionMatch = new(true), true, metav1.ResourceVersionMatchNotOlderThan
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(streamSilence, func() { cancel(errPlainWatch) })
	defer silence.Stop()
	events, err := r.stream.Watch(ctx, opts)
	if err != nil {
		return err
	}
	defer events.Stop()
	select {
	case <-ctx.Done():
	case <-time.After(settling):
	}
	for event := range events.ResultChan() {
		obj, ok := event.Object.(*metav1.PartialObjectMetadata)
		switch {
		case !ok:
			return cmp.Or(context.Cause(ctx), apierrors.FromObject(event.Object))
		case event.Type == watch.Added:
			silence.Stop()
			r.into <- obj
			silence.Reset(streamSilence)
		case event.Type != watch.Bookmark:
			return errPlainWatch
		case obj.Annotations[metav1.InitialEventsAnnotationKey] == "true":
			return nil
		}
	}
	return cmp.Or(context.Cause(ctx), errStreamCut)
}
