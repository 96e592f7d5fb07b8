package holdings

import (
	"fmt"
	"sync"

	"github.com/ringshard/ringshard/internal/shard/background"
)

// Obstacle is what keeps a partition or a namespace from being quiet. Both parts are for people.
type Obstacle struct {
	// What follows "pinned by", and Until follows "until".
	What, Until string
}

func (o Obstacle) describe() string { return fmt.Sprintf("%.220s, until %s", o.What, o.Until) }

// finding is what a look has shown of one stay.
type finding struct {
	stay *stay
	// idle says that no reconcile ran when the look began, and begun how many had.
	idle     bool
	begun    uint64
	obstacle Obstacle
	// gated says that the obstacle is a request, and lingering that waiting for reconciles will not remove it.
	gated, lingering bool
}

func (f *finding) blocked() bool { return f != nil && f.obstacle.What != "" }

// quiet reports whether nothing has gone on in the stay since the look began. It needs the lock.
func (f *finding) quiet(s *stay) bool {
	return f != nil && f.stay == s && !f.blocked() && f.idle && s.running == 0 && s.begun == f.begun
}

// note keeps the least, so that the answer does not change from look to look.
func (f *finding) note(o Obstacle) {
	if !f.blocked() || o.What < f.obstacle.What {
		f.obstacle = o
	}
}

type findings struct {
	partitions map[int]*finding
	namespaces map[string]*finding
}

func (fs findings) at(spot Spot, do func(*finding)) {
	for _, f := range [...]*finding{fs.partitions[spot.Partition], fs.namespaces[spot.Namespace]} {
		if f != nil {
			do(f)
		}
	}
}

// inspectLocked finds what stands in the way of moving the scope. It lets go of the lock meanwhile.
func (h *Holdings) inspectLocked(scope Scope) findings {
	fs, all := findings{map[int]*finding{}, map[string]*finding{}}, []*finding(nil)
	if scope.empty() {
		return fs
	}
	begin := func(s *stay) *finding {
		all = append(all, &finding{stay: s, idle: s.running == 0, begun: s.begun})
		return all[len(all)-1]
	}
	for p := range scope.Partitions.All() {
		fs.partitions[p] = begin(h.stays[p])
	}
	for name := range scope.Namespaces {
		fs.namespaces[name] = begin(h.spaces[name])
	}
	gates, sites, stray := h.gates, h.sites.in(scope), h.offers.stray
	h.mu.Unlock()
	defer h.mu.Lock()

	for _, g := range gates {
		g.Obstacles(scope, func(spot Spot, o Obstacle) {
			fs.at(spot, func(f *finding) { f.note(o); f.gated = true })
		})
	}
	find := sync.OnceValue(background.Find)
	for _, s := range sites {
		fs.at(s.spot, func(f *finding) {
			if stray.What != "" || f.gated || f.idle && f.stay.clean == f.begun+1 {
				return
			}
			if place := find().Of(s.mark); place != "" {
				f.note(Obstacle{"background work that a reconcile started " + place, "it ends, or the reconciler has ObjectLeft"})
				f.lingering = f.idle
			}
		})
	}
	for _, f := range all {
		if stray.What != "" {
			f.obstacle, f.lingering = stray, true
		} else if f.idle && !f.blocked() {
			f.stay.clean = f.begun + 1
		}
	}
	return fs
}
