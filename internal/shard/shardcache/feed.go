package shardcache

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/ringshard/ringshard/internal/kube/watcherr"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shard/holdings"
	"github.com/ringshard/ringshard/internal/shard/informers"
)

// lagRecheck is how soon a list that waits for the watch is looked at again.
const lagRecheck = 20 * time.Millisecond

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
	// widened says that the view is on its way to all objects, or has them.
	widened bool
	// pageSize is that of the next list.
	pageSize  int64
	nextDelay wait.DelayFunc
}

func (f *feed) run(ctx context.Context) {
	defer f.requests.Wait()
	if err := f.nextDelay.Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		err := f.source.probe(ctx)
		f.tap.Failing(err)
		f.report(ctx, err)
		return err == nil, nil
	}); err != nil {
		return
	}

	f.view.survivor = f.survivors(ctx)
	f.follow(ctx)
	for {
		select {
		case <-ctx.Done():
			return
		case e := <-f.watch.events:
			f.change(func(v *view) { v.apply(e.kind, e.placed) })
			continue
		case err := <-f.watch.done:
			f.watchEnded(ctx, err)
		case err := <-f.list.done:
			f.listEnded(ctx, err)
		case <-f.wantChanged:
		}
		f.follow(ctx)
	}
}

func (f *feed) change(change func(*view)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(&f.view)
	f.version.Store(new(f.view.resumeAt))
	f.size.Store(int64(len(f.view.partitions)))
}

// drop removes what is no longer wanted, and returns what is.
func (f *feed) drop() *holdings.Stays {
	want := f.cache.wanted(f.widened)
	f.change(func(v *view) {
		if v.drop(want) {
			f.watch.stop()
		}
	})
	f.partitions.Store(int64(f.view.have.Partitions().Len()))
	return want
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
	if !f.widened && f.wide.Load() {
		f.widen()
	}
	want := f.drop()
	held := f.view.have.Partitions()
	missing := want.Partitions()
	if !held.Empty() && missing != held && !protocol.Ordered(f.view.resumeAt) {
		f.stale = true // Nothing would tell which is ahead, the watch or a list beside it.
		f.watch.stop()
	}
	if !f.stale {
		missing = missing.Minus(held)
		// An informer that starts late has no readers until it has everything.
		if f.HasSynced() {
			missing = nextStep(missing, f.cache.Step())
		}
	}
	if f.listing != nil && f.listing.partitions.Intersect(f.listing.stays.Same(want)).Empty() {
		f.stopListing()
	}
	if missing.Empty() {
		f.tap.Failing(nil)
	} else if f.listing == nil {
		l := &listing{partitions: missing, stays: want, pageSize: f.pageSize, known: f.view.newest()}
		f.listing = l
		f.send(ctx, &f.list, func(ctx context.Context) error { return f.source.list(ctx, l) })
	}
	if held.Empty() {
		f.tap.Idle()
	} else if f.watch.done == nil && !f.stale {
		events, from := make(chan event), f.view.resumeAt
		f.watch.events = events
		f.send(ctx, &f.watch, func(ctx context.Context) error { return f.source.watch(ctx, held, from, events) })
	}
	if !f.HasSynced() {
		f.markSynced(f.widened)
	}
}

// widen keeps what the view has until a list of everything replaces it, so handlers hear only of the rest.
func (f *feed) widen() {
	f.change(func(v *view) {
		for p := range v.have.Partitions().All() {
			v.have[p] = everyStay[p]
		}
	})
	f.widened, f.stale = true, !f.view.have.Partitions().Empty()
	f.watch.stop()
	f.stopListing()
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
	if watcherr.Expired(err) || errors.As(err, &streamError{}) && !apierrors.IsTooManyRequests(err) {
		f.relist(ctx, err)
		return
	}
	// Even with no error: client-go reports a broken connection as a watch that ends at once.
	f.watch.delay = f.nextDelay()
	f.report(ctx, err)
}

func (f *feed) relist(ctx context.Context, why error) {
	klog.FromContext(ctx).Info("The watch cannot go on, so all cached partitions are listed again", "kind", f.kind.String(), "reason", why.Error())
	f.stale = true
	f.watch.stop()
	f.stopListing() // It is of the gained partitions only.
	f.list.delay = f.nextDelay()
}

func (f *feed) listEnded(ctx context.Context, err error) {
	l := f.listing
	if err == nil && !f.stale && protocol.After(l.known, l.resourceVersion) {
		f.relist(ctx, informers.ErrRestored)
		return
	}
	if err == nil && !f.stale && f.view.lags(l) {
		f.list.stop()
		f.list.delay = lagRecheck
		f.send(ctx, &f.list, func(context.Context) error { return nil })
		return
	}
	f.stopListing()
	if err != nil {
		f.list.delay, f.pageSize = f.nextDelay(), smallerPages(f.pageSize, err)
		if f.report(ctx, err); apierrors.IsNotFound(err) {
			f.cache.markLoaded(f.informer, l.stays) // The type is gone, so no partition need wait for it.
		}
		return
	}
	want := f.drop()
	f.watch.stop()
	f.change(func(v *view) {
		if f.stale {
			v.replace(l, want)
		} else {
			v.splice(l, want)
		}
	})
	f.stale, f.pageSize = false, 0
	have := f.view.have
	f.partitions.Store(int64(have.Partitions().Len()))
	f.afterHandlers(func() { f.cache.markLoaded(f.informer, &have) })
}

func (f *feed) report(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		f.source.onError(ctx, err)
	}
}
