package shardcache

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/ringshard/ringshard/internal/kube/watcherr"
	"github.com/ringshard/ringshard/internal/ring/partition"
)

var cachedObjects = prometheus.NewGaugeVec(prometheus.GaugeOpts{
	Name: "ringshard_shard_cached_objects",
	Help: "Objects in this shard's partitioned cache.",
}, []string{"ring", "kind"})

func init() { metrics.Registry.MustRegister(cachedObjects) }

// lagRecheck is how soon a list that waits for the watch is looked at again.
const lagRecheck = 20 * time.Millisecond

// retryDelays returns growing delays. The cap is low because a partition that cannot be loaded is
// reconciled by nobody.
func retryDelays() wait.DelayFunc {
	backoff := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: math.MaxInt, Cap: 2 * time.Second}
	return backoff.DelayWithReset(clock.RealClock{}, time.Minute)
}

// request is a list or a watch that runs beside the feed's goroutine.
type request struct {
	cancel context.CancelFunc
	// done, like events, is nil while no request runs.
	done   chan error
	events chan event
	// delay is waited before the next request.
	delay time.Duration
}

// stop abandons the request: nothing more of it is read.
func (r *request) stop() {
	if r.cancel != nil {
		r.cancel()
	}
	*r = request{}
}

// feed keeps an informer's view current. Its goroutine is the only one that changes the view. Lists
// run beside the watch, so loading a partition does not delay the events of those already held.
type feed struct {
	*informer
	requests    sync.WaitGroup
	list, watch request
	listing     *listing
	// stale is set from when the watch has expired until everything has been listed again.
	stale bool
	// unlabelled says that objects with no label are cached too.
	unlabelled bool
	// round is that of the latest list.
	round int
	// brief says that the watch is one that ends soon, for the bookmark that comes before its end.
	brief bool
	// broken says that the last watch ended before watchUntil, so the API server may have been restarted.
	broken     bool
	watchUntil time.Time
	// pageSize is that of the next list.
	pageSize int64
	// relisted are closed when the next list has been taken in.
	relisted  []chan struct{}
	nextDelay wait.DelayFunc
	gauge     prometheus.Gauge
}

func newFeed(i *informer) *feed {
	return &feed{
		informer:  i,
		nextDelay: retryDelays(),
		gauge:     cachedObjects.WithLabelValues(i.cache.ring, i.kind.String()),
	}
}

func (f *feed) run(ctx context.Context) {
	defer f.requests.Wait()
	defer func() { f.gauge.Sub(float64(len(f.view.partitions) + len(f.view.common))) }()
	if err := f.nextDelay.Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		err := f.source.probe(ctx)
		f.cache.setProblem(f.informer, err)
		f.report(ctx, err)
		return err == nil, nil
	}); err != nil {
		return
	}

	f.follow(ctx)
	for {
		select {
		case <-ctx.Done():
			return
		case e := <-f.watch.events:
			if f.take(e); e.kind != watch.Bookmark || !f.brief {
				continue
			}
			f.brief = false
			f.watch.stop()
		case o := <-f.orders:
			f.watch.stop()
			if f.brief = o.relisted == nil; !f.brief {
				f.stale, f.relisted = true, append(f.relisted, o.relisted)
				f.stopListing()
			}
		case err := <-f.watch.done:
			f.watchEnded(ctx, err)
		case err := <-f.list.done:
			f.listEnded(ctx, err)
		case <-f.wantChanged:
		}
		f.follow(ctx)
	}
}

func (f *feed) take(e event) {
	if e.kind == opened {
		f.broken = false
		f.cache.noteWatch(f.informer, func(l *lag) { l.opened = time.Now() })
		return
	}
	f.cache.noteWatch(f.informer, func(l *lag) { l.heard, l.bookmarks = time.Now(), l.bookmarks || e.kind == watch.Bookmark })
	f.change(func(v *view) { v.apply(e.kind, e.placed) })
	if e.kind != watch.Bookmark {
		f.latest.Store(new(e.GetResourceVersion()))
	}
}

func (f *feed) change(change func(*view)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	commonBefore := len(f.view.common)
	change(&f.view)
	size := int64(len(f.view.partitions))
	f.gauge.Add(float64(size - f.size.Swap(size)))
	f.gauge.Add(float64(len(f.view.common) - commonBefore))
}

// drop removes what is no longer wanted, and returns what is.
func (f *feed) drop() (_ *Stays, round int) {
	want, round := f.cache.wanted()
	f.change(func(v *view) {
		if v.drop(want) {
			f.watch.stop()
		}
	})
	f.held.Store(int64(f.view.have.Held().Len()))
	return want, round
}

// nextStep returns the partitions to list next. What arrives all at once, as after a crash, opens a step
// at a time. A step of the sharder's is not split, though it went by another shard's estimate.
func nextStep(missing partition.Set, step int) partition.Set {
	if step == 0 {
		return missing
	}
	steps := max(1, (missing.Len()+step/2)/step)
	return missing.Highest((missing.Len() + steps - 1) / steps)
}

// follow starts the requests that bring the view to what is wanted.
func (f *feed) follow(ctx context.Context) {
	want, round := f.drop()
	held := f.view.have.Held()
	if !f.HasSynced() && !held.Empty() && f.round != round {
		f.stale = true // A barrier has passed it by, and its list may be from before what that waited for.
	}
	if now := !f.cache.whole && f.cache.owner.KeepsUnlabelled(f.kind); now != f.unlabelled {
		f.unlabelled, f.stale = now, f.stale || !held.Empty()
		f.watch.stop()
		f.stopListing()
	}
	missing := want.Held()
	if !held.Empty() && missing != held && !ordered(f.view.resumeAt) {
		f.stale = true // Nothing would tell which is ahead, the watch or a list beside it.
		f.watch.stop()
	}
	if !f.stale {
		missing = missing.Minus(held)
		// An informer that starts late has no readers until it has everything.
		if f.HasSynced() {
			missing = nextStep(missing, f.cache.owner.Step())
		}
	}
	if f.listing != nil && f.listing.partitions.Intersect(f.listing.stays.same(want)).Empty() {
		f.stopListing()
	}
	if missing.Empty() {
		f.cache.setProblem(f.informer, nil)
	} else if f.listing == nil {
		l := &listing{partitions: missing, unlabelled: f.unlabelled, stays: want, round: round, pageSize: f.pageSize, known: f.view.newest()}
		f.listing = l
		f.send(ctx, &f.list, func(ctx context.Context) error { return f.source.list(ctx, l) })
	}
	if held.Empty() {
		f.cache.noteWatch(f.informer, func(l *lag) { *l = lag{} })
	} else if f.watch.done == nil {
		f.cache.noteWatch(f.informer, func(l *lag) { l.asked(time.Now()) })
		if !f.stale {
			f.startWatch(ctx, held)
		}
	}
	if !f.HasSynced() && f.cache.markSynced(f.informer, &f.view.have, f.round) {
		f.markSynced()
	}
}

func (f *feed) startWatch(ctx context.Context, held partition.Set) {
	events, from, duration := make(chan event), f.view.resumeAt, wait.Jitter(minWatchTime, 1)
	if f.brief {
		duration = briefWatch
	}
	to, broken, known := f.source.only(held, f.unlabelled), f.broken, f.view.newest()
	f.watch.events, f.watchUntil = events, time.Now().Add(duration.Truncate(time.Second))
	f.send(ctx, &f.watch, func(ctx context.Context) error {
		if broken {
			if err := f.source.checkVersion(ctx, known); err != nil {
				return err
			}
		}
		return f.source.watch(ctx, to, from, duration, events)
	})
}

func (f *feed) send(ctx context.Context, r *request, do func(context.Context) error) {
	ctx, r.cancel = context.WithCancel(ctx)
	done, delay := make(chan error, 1), r.delay
	r.done = done
	f.requests.Go(func() {
		select {
		case <-ctx.Done():
		case <-time.After(delay):
			done <- do(ctx)
		}
	})
}

func (f *feed) stopListing() {
	f.list.stop()
	f.listing = nil
}

func (f *feed) watchEnded(ctx context.Context, err error) {
	f.watch.stop()
	f.brief, f.broken = false, f.broken || time.Now().Before(f.watchUntil)
	f.cache.noteWatch(f.informer, func(l *lag) { l.ended(time.Now(), err) })
	if watcherr.Expired(err) {
		f.relist(ctx, err)
		return
	}
	// Even with no error: client-go reports a broken connection as a watch that ends at once.
	f.watch.delay = f.nextDelay()
	f.report(ctx, err)
}

func (f *feed) relist(ctx context.Context, why error) {
	klog.FromContext(ctx).Info("The watch has expired, so all held partitions are listed again", "kind", f.kind.String(), "reason", why.Error())
	f.stale = true
	f.watch.stop()
	f.stopListing() // It is of the gained partitions only.
	f.list.delay = f.nextDelay()
}

func (f *feed) listEnded(ctx context.Context, err error) {
	l := f.listing
	if err == nil && !f.stale && after(l.known, l.resourceVersion) {
		f.relist(ctx, errRestored)
		return
	}
	if err == nil && !f.stale && f.view.lags(l) {
		f.list.stop()
		f.list.delay = lagRecheck
		f.send(ctx, &f.list, func(context.Context) error { return nil })
		return
	}
	f.stopListing()
	f.cache.setProblem(f.informer, err)
	if err != nil {
		f.list.delay, f.pageSize = f.nextDelay(), smallerPages(f.pageSize, err)
		f.report(ctx, err)
		return
	}
	want, _ := f.drop()
	f.watch.stop()
	f.change(func(v *view) {
		if f.stale {
			v.replace(l, want)
		} else {
			v.splice(l, want)
		}
	})
	f.broken = f.broken && !f.stale
	f.stale, f.round, f.pageSize = false, l.round, 0
	for _, waiting := range f.relisted {
		close(waiting)
	}
	f.relisted = nil
	have := f.view.have
	f.held.Store(int64(have.Held().Len()))
	f.afterHandlers(func() { f.cache.markLoaded(f.informer, &have) })
}

func (f *feed) report(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		f.onError(ctx, err)
	}
}
