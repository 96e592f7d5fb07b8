package holdings

import (
	"context"
	"time"

	"github.com/ringshard/ringshard/internal/kube/wakeup"
)

// Advance is called when the Share has loaded something.
func (h *Holdings) Advance() { wakeup.Send(h.toLoad) }

// load opens each stay once the caches have all that earlier owners wrote, and the gates have made its requests.
func (h *Holdings) load(ctx context.Context) {
	passed := new(Stays)
	for {
		select {
		case <-ctx.Done():
			return
		case <-h.toLoad:
		}
		h.mu.Lock()
		stays, grant := h.loadingLocked(), h.grant
		h.mu.Unlock()

		ready := stays.Partitions()
		if missing := ready.Minus(stays.Same(passed)); !missing.Empty() {
			h.opts.CatchUp(ctx, grant.Written.Versions(), missing.Minus(grant.Accounted).Empty())
			passed = stays
		}
		if h.opts.Share != nil {
			ready = h.opts.Share.Loaded(stays)
		}
		if ready.Empty() || ctx.Err() != nil {
			continue
		}
		// An owner that has let go in good order dealt with all that came before its last drain.
		var since time.Time
		if ready.Minus(grant.Accounted).Empty() {
			since = time.Now().Add(-2*h.opts.Identity.DrainTimeout - h.opts.Identity.LeaseDuration)
		}
		for _, g := range h.allGates() {
			g.Replay(ready, since)
		}

		h.mu.Lock()
		ready = ready.Intersect(stays.Same(h.loadingLocked()))
		for p := range ready.All() {
			h.stays[p].phase = open
		}
		h.publishLocked()
		h.mu.Unlock()
		if !ready.Empty() {
			h.opts.Log.Info("Opened partitions", "partitions", ready.String())
			wakeup.Send(h.toExamine)
			h.opts.Changed()
		}
	}
}

func (h *Holdings) loadingLocked() *Stays {
	return h.staysOf(h.where(func(s *stay) bool { return s.phase == loading }))
}

func (h *Holdings) allGates() []Gate {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.gates
}
