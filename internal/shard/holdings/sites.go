package holdings

import (
	"maps"
	"slices"
	"sync"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/shard/background"
)

// fewSites are not worth a look at every goroutine.
const fewSites = 2 * partition.Max

// site marks the goroutines that the reconciles of one spot start. It outlasts a stay, as those may.
type site struct {
	spot Spot
	// tidy is for a reconciler that ends them itself. Both are nil until they are needed.
	mark, tidy *background.Mark
	running    int
	// used says that a reconcile has run since the latest sweep began.
	used bool
}

// sites are as many as the objects can be, so those with no goroutine are swept away.
type sites struct {
	at     map[Spot]*site
	marked map[background.Labels]Spot
	limit  int
}

func (ss *sites) begin(spot Spot, tidy bool) (*site, *background.Mark) {
	s := ss.at[spot]
	if s == nil {
		s = &site{spot: spot}
		ss.at[spot] = s
	}
	mark := &s.mark
	if s.running, s.used = s.running+1, true; tidy {
		mark = &s.tidy
	}
	if *mark == nil {
		*mark = background.NewMark()
		ss.marked[(*mark).Labels] = spot
	}
	return s, *mark
}

// in returns copies.
func (ss *sites) in(scope Scope) (some []site) {
	for spot, s := range ss.at {
		if scope.Has(spot) {
			some = append(some, *s)
		}
	}
	return some
}

// sweep also forgets the namespaces of which nothing is left to know.
func (h *Holdings) sweep() {
	h.mu.Lock()
	defer h.mu.Unlock()
	ss := &h.sites
	if len(ss.at) <= ss.limit {
		return
	}
	for _, s := range ss.at {
		s.used = s.running > 0
	}
	h.mu.Unlock()
	found := background.Find()
	h.mu.Lock()
	maps.DeleteFunc(ss.at, func(_ Spot, s *site) bool { return !s.used && found.Of(s.mark) == "" && found.Of(s.tidy) == "" })
	maps.DeleteFunc(ss.marked, func(_ background.Labels, spot Spot) bool { return ss.at[spot] == nil })
	ss.limit = fewSites + 2*len(ss.at)
	maps.DeleteFunc(h.spaces, func(name string, s *stay) bool {
		return h.pool() == "" && s.phase == open && !s.busy() && s.offer == offer{} && h.grant.Sides.Of(name).ReleasingSince == 0
	})
}

// backgroundLocked returns where some work is that a reconcile in the partitions has started, or "".
func (h *Holdings) backgroundLocked(partitions partition.Set, tidyToo bool) string {
	find := sync.OnceValue(background.Find)
	var places []string
	for _, s := range h.sites.in(Scope{Partitions: partitions}) {
		if places = append(places, find().Of(s.mark)); tidyToo {
			places = append(places, find().Of(s.tidy))
		}
	}
	return slices.Max(append(places, ""))
}
