package holdings

import (
	"context"
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/ringshard/ringshard/internal/kube/wakeup"
	"github.com/ringshard/ringshard/internal/ring/protocol"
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
		h.loadSpaces(ctx)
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
			g.Replay(Scope{Partitions: ready}, since)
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

// loadSpaces does the same for namespaces. No table accounts for what their last side wrote.
func (h *Holdings) loadSpaces(ctx context.Context) {
	h.mu.Lock()
	stays := maps.Clone(h.spaces)
	maps.DeleteFunc(stays, func(_ string, s *stay) bool { return s.phase != loading })
	h.mu.Unlock()
	if len(stays) == 0 {
		return
	}
	if h.opts.CatchUp(ctx, nil, false); ctx.Err() != nil {
		return
	}
	gained := sets.KeySet(stays)
	for _, g := range h.allGates() {
		g.Replay(Scope{Namespaces: gained}, time.Time{})
	}
	h.opts.Log.Info("Opened namespaces", "namespaces", fmt.Sprintf("%.1000s", protocol.NamesOf(gained.UnsortedList()...)))
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range stays {
		s.phase = max(s.phase, open)
	}
	h.advanceLocked()
	wakeup.Send(h.toExamine)
}

func (h *Holdings) loadingLocked() *Stays {
	return h.staysOf(h.where(func(s *stay) bool { return s.phase == loading }))
}

func (h *Holdings) allGates() []Gate {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.gates
}
