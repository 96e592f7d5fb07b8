package holdings

import (
	"context"
	"errors"

	"github.com/ringshard/ringshard/internal/ring/partition"
)

type lifetime struct {
	context.Context
	cancel context.CancelCauseFunc
}

func newLifetime(parent context.Context) lifetime {
	ctx, cancel := context.WithCancelCause(parent)
	return lifetime{ctx, cancel}
}

// stay is one unbroken time of a partition on this shard.
type stay struct {
	partition int
	id        uint64
	phase     phase
	running   int
	// work ends with an abort or with the stay, and not with a reconcile: unsharded, what a reconcile
	// starts on its context goes on. endless also ends when the drain begins.
	work, endless lifetime
}

func (s *stay) renew() {
	s.work = newLifetime(context.Background())
	s.endless = newLifetime(s.work)
}

// Work is something that runs in a partition, and keeps it from being reported free until End.
type Work struct {
	holdings *Holdings
	stay     *stay
	life     context.Context
}

type workKey struct{}

// Of returns the work that ctx was made for, or nil.
func Of(ctx context.Context) *Work {
	w, _ := ctx.Value(workKey{}).(*Work)
	return w
}

// Begin returns nil unless the partition is open.
func (h *Holdings) Begin(p int) *Work {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.State().Open.Has(p) {
		return nil
	}
	return h.beginLocked(h.stays[p], h.stays[p].work)
}

func (h *Holdings) beginLocked(s *stay, life context.Context) *Work {
	s.running++
	return &Work{holdings: h, stay: s, life: life}
}

// Spawn begins work that runs until it is cancelled, so a drain gives it no time to finish. w must
// still be running.
func (w *Work) Spawn() *Work {
	w.holdings.mu.Lock()
	defer w.holdings.mu.Unlock()
	if w.Aborted() {
		return w.holdings.beginLocked(w.stay, w.life)
	}
	return w.holdings.beginLocked(w.stay, w.stay.endless)
}

// End must be called once.
func (w *Work) End() {
	h := w.holdings
	h.mu.Lock()
	defer h.mu.Unlock()
	if w.stay.running--; w.stay.running == 0 && (w.stay.phase >= draining || h.grant.Fenced) {
		h.advanceLocked()
		h.freed()
	}
}

// Partition returns the partition that the work is in.
func (w *Work) Partition() int { return w.stay.partition }

// Aborted reports whether the work has been cancelled.
func (w *Work) Aborted() bool { return w.life.Err() != nil }

// Context returns a context that has the values of ctx, and ends when the work must.
func (w *Work) Context(ctx context.Context) context.Context {
	return workContext{Context: w.life, values: context.WithValue(context.WithoutCancel(ctx), workKey{}, w)}
}

type workContext struct {
	context.Context
	values context.Context
}

func (c workContext) Value(key any) any {
	if value := c.values.Value(key); value != nil {
		return value
	}
	return c.Context.Value(key)
}

// Write is a request on its way that may change something.
type Write struct {
	// Partitions are those that it may concern.
	Partitions partition.Set
	// Life ends when it must be given up.
	Life context.Context
	// End must be called once it has been answered.
	End func()
}

// BeginWrite fails if ctx is that of work which may no longer write. A write with any other context
// may concern every partition, and holds none.
func (h *Holdings) BeginWrite(ctx context.Context) (Write, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	by := Of(ctx)
	switch {
	case by == nil || by.holdings != h:
		return Write{Partitions: h.where(func(*stay) bool { return true }), Life: h.anywhere, End: func() {}}, nil
	case errors.Is(context.Cause(by.life), errAborted):
		return Write{}, context.Cause(by.life)
	case by.stay.work.Err() != nil:
		return Write{}, context.Cause(by.stay.work)
	default:
		return Write{Partitions: partition.Of(by.Partition()), Life: by.stay.work, End: h.beginLocked(by.stay, by.life).End}, nil
	}
}
