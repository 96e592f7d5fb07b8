package holdings

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/ringshard/ringshard/internal/kube/wakeup"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// A namespace goes through the stay that a partition does. Its moves are never forced: a pool that must
// give it up loses its partitions.

// offer is how far a namespace's move has come.
type offer struct {
	// since is when it was offered, and lingering since when nothing but background work has kept it.
	since, lingering time.Time
	yielded, pinned  bool
	obstacle         Obstacle
	// settled is when the writes that were in doubt at its end can no longer land.
	settled time.Time
}

func (h *Holdings) pool() string { return h.opts.Identity.Pool }

// Doubt says that a write may still commit. It must come before the work that made the write ends.
func (h *Holdings) Doubt() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.doubted = time.Now()
}

// hasSpaceLocked reports whether work may go on in the namespace.
func (h *Holdings) hasSpaceLocked(name string) bool {
	if s := h.spaces[name]; s != nil {
		return s.offer.settled.IsZero() && s.phase != gone
	}
	return h.pool() == ""
}

func (h *Holdings) spaceLocked(name string) *stay {
	if h.spaces[name] == nil {
		if h.spaces[name] = (&stay{phase: open}); h.pool() != "" {
			h.spaces[name].phase = gone
		}
	}
	return h.spaces[name]
}

func (h *Holdings) spacesWhere(match func(*stay) bool) sets.Set[string] {
	names := sets.New[string]()
	for name, s := range h.spaces {
		if match(s) {
			names.Insert(name)
		}
	}
	return names
}

func (h *Holdings) accessLocked() (differing map[string]access, rest access) {
	if differing = map[string]access{}; h.pool() == "" {
		rest = working
	}
	for name, s := range h.spaces {
		a := dropped
		switch {
		case s.phase == loading:
			a = kept
		case s.phase == open && s.offer.since.IsZero():
			a = working
		case s.phase == open:
			a = offered
		}
		if a != rest {
			differing[name] = a
		}
	}
	return differing, rest
}

// advanceSpacesLocked brings the namespaces in line with the grant, and the answer with them.
func (h *Holdings) advanceSpacesLocked(now time.Time) {
	for name, side := range h.grant.Sides.All() {
		if h.pool() == "" || side.Pool == h.pool() {
			h.spaceLocked(name)
		}
	}
	for name, s := range h.spaces {
		switch side := h.grant.Sides.Of(name); {
		case s.phase >= draining:
		case side.Pool != h.pool(), s.offer.yielded:
			s.phase, s.offer = draining, offer{}
		case side.ReleasingSince == 0, s.offer.pinned:
			s.offer.since, s.offer.lingering = time.Time{}, time.Time{}
		default:
			s.offer.since = cmp.Or(s.offer.since, now)
		}
	}
	if drained := h.spacesWhere(func(s *stay) bool { return s.phase == draining && !s.busy() }); len(drained) > 0 {
		h.publishLocked()
		for name := range drained {
			h.spaces[name].phase = leaving
		}
		h.leaveLocked(Scope{Namespaces: drained})
	}

	var held, pinned []string
	var answer protocol.Namespaces
	for name, s := range h.spaces {
		if s.phase == leaving && !s.busy() {
			if s.offer.settled = cmp.Or(s.offer.settled, h.doubted.Add(protocol.DoubtWait(h.opts.Identity.LeaseDuration))); !now.Before(s.offer.settled) {
				s.phase = gone
			}
		}
		switch side := h.grant.Sides.Of(name); {
		case s.phase == gone && side == protocol.Side{Pool: h.pool()}:
			s = &stay{}
			h.spaces[name] = s
			wakeup.Send(h.toLoad)
		case s.phase == gone && h.pool() != "":
			delete(h.spaces, name)
		case s.phase != gone && side.Pool == h.pool() && side.ReleasingSince > 0:
			held = append(held, name)
		case s.phase >= draining && side == protocol.Side{Pool: h.pool()}:
			answer.Loading = true
		}
		if answer.Loading = answer.Loading || s.phase == loading; s.offer.pinned {
			pinned = append(pinned, name)
			answer.Pins = max(answer.Pins, cmp.Or(s.offer.obstacle, Obstacle{"work that did not pause in time", "it does"}).describe())
		}
	}
	if answer.Held, answer.Pinned = protocol.NamesOf(held...), protocol.NamesOf(pinned...); answer != h.answer {
		h.answer = answer
		h.opts.Changed()
	}
}

func (h *Holdings) askedSpacesLocked() sets.Set[string] {
	return h.spacesWhere(func(s *stay) bool { return s.phase == open && (s.offer.pinned || !s.offer.since.IsZero()) })
}

// answerSpacesLocked yields, pins and unpins, and reports what is left to look at.
func (h *Holdings) answerSpacesLocked(now time.Time, found map[string]*finding) (pending, pinned bool) {
	for name, s := range h.spaces {
		o, f := &s.offer, found[name]
		pending, pinned = pending || !o.since.IsZero() || s.phase == draining || s.phase == leaving, pinned || o.pinned
		switch {
		case o.pinned && f.blocked():
			o.obstacle = f.obstacle
		case o.pinned:
			// A pin lasts until the table has answered it.
			o.pinned = f == nil || h.grant.Sides.Of(name).ReleasingSince > 0
		case o.since.IsZero():
		case f.quiet(s) && !h.grant.Fenced:
			o.yielded = true
		default:
			if f = cmp.Or(f, &finding{}); !f.lingering || o.lingering.IsZero() {
				o.lingering = now
			}
			if now.Sub(o.since) >= h.opts.Identity.DrainTimeout || now.Sub(o.lingering) >= lingerTime {
				o.pinned, o.obstacle = true, f.obstacle
			}
		}
	}
	return pending, pinned
}
