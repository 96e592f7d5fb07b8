package informers

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/watchlist"
	"k8s.io/utils/ptr"

	"github.com/ringshard/ringshard/internal/kube/wakeup"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// briefWatch gets a bookmark after about a second: the API server sends one two seconds before a
// watch ends. Otherwise a quiet watch gets one a minute.
const briefWatch = 3 * time.Second

var (
	// ErrRestored ends a watch that would wait in silence for a version that the API server once gave out.
	ErrRestored = apierrors.NewResourceExpired("the API server's resource versions have run backwards, as after a restore of etcd")
	errBehind   = apierrors.NewResourceExpired("the watch cannot show that it has what another shard wrote")
)

// Tap is an informer's way to the API server. It makes each read of all objects a consistent one, and
// passes all else on. A read is a list with all its pages, or the initial events of a watch.
type Tap struct {
	// Direct is the same way, for requests that do not feed the store.
	Direct toolscache.ListerWatcherWithContext
	// Begin says that the informer runs. Its first request does so too.
	Begin     func()
	recovered func()
	// orders wakes the open watch, to ask for a bookmark or to expire.
	orders chan struct{}

	mu    sync.Mutex
	began time.Time
	// Reads are numbered from 1. reads is the latest, and complete the latest that has succeeded.
	reads, complete int
	reading         bool
	// passed is the version that was last passed on, and newest the highest. changed is that of the latest event.
	passed, newest, changed string
	// expire holds until the next read. broken says that a watch has failed, so the API server may have been restarted.
	expire, broken bool
	// listErr is that of the reads which have failed since failingSince, and watchErr that of the latest attempt to watch.
	listErr, watchErr error
	failingSince      time.Time
	lag               lag
	// awaited counts the barriers that wait for the informer.
	awaited int
}

// IsWatchListSemanticsUnSupported tells a reflector what it would have asked the informer's own way.
func (t *Tap) IsWatchListSemanticsUnSupported() bool {
	return watchlist.DoesClientNotSupportWatchListSemantics(t.Direct)
}

func newTap(lw toolscache.ListerWatcher, begin, recovered func()) *Tap {
	t := &Tap{Direct: toolscache.ToListerWatcherWithContext(lw), recovered: recovered, orders: make(chan struct{}, 1)}
	t.Begin = sync.OnceFunc(func() {
		t.note(func() { t.began = time.Now() })
		begin()
	})
	return t
}

func (t *Tap) note(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
}

// Idle says that the informer needs no request for now, so that none of its past failures count.
func (t *Tap) Idle() { t.note(func() { t.lag, t.watchErr = lag{}, nil }) }

// Failing takes the error that keeps the informer from reading, or nil.
func (t *Tap) Failing(err error) {
	t.mu.Lock()
	before := t.listErr
	if t.listErr = err; before == nil {
		t.failingSince = time.Now()
	}
	t.mu.Unlock()
	if before != nil && err == nil {
		t.recovered()
	}
}

func (t *Tap) beginRead() (read int) {
	t.note(func() {
		t.reads++
		read, t.reading, t.expire = t.reads, true, false
	})
	return read
}

// endRead takes no version if the read has failed.
func (t *Tap) endRead(read int, version string, succeeded bool) {
	t.note(func() {
		if t.reading = t.reading && read != t.reads; succeeded {
			t.complete = max(t.complete, read)
			t.passLocked(version)
		}
	})
	if succeeded {
		t.Failing(nil)
	}
}

func (t *Tap) passLocked(version string) {
	if t.passed = version; protocol.Newer(version, t.newest) {
		t.newest = version
	}
}

// List implements toolscache.Lister.
func (t *Tap) List(opts metav1.ListOptions) (runtime.Object, error) {
	return t.ListWithContext(context.Background(), opts)
}

// Watch implements toolscache.Watcher.
func (t *Tap) Watch(opts metav1.ListOptions) (watch.Interface, error) {
	return t.WatchWithContext(context.Background(), opts)
}

// ListWithContext implements toolscache.ListerWithContext.
func (t *Tap) ListWithContext(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
	t.Begin()
	var read int
	if opts.Continue == "" {
		read = t.beginRead()
	} else {
		t.note(func() { read = t.reads })
	}
	if opts.ResourceVersion != "" {
		// An API server that lags could answer that. It would not have made pages either.
		opts.ResourceVersion, opts.Limit = "", 0
	}
	list, err := t.Direct.ListWithContext(ctx, opts)
	if err != nil {
		if t.endRead(read, "", false); ctx.Err() != context.Canceled {
			t.Failing(err)
		}
		return nil, err
	}
	page, err := meta.ListAccessor(list)
	if err == nil && page.GetContinue() == "" {
		t.endRead(read, page.GetResourceVersion(), true)
	}
	return list, err
}

// WatchWithContext implements toolscache.WatcherWithContext.
func (t *Tap) WatchWithContext(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	t.Begin()
	s := &stream{tap: t, out: make(chan watch.Event), at: opts.ResourceVersion}
	var err error
	if ptr.Deref(opts.SendInitialEvents, false) {
		opts.ResourceVersion, s.read = "", t.beginRead()
	} else {
		t.note(func() { t.lag.asked(time.Now()) })
		err = t.resumable(ctx)
	}
	if err == nil {
		err = s.open(ctx, opts)
	}
	if err != nil {
		s.end(ctx, err)
		return nil, err
	}
	s.consumer = watch.NewProxyWatcher(s.out)
	go s.forward(ctx)
	return s.consumer, nil
}

// resumable returns why the informer must read everything again, or nil.
func (t *Tap) resumable(ctx context.Context) error {
	t.mu.Lock()
	expire, broken, newest := t.expire, t.broken, t.newest
	t.mu.Unlock()
	if expire {
		return errBehind
	}
	if !broken {
		return nil
	}
	// If this fails, the watch says why.
	if present, err := t.present(ctx, 1); err == nil && protocol.After(newest, present.version) {
		t.note(func() { t.newest, t.changed = "", "" })
		return ErrRestored
	}
	return nil
}

// snapshot is the first page of a consistent list.
type snapshot struct {
	version string
	// objects has the version of each one. It is nil if there are more.
	objects map[toolscache.ObjectName]string
}

// present also brings the API server's own cache up to date, and so its bookmarks.
func (t *Tap) present(ctx context.Context, limit int64) (now snapshot, _ error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	list, err := t.Direct.ListWithContext(ctx, metav1.ListOptions{Limit: limit})
	if err != nil {
		return now, err
	}
	page, err := meta.ListAccessor(list)
	if err != nil {
		return now, err
	}
	if now.version = page.GetResourceVersion(); page.GetContinue() != "" {
		return now, nil
	}
	now.objects = map[toolscache.ObjectName]string{}
	return now, meta.EachListItem(list, func(item runtime.Object) error {
		obj, err := meta.Accessor(item)
		if err == nil {
			now.objects[toolscache.MetaObjectToName(obj)] = obj.GetResourceVersion()
		}
		return err
	})
}

func (t *Tap) order(expire bool) {
	t.note(func() { t.expire = t.expire || expire })
	wakeup.Send(t.orders)
}
