package holdings

import (
	"context"

	"github.com/ringshard/ringshard/internal/kube/wakeup"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/shard/background"
	"github.com/ringshard/ringshard/internal/shard/caller"
)

// Work is something that runs in a spot, and keeps its partition and its namespace from being reported free until End.
type Work struct {
	holdings *Holdings
	spot     Spot
	// space is the stay of the namespace, and site is nil unless the work is a reconcile.
	stay, space *stay
	site        *site
	life        context.Context
	mark        *background.Mark
	spawned     bool
}

type workKey struct{}

// Of returns the work that ctx was made for, or nil.
func Of(ctx context.Context) *Work {
	w, _ := ctx.Value(workKey{}).(*Work)
	return w
}

// Reconcile describes one that is to begin.
type Reconcile struct {
	Spot
	Debt Debt
	// Tidy says that the reconciler ends what it has started for an object when that leaves.
	Tidy bool
}

// Begin returns nil unless the reconcile may start.
func (h *Holdings) Begin(r Reconcile) *Work {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.State().Admits(r.Spot, r.Debt) {
		return nil
	}
	life := &h.lives[r.Partition]
	if life.cancel == nil {
		*life = newLifetime()
	}
	w := h.beginLocked(r.Spot, life.Context)
	w.stay.begun++
	w.space.begun++
	if w.site, w.mark = h.sites.begin(r.Spot, r.Tidy); len(h.sites.at) > h.sites.limit {
		wakeup.Send(h.toExamine)
	}
	return w
}

func (h *Holdings) beginLocked(spot Spot, life context.Context) *Work {
	w := &Work{holdings: h, spot: spot, stay: h.stays[spot.Partition], space: h.spaceLocked(spot.Namespace), life: life, mark: background.Manager}
	w.stay.running++
	w.space.running++
	return w
}

// Spawn begins work that runs until it is cancelled, which it is when the partition has to drain. It
// stands in the way of no move. w must still be running, for a cluster-scoped object.
func (w *Work) Spawn() *Work {
	w.holdings.mu.Lock()
	defer w.holdings.mu.Unlock()
	w.stay.spawned++
	spawned := &Work{holdings: w.holdings, spot: w.spot, stay: w.stay, space: w.space, life: w.stay.endless, mark: background.Manager, spawned: true}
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
		w.space.running--
	}
	if w.site != nil {
		w.site.running--
	}
	if !s.busy() && (s.phase >= draining || h.grant.Fenced) || !w.space.busy() && w.space.phase >= draining {
		h.advanceLocked()
		h.opts.Changed()
	}
}

// Partition returns the partition that the work is in.
func (w *Work) Partition() int { return w.spot.Partition }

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
// or namespace has left. Any other write may concern every partition, and holds none.
func (h *Holdings) BeginWrite(ctx context.Context) (Write, error) {
	by, labels := Of(ctx), background.Current()
	h.mu.Lock()
	defer h.mu.Unlock()
	held := func(spot Spot) bool { return h.stays[spot.Partition] != nil && h.hasSpaceLocked(spot.Namespace) }
	byContext := by != nil && by.holdings == h
	spot, byGoroutine := h.sites.marked[labels]
	// A program may keep the context of one reconcile, and use it in others.
	switch {
	case byContext && held(by.spot) && (by.stay.busy() && by.space.busy() || !byGoroutine || !held(spot)):
		spot = by.spot
	case byGoroutine && held(spot):
	case byContext, byGoroutine && h.grant.Stopping:
		return Write{}, ErrLeft
	default:
		if labels == (background.Labels{}) && h.lastID > 0 && h.offers.stray.What == "" {
			h.offers.stray = Obstacle{"a write from outside any reconcile, webhook or runnable " + caller.Here(), "the program writes only from those"}
			h.opts.Log.Info("This shard cannot tell which object a write is for, so it lets no partition go until it stops", "cause", h.offers.stray.What)
		}
		return Write{Partitions: h.present(), Life: h.anywhere, End: func() {}}, nil
	}
	grace := h.stays[spot.Partition].grace
	return Write{Partitions: partition.Of(spot.Partition), InWork: true, Life: grace, End: h.beginLocked(spot, grace).End}, nil
}
