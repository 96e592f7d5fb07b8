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
	passed, lost := new(Stays), new(int64)
	for {
		select {
		case <-ctx.Done():
			return
		case <-h.toLoad:
		}
		h.loadSpaces(ctx, lost)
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
		for _, g := range h.allGates() {
			g.Replay(Scope{Partitions: ready}, h.replaySince(ready.Minus(grant.Accounted).Empty()))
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

// replaySince goes by this: an owner that has let go in good order dealt with all that came before its last drain.
func (h *Holdings) replaySince(accounted bool) time.Time {
	if !accounted {
		return time.Time{}
	}
	return time.Now().Add(-2*h.opts.Identity.DrainTimeout - h.opts.Identity.LeaseDuration)
}

// loadSpaces opens the stays of namespaces, as load does those of partitions.
// lost is the last unaccounted change of sides that a barrier has made up for.
func (h *Holdings) loadSpaces(ctx context.Context, lost *int64) {
	h.mu.Lock()
	stays, grant := maps.Clone(h.spaces), h.grant
	maps.DeleteFunc(stays, func(_ string, s *stay) bool { return s.phase != loading })
	h.mu.Unlock()
	if len(stays) == 0 {
		return
	}
	accounted := *lost == grant.Sides.Lost()
	if h.opts.CatchUp(ctx, grant.Written.Versions(), accounted); ctx.Err() != nil {
		return
	}
	*lost = grant.Sides.Lost()
	gained := sets.KeySet(stays)
	for _, g := range h.allGates() {
		g.Replay(Scope{Namespaces: gained}, h.replaySince(accounted))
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
