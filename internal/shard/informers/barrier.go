package informers

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/features"
	"k8s.io/utils/clock"

	"github.com/ringshard/ringshard/internal/ring/protocol"
)

const (
	// patience is how long a barrier waits for a watch that needs no help.
	patience = 200 * time.Millisecond
	// bookmarkWait is how long it waits for a bookmark, before it has the informer read everything again.
	bookmarkWait = 5 * time.Second
	// few objects are sooner compared with a list than a bookmark comes.
	few = 200
)

// Check returns an error if stores do not say how far they have come.
func Check() error {
	if !features.FeatureGates().Enabled(features.AtomicFIFO) {
		return errors.New("client-go's feature AtomicFIFO is off, so a shard cannot tell when its cache has what another wrote: unset KUBE_FEATURE_AtomicFIFO")
	}
	return nil
}

// RetryDelays returns growing delays. The cap is low because a partition that cannot be loaded is
// reconciled by nobody.
func RetryDelays() wait.DelayFunc {
	backoff := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: math.MaxInt, Cap: 2 * time.Second}
	return backoff.DelayWithReset(clock.RealClock{}, time.Minute)
}

// CatchUp is the barrier. It returns once every store has the writes up to the given versions, or ctx has
// ended. If those do not account for all that matter, it waits for every write up to now instead.
func (s *Set) CatchUp(ctx context.Context, written protocol.Versions, accounted bool) {
	var running sync.WaitGroup
	defer running.Wait()
	for _, i := range s.all() {
		b := &barrier{Informer: i, written: written[i.Resource.GroupResource().String()], accounted: accounted && !i.Resource.Empty()}
		if i.note(func() { b.before = i.reads }); !i.Partial() && !b.passed() {
			running.Go(func() { b.wait(ctx) })
		}
	}
}

// Seen raises each resource's version to that of its latest event. The next owner of a partition then
// never sees less than this shard did, even of what was written by a client that Ringshard cannot follow.
func (s *Set) Seen(versions protocol.Versions) {
	for _, i := range s.all() {
		i.note(func() { versions.Raise(i.Resource.GroupResource().String(), i.changed) })
	}
}

// barrier is the wait for one informer.
type barrier struct {
	*Informer
	written   string
	accounted bool
	// before is the latest read that began before the barrier.
	before  int
	present snapshot
}

func (b *barrier) wait(ctx context.Context) {
	b.note(func() { b.awaited++ })
	defer b.note(func() { b.awaited-- })
	passes := func(limit time.Duration, otherwise func() bool) bool {
		for began := time.Now(); !b.passed(); {
			waited := time.Since(began)
			if waited >= limit || !otherwise() {
				return false
			}
			select {
			case <-ctx.Done():
				return true
			case <-time.After(min(time.Millisecond+waited/8, 100*time.Millisecond)):
			}
		}
		return true
	}
	waiting := func() bool { return true }
	if passes(math.MaxInt64, func() bool { return !b.HasSynced() }) || b.accounted && passes(patience, waiting) || !b.readPresent(ctx) {
		return
	}
	if protocol.Ordered(b.present.version) && passes(bookmarkWait, func() bool { b.order(false); return true }) {
		return
	}
	if !b.passed() {
		b.order(true)
		passes(math.MaxInt64, waiting)
	}
}

// readPresent reports whether there is still something to wait for.
func (b *barrier) readPresent(ctx context.Context) bool {
	limit := int64(1)
	if len(b.GetStore().ListKeys()) < few {
		limit = few
	}
	var err error
	_ = RetryDelays().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		b.present, err = b.Tap.present(ctx, limit)
		b.Failing(err)
		limit = 1 // The objects may be too large to come in time.
		return err == nil || apierrors.IsNotFound(err) || b.passed(), nil
	})
	b.Failing(nil) // The informer's own requests say whether that lasts.
	return err == nil && ctx.Err() == nil
}

func (b *barrier) passed() bool {
	if b.IsStopped() {
		return true
	}
	// A transform can drop the version. The reflector's is ahead of the store by a moment at most.
	synced, at := b.HasSynced(), b.GetStore().LastStoreSyncResourceVersion()
	if at == "" {
		at = b.LastSyncResourceVersion()
	}
	b.mu.Lock()
	readSince, failed := b.reads > b.before, !b.reading && b.complete < max(b.reads, 1)
	takenIn, gone := b.complete > b.before && at == b.Tap.passed, readSince && apierrors.IsNotFound(b.listErr)
	b.mu.Unlock()
	switch {
	case !synced:
		// It has no readers before it has read everything, so it is enough that it does so from now on.
		return readSince || failed
	case takenIn, gone:
		return true
	case b.accounted && (at == "" || protocol.Ordered(at) && protocol.Reached(at, cmp.Or(b.written, at))):
		return true
	default:
		return b.present.version != "" && protocol.Reached(at, b.present.version) || b.equalsPresent()
	}
}

func (b *barrier) equalsPresent() bool {
	if b.present.objects == nil || len(b.GetStore().ListKeys()) != len(b.present.objects) {
		return false
	}
	for name, version := range b.present.objects {
		if obj := b.Get(name.AsNamespacedName()); obj == nil || version == "" || !protocol.Reached(obj.GetResourceVersion(), version) {
			return false
		}
	}
	return true
}
