package informers

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"

	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// stream is one watch, as its informer sees it. To get a bookmark it may go on with another request.
type stream struct {
	tap      *Tap
	out      chan watch.Event
	consumer *watch.ProxyWatcher

	server watch.Interface
	// until is when the server will end it.
	until time.Time
	// at is where another request would go on.
	at string
	// read is the number of the read whose initial events are still coming, or 0.
	read int
	// bookmarkDue says that the request is a brief one, and has yet to get its bookmark.
	bookmarkDue bool
}

func (s *stream) open(ctx context.Context, opts metav1.ListOptions) (err error) {
	s.until = time.Now().Add(time.Duration(ptr.Deref(opts.TimeoutSeconds, 0)) * time.Second)
	if s.server, err = s.tap.Direct.WatchWithContext(ctx, opts); err != nil {
		s.server = nil
		return err
	}
	t, failed := s.tap, false
	t.note(func() {
		if failed, t.watchErr, t.broken = t.watchErr != nil, nil, false; s.read == 0 {
			t.lag.opened = time.Now()
		}
	})
	if failed {
		t.recovered()
	}
	return nil
}

func (s *stream) close() {
	if s.server != nil {
		s.server.Stop()
		// controller-runtime's metadata watcher forwards through a goroutine that Stop does not unblock.
		for range s.server.ResultChan() {
		}
	}
}

// end takes note of a watch that has ended, or has not opened.
func (s *stream) end(ctx context.Context, err error) {
	t := s.tap
	if s.read != 0 {
		t.endRead(s.read, "", false)
	}
	if ctx.Err() == context.Canceled {
		return
	}
	t.note(func() {
		if t.broken = t.broken || err != nil || time.Now().Before(s.until); s.server == nil {
			t.watchErr = err
		}
		if s.read == 0 {
			t.lag.ended(time.Now(), err)
		}
	})
}

func (s *stream) send(e watch.Event) {
	select {
	case s.out <- e:
	case <-s.consumer.StopChan():
	}
}

func (s *stream) forward(ctx context.Context) {
	defer close(s.out)
	defer s.close()
	for {
		orders := s.tap.orders
		if s.read != 0 {
			orders = nil
		}
		select {
		case <-s.consumer.StopChan():
			if s.read != 0 {
				s.tap.endRead(s.read, "", false)
			}
			return
		case <-orders:
			if err := s.obey(ctx); err != nil {
				s.end(ctx, err)
				return
			}
		case e, open := <-s.server.ResultChan():
			if !open {
				s.end(ctx, nil)
				return
			}
			if e.Type == watch.Error {
				s.end(ctx, apierrors.FromObject(e.Object))
				s.send(e)
				return
			}
			s.note(e)
			s.send(e)
		}
	}
}

func (s *stream) obey(ctx context.Context) error {
	var expire bool
	if s.tap.note(func() { expire = s.tap.expire }); expire {
		s.send(watch.Event{Type: watch.Error, Object: new(errBehind.Status())})
		return errBehind
	}
	if s.bookmarkDue || !protocol.Ordered(s.at) {
		return nil
	}
	s.bookmarkDue = true
	s.close()
	return s.open(ctx, metav1.ListOptions{ResourceVersion: s.at, TimeoutSeconds: new(int64(briefWatch / time.Second)), AllowWatchBookmarks: true})
}

// note comes before the event is passed on, so the store is never further than the tap.
func (s *stream) note(e watch.Event) {
	obj, err := meta.Accessor(e.Object)
	if err != nil {
		return
	}
	t, bookmark := s.tap, e.Type == watch.Bookmark
	if s.read != 0 {
		if !bookmark || obj.GetAnnotations()[metav1.InitialEventsAnnotationKey] != "true" {
			return
		}
		t.endRead(s.read, obj.GetResourceVersion(), true)
		t.note(func() { t.lag = lag{opened: time.Now()} })
		s.read = 0
	}
	s.at, s.bookmarkDue = obj.GetResourceVersion(), s.bookmarkDue && !bookmark
	t.note(func() {
		t.lag.heard, t.lag.bookmarks = time.Now(), t.lag.bookmarks || bookmark
		if t.passLocked(s.at); !bookmark {
			t.changed = s.at
		}
	})
}
