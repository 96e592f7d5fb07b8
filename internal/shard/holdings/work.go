package holdings

import (
	"context"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/shard/background"
	"github.com/ringshard/ringshard/internal/shard/caller"
)

// Work is something that runs in a partition, and keeps it from being reported free until End.
type Work struct {
	holdings *Holdings
	stay     *stay
	life     context.Context
	mark     *background.Mark
	spawned  bool
}

type workKey struct{}

// Of returns the work that ctx was made for, or nil.
func Of(ctx context.Context) *Work {
	w, _ := ctx.Value(workKey{}).(*Work)
	return w
}

// Reconcile describes one that is to begin.
type Reconcile struct {
	Partition int
	// Owed says that an offered partition cannot move before it has run.
	Owed bool
	// Tidy says that the reconciler ends what it has started for an object when that leaves.
	Tidy bool
}

// Begin returns nil unless the reconcile may start.
func (h *Holdings) Begin(r Reconcile) *Work {
	h.mu.Lock()
	defer h.mu.Unlock()
	p := r.Partition
	if state := h.State(); !state.Open.Has(p) && (!r.Owed || !state.Offered.Has(p)) {
		return nil
	}
	if h.sites[p] == nil {
		s := &site{life: newLifetime(), mark: background.NewMark(), tidyMark: background.NewMark()}
		h.sites[p], h.marked[s.mark.Labels], h.marked[s.tidyMark.Labels] = s, p, p
	}
	h.stays[p].begun++
	w := h.beginLocked(h.stays[p], h.sites[p].life.Context)
	if w.mark = h.sites[p].mark; r.Tidy {
		w.mark = h.sites[p].tidyMark
	}
	return w
}

func (h *Holdings) beginLocked(s *stay, life context.Context) *Work {
	s.running++
	return &Work{holdings: h, stay: s, life: life, mark: background.Manager}
}

// Spawn begins work that runs until it is cancelled, which it is when the partition has to drain. It
// stands in the way of no move. w must still be running.
func (w *Work) Spawn() *Work {
	w.holdings.mu.Lock()
	defer w.holdings.mu.Unlock()
	w.stay.spawned++
	spawned := &Work{holdings: w.holdings, stay: w.stay, life: w.stay.endless, mark: background.Manager, spawned: true}
	if w.life.Err() != nil {
		spawned.life = w.life
	}
	return spawned
}

// End must be called once.
func (w *Work) End() {
	h, s := w.holdings, w.stay
	h.mu.Lock()
	defer h.mu.Unlock()
	if w.spawned {
		s.spawned--
	} else {
		s.running--
	}
	if !s.busy() && (s.phase >= draining || h.grant.Fenced) {
		h.advanceLocked()
		h.opts.Changed()
	}
}

// Partition returns the partition that the work is in.
func (w *Work) Partition() int { return w.stay.partition }

// Life ends when the work must.
func (w *Work) Life() context.Context { return w.life }

// Labels are for the goroutine that does the work.
func (w *Work) Labels() background.Labels { return w.mark.Labels }

// Context returns a context that has the values of ctx, and ends with life, which is the work's or ends no later.
func (w *Work) Context(ctx, life context.Context) context.Context {
	return &workContext{Context: life, work: w, values: context.WithoutCancel(ctx)}
}

type workContext struct {
	context.Context
	work   *Work
	values context.Context
}

func (c *workContext) Value(key any) any {
	if key == (workKey{}) {
		return c.work
	}
	for _, from := range [...]context.Context{c.work.mark.Context, c.values} {
		if value := from.Value(key); value != nil {
			return value
		}
	}
	return c.Context.Value(key)
}

// Write is a request on its way that may change something.
type Write struct {
	// Partitions are those that it may concern.
	Partitions partition.Set
	// InWork says that it is known to be for one, which stays held until End.
	InWork bool
	// Life ends when it must be given up.
	Life context.Context
	// End must be called once it has been answered.
	End func()
}

// BeginWrite tells whose write it is by its context, or else by its goroutine. It fails for work whose partition
// has left. Any other write may concern every partition, and holds none.
func (h *Holdings) BeginWrite(ctx context.Context) (Write, error) {
	by, labels := Of(ctx), background.Current()
	h.mu.Lock()
	defer h.mu.Unlock()
	var s *stay
	byContext := by != nil && by.holdings == h
	p, byGoroutine := h.marked[labels]
	// A program may keep the context of one reconcile, and use it in others.
	switch {
	case byContext && h.stays[by.Partition()] != nil && (by.stay.busy() || !byGoroutine || h.stays[p] == nil):
		s = h.stays[by.Partition()]
	case byGoroutine && h.stays[p] != nil:
		s = h.stays[p]
	case byContext, byGoroutine && h.grant.Stopping:
		return Write{}, ErrLeft
	default:
		if labels == (background.Labels{}) && h.lastID > 0 && h.offers.stray.What == "" {
			h.offers.stray = Obstacle{"a write from outside any reconcile, webhook or runnable " + caller.Here(), "the program writes only from those"}
			h.opts.Log.Info("This shard cannot tell which object a write is for, so it lets no partition go until it stops", "cause", h.offers.stray.What)
		}
		return Write{Partitions: h.present(), Life: h.anywhere, End: func() {}}, nil
	}
	return Write{Partitions: partition.Of(s.partition), InWork: true, Life: s.grace, End: h.beginLocked(s, s.grace).End}, nil
}
