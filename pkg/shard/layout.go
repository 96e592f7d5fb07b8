package shard

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/kube/wakeup"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/placement"
)

const layoutRetryPeriod = 2 * time.Second

// layout is a ring as this shard works by it. It is not changed once published.
type layout struct {
	*placement.Ring
	uid types.UID
	// unlabelled are the controlled kinds that were added while this shard ran, until the ring is
	// Ready. They are read from the complete cache, or a List would miss children.
	unlabelled []schema.GroupKind
}

// sharded reports whether the kind is read from the sharded cache.
func (l *layout) sharded(kind schema.GroupKind) bool {
	return l.Kind(kind) != nil && !slices.Contains(l.unlabelled, kind)
}

func (l *layout) labelOf(obj metav1.Object) (int, bool) {
	return partition.ParseLabel(obj.GetLabels()[l.Label])
}

// partitionOf goes by obj's name wherever that is enough, since anyone can edit a label. kind may be nil.
func (l *layout) partitionOf(kind *placement.Kind, obj metav1.Object) (int, bool) {
	switch {
	case kind == nil:
		return 0, false
	case l.FollowsOwner(kind):
		return l.labelOf(obj)
	default:
		return l.OwnKey(kind, obj.GetNamespace(), obj.GetName()).Partition(l.Partitions), true
	}
}

// nextLayout returns the layout of ring, whose resources are resolved, for a shard that had previous.
func nextLayout(previous *layout, ring *v1alpha1.ControllerRing, resolved *placement.Ring) *layout {
	next := &layout{Ring: resolved, uid: ring.UID}
	ready := meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionReady)
	if previous == nil || ready != nil && ready.Status == metav1.ConditionTrue && ready.ObservedGeneration == ring.Generation {
		return next
	}
	for _, kind := range resolved.Kinds {
		if !kind.Main && !previous.sharded(kind.GroupKind) {
			next.unlabelled = append(next.unlabelled, kind.GroupKind)
		}
	}
	return next
}

// layouts turns the rings that the membership sees into layouts, which takes discovery requests.
type layouts struct {
	mapper meta.RESTMapper
	log    logr.Logger
	latest atomic.Pointer[layout]
	// known is closed with the first layout.
	known   chan struct{}
	offered chan struct{}

	mu      sync.Mutex
	ring    *v1alpha1.ControllerRing
	lastErr error
}

func newLayouts(mapper meta.RESTMapper, log logr.Logger) *layouts {
	return &layouts{mapper: mapper, log: log, known: make(chan struct{}), offered: make(chan struct{}, 1)}
}

// current returns nil until the ring has been seen.
func (l *layouts) current() *layout { return l.latest.Load() }

func (l *layouts) wait(ctx context.Context) (*layout, error) {
	if current := l.current(); current != nil {
		return current, nil
	}
	select {
	case <-l.known:
		return l.current(), nil
	case <-ctx.Done():
		return nil, errors.Join(errors.New("waiting for the ControllerRing to exist"), context.Cause(ctx))
	}
}

func (l *layouts) problem() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lastErr
}

func (l *layouts) offer(ring *v1alpha1.ControllerRing) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if ring == l.ring {
		return
	}
	l.ring = ring
	wakeup.Send(l.offered)
}

// run calls changed after each new layout, and tries again while either step fails.
func (l *layouts) run(ctx context.Context, changed func(context.Context) error) {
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
			l.latest.Store(nextLayout(l.current(), ring, resolved))
			markKnown()
			err = errors.Join(err, changed(ctx))
		}
		l.mu.Lock()
		l.lastErr = err
		l.mu.Unlock()

		if retry = nil; err != nil {
			retry = time.After(layoutRetryPeriod)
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
