package layout

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/kube/ringlookup"
	"github.com/ringshard/ringshard/internal/kube/wakeup"
	"github.com/ringshard/ringshard/internal/ring/placement"
)

const retryPeriod = 2 * time.Second

// Source turns the rings that the membership sees into layouts, which takes discovery requests.
type Source struct {
	lookup ringlookup.Lookup
	log    logr.Logger
	// whole is the mode of this process, whatever the ring says by now.
	whole  bool
	latest atomic.Pointer[Layout]
	// known is closed with the first layout of a ring that the membership has seen.
	known   chan struct{}
	offered chan struct{}

	mu   sync.Mutex
	ring *v1alpha1.ControllerRing
	// stale says that the resources must be looked up again, even if the spec has not changed.
	stale   bool
	lastErr error
}

// NewSource returns a Source that has no layout yet.
func NewSource(lookup ringlookup.Lookup, whole bool, log logr.Logger) *Source {
	return &Source{lookup: lookup, whole: whole, log: log, known: make(chan struct{}), offered: make(chan struct{}, 1)}
}

// Prime makes a layout before Run, for a cache that must know at once which types are the ring's.
func (l *Source) Prime(ctx context.Context, ring *v1alpha1.ControllerRing) error {
	resolved, err := l.resolve(ctx, ring, true)
	if resolved == nil {
		return err
	}
	l.latest.Store(newLayout(ring, resolved.InMode(l.whole), nil))
	l.stale = err != nil
	return nil
}

// Current returns nil until the ring has been seen.
func (l *Source) Current() *Layout { return l.latest.Load() }

// Wait returns the current layout, once there is one.
func (l *Source) Wait(ctx context.Context) (*Layout, error) {
	select {
	case <-l.known:
		return l.Current(), nil
	case <-ctx.Done():
		return nil, errors.Join(errors.New("waiting for the ControllerRing to exist"), context.Cause(ctx))
	}
}

// Problem says why part of the ring cannot be used, or returns nil.
func (l *Source) Problem() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lastErr
}

// Offer takes the latest ring, and does not block.
func (l *Source) Offer(ring *v1alpha1.ControllerRing) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if ring == nil || ring == l.ring {
		return
	}
	l.ring = ring
	wakeup.Send(l.offered)
}

// Refresh looks the ring's resources up again, for one that may have been installed since.
func (l *Source) Refresh() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stale = true; l.ring != nil {
		wakeup.Send(l.offered)
	}
}

// Run calls changed after each new layout, and tries again while either fails.
func (l *Source) Run(ctx context.Context, changed func(context.Context) error) {
	markKnown := sync.OnceFunc(func() { close(l.known) })
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.offered:
		case <-retry:
		}
		l.mu.Lock()
		ring, stale, before := l.ring, l.stale, l.lastErr
		l.stale = false
		l.mu.Unlock()

		resolved, err := l.resolve(ctx, ring, stale || before != nil)
		// A resource that could not be looked up has not left the ring.
		if resolved != nil {
			l.latest.Store(newLayout(ring, resolved.InMode(l.whole), l.Current()))
			markKnown()
			err = errors.Join(err, changed(ctx))
		}
		l.mu.Lock()
		l.lastErr = err
		l.mu.Unlock()

		if retry = nil; err != nil {
			retry = time.After(retryPeriod)
			if before == nil || before.Error() != err.Error() {
				l.log.Info("Part of the ring cannot be used yet", "reason", err.Error())
			}
		}
	}
}

// resolve spares a change of the ring's status the discovery requests.
func (l *Source) resolve(ctx context.Context, ring *v1alpha1.ControllerRing, stale bool) (*placement.Ring, error) {
	if last := l.Current(); !stale && last != nil && last.Source.UID == ring.UID && last.Source.Generation == ring.Generation {
		return last.Ring, nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return l.lookup.Resolve(ctx, ring)
}
