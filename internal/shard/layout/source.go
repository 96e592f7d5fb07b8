package layout

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/kube/wakeup"
	"github.com/ringshard/ringshard/internal/ring/placement"
)

const retryPeriod = 2 * time.Second

// Source turns the rings that the membership sees into layouts, which takes discovery requests.
type Source struct {
	mapper meta.RESTMapper
	log    logr.Logger
	latest atomic.Pointer[Layout]
	// known is closed with the first layout.
	known   chan struct{}
	offered chan struct{}

	mu      sync.Mutex
	ring    *v1alpha1.ControllerRing
	lastErr error
}

// NewSource returns a Source that has no layout yet.
func NewSource(mapper meta.RESTMapper, log logr.Logger) *Source {
	return &Source{mapper: mapper, log: log, known: make(chan struct{}), offered: make(chan struct{}, 1)}
}

// Current returns nil until the ring has been seen.
func (l *Source) Current() *Layout { return l.latest.Load() }

// Wait returns the current layout, once there is one.
func (l *Source) Wait(ctx context.Context) (*Layout, error) {
	if current := l.Current(); current != nil {
		return current, nil
	}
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
	if ring == l.ring {
		return
	}
	l.ring = ring
	wakeup.Send(l.offered)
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
		ring, before := l.ring, l.lastErr
		l.mu.Unlock()

		resolved, err := placement.Resolve(ring, l.mapper)
		// A resource that could not be looked up has not left the ring.
		if !lookupFailed(err) {
			l.latest.Store(next(l.Current(), ring, resolved))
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

// lookupFailed reports whether an error of placement.Resolve holds more than mistakes in the ring.
func lookupFailed(err error) bool {
	joined, ok := err.(interface{ Unwrap() []error })
	return ok && slices.ContainsFunc(joined.Unwrap(), func(err error) bool {
		return !meta.IsNoMatchError(err) && !errors.Is(err, placement.ErrInvalidSelector)
	})
}
