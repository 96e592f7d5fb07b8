package holdings

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// offers is what is known of the partitions that were offered.
type offers struct {
	// yielded are closed for good, and quiet are pinned ones that had no obstacle at the last look.
	yielded, quiet partition.Set
	obstacles      map[int]Obstacle
	// lingering says since when nothing but background work has kept an offered partition, and declined are those
	// where that has gone on for lingerTime.
	lingering map[int]time.Time
	declined  partition.Set
	// text describes the obstacles, and parting what would have been one when the shard began to stop.
	text, parting string
	// stray is the first write that came from outside the manager.
	stray Obstacle
}

// lingerTime is how long an offered partition stands still for its background work, which mostly ends at once or never.
const lingerTime = time.Second

// examine looks at offered partitions again and again, soon at first, and at pinned ones once for each renewal.
func (h *Holdings) examine(ctx context.Context) {
	const soon, patient = 2 * time.Millisecond, 500 * time.Millisecond
	var (
		again <-chan time.Time
		delay time.Duration
	)
	for {
		select {
		case <-ctx.Done():
			return
		case <-h.toExamine:
			delay = soon
		case <-again:
			delay = min(2*delay, patient)
		}
		h.sweep()
		switch pending, pinned := h.look(); {
		case pending:
			again = time.After(delay)
		case pinned:
			again = time.After(protocol.RenewAfter(h.opts.Identity.LeaseDuration))
		default:
			again = nil
		}
	}
}

// look yields what is offered and quiet, and reports what is left to look at.
func (h *Holdings) look() (pending, pinned bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	grant := h.grant
	found := h.inspectLocked(Scope{h.State().Offered.Union(grant.Pinned.Intersect(h.State().Open)), h.askedSpacesLocked()})
	before := h.offers
	h.offers.obstacles, h.offers.quiet = map[int]Obstacle{}, partition.Set{}
	var lingering partition.Set
	for p := range h.grant.Offered.Union(h.grant.Pinned).Intersect(h.State().Kept).All() {
		switch s, f := h.stays[p], found.partitions[p]; {
		case f.blocked():
			if h.offers.obstacles[p] = f.obstacle; f.lingering {
				lingering.Add(p)
			}
		case h.grant.Fenced:
		case !h.grant.Offered.Has(p):
			if f != nil {
				h.offers.quiet.Add(p)
			}
		case s.phase == loading && h.lives[p].cancel == nil, grant.Offered.Has(p) && f.quiet(s):
			h.offers.yielded.Add(p)
		}
	}
	pending, pinned = h.answerSpacesLocked(time.Now(), found.namespaces)
	h.offers.linger(time.Now(), lingering.Intersect(grant.Offered).Intersect(h.grant.Offered))
	h.offers.describe(h.grant.Pinned)
	if h.offers.yielded != before.yielded || pending || pinned {
		h.advanceLocked()
	}
	if h.offers.yielded != before.yielded || h.offers.declined != before.declined || h.offers.quiet != before.quiet || h.offers.text != before.text {
		h.opts.Changed()
	}
	return pending || !h.State().Offered.Empty(), pinned || !h.grant.Pinned.Empty()
}

func (o *offers) linger(now time.Time, partitions partition.Set) {
	since := map[int]time.Time{}
	for p := range partitions.All() {
		if since[p] = cmp.Or(o.lingering[p], now); now.Sub(since[p]) >= lingerTime {
			o.declined.Add(p)
		}
	}
	o.lingering = since
}

// describe words the obstacles of the pinned partitions, the most frequent first.
func (o *offers) describe(pinned partition.Set) {
	const causes = 3
	o.quiet = o.quiet.Intersect(pinned)
	counts := map[Obstacle]int{}
	for p := range pinned.All() {
		if obstacle, ok := o.obstacles[p]; ok {
			counts[obstacle]++
		}
	}
	var lines []string
	for _, obstacle := range slices.SortedFunc(maps.Keys(counts), func(a, b Obstacle) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a.What, b.What))
	}) {
		lines = append(lines, fmt.Sprintf("%d by %s", counts[obstacle], obstacle.describe()))
	}
	o.text = strings.Join(lines[:min(len(lines), causes)], "\n")
}
