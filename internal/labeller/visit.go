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
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	pageSize = 500
	// maxReaders is the most pages and streams in memory over all rings, apart from those held longer than readerTurn.
	maxReaders = 4
	readerTurn = 2 * time.Second
	// streamSilence is how long a stream may bring no object. A server that takes it for a plain watch never ends it.
	streamSilence = 10 * time.Second
)

var errStreamEnded = errors.New("the stream ended before its last object")

// visit calls visit for each object of a consistent read, in parallel, and perhaps more than once.
//
// The API server walks all that remains for each page, so the objects are streamed. Pages take over if
// that fails, as it does where the feature WatchList is off.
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
	err := l.inTurns(ctx, func() error { return stream(ctx, l.streams.Resource(resource).Namespace(namespace), opts, objects) })
	if err != nil && ctx.Err() == nil {
		log.FromContext(ctx).V(1).Info("Listing in pages", "reason", err.Error())
		err = l.page(ctx, l.objects.Resource(resource).Namespace(namespace), opts, objects)
	}
	close(objects)
	workers.Wait()
	return cmp.Or(ctx.Err(), err)
}

// inTurns bounds the memory of all readers. A ring whose patches crawl must not keep the others from
// their audits, so a turn ends early.
func (l *Labeller) inTurns(ctx context.Context, read func() error) error {
	if err := l.readers.Acquire(ctx, 1); err != nil {
		return err
	}
	release := sync.OnceFunc(func() { l.readers.Release(1) })
	defer release()
	defer time.AfterFunc(readerTurn, release).Stop()
	return read()
}

func stream(ctx context.Context, resource metadata.ResourceInterface, opts metav1.ListOptions, objects chan<- *metav1.PartialObjectMetadata) error {
	opts.SendInitialEvents, opts.AllowWatchBookmarks, opts.ResourceVersionMatch = new(true), true, metav1.ResourceVersionMatchNotOlderThan
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(streamSilence, cancel)
	defer silence.Stop()
	events, err := resource.Watch(ctx, opts)
	if err != nil {
		return err
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		obj, ok := event.Object.(*metav1.PartialObjectMetadata)
		switch {
		case !ok:
			return apierrors.FromObject(event.Object)
		case event.Type == watch.Added:
			silence.Stop()
			objects <- obj
			silence.Reset(streamSilence)
		case event.Type == watch.Bookmark && obj.Annotations[metav1.InitialEventsAnnotationKey] == "true":
			return nil
		}
	}
	return errStreamEnded
}

func (l *Labeller) page(ctx context.Context, resource metadata.ResourceInterface, opts metav1.ListOptions, objects chan<- *metav1.PartialObjectMetadata) error {
	opts.Limit = pageSize
	for {
		err := l.inTurns(ctx, func() error {
			ctx, cancel := context.WithTimeout(ctx, requestTimeout)
			defer cancel()
			page, err := resource.List(ctx, opts)
			if err != nil {
				return err
			}
			opts.Continue = page.Continue
			for i := range page.Items {
				objects <- &page.Items[i]
			}
			return nil
		})
		var status *apierrors.StatusError
		switch {
		case apierrors.IsResourceExpired(err) && errors.As(err, &status) && status.ErrStatus.Continue != "":
			// A slow audit outlives its snapshot. It can go on in a newer one, as the watch runs too.
			opts.Continue = status.ErrStatus.Continue
		case err != nil:
			return err
		case opts.Continue == "":
			return nil
		}
	}
}
