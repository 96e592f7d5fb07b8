package holdings

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shard/background"
)

// Obstacle is what keeps a partition from being quiet. Both parts are for people.
type Obstacle struct {
	// What follows "pinned by", and Until follows "until".
	What, Until string
}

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

// idleness is a time in which no reconcile runs in a partition.
type idleness struct {
	stay  *stay
	begun uint64
}

// lingerTime is how long an offered partition stands still for its background work, which mostly ends at once or never.
const lingerTime = time.Second

// examine looks at offered partitions again and again, soon at first, and at pinned ones once for each renewal.
func (h *Holdings) examine(ctx context.Context) {
	const soon, patient = 2 * time.Millisecond, 500 * time.Millisecond
	var (
		again <-chan time.Time
		delay time.Duration
		clean = map[int]idleness{}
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
		switch offered, pinned := h.look(clean); {
		case offered:
			again = time.After(delay)
		case pinned:
			again = time.After(protocol.RenewAfter(h.opts.Identity.LeaseDuration))
		default:
			again = nil
		}
	}
}

// look yields the offered partitions that are quiet, and reports what is left to look at.
//
// clean has when each partition was last found without background work. Only a reconcile can change that, so a
// process that takes longer over a look than an offer lasts still takes the next offer.
func (h *Holdings) look(clean map[int]idleness) (offered, pinned bool) {
	h.mu.Lock()
	grant, sites, stray := h.grant, h.sites, h.offers.stray
	asked := h.State().Offered.Union(grant.Pinned.Intersect(h.State().Open))
	idle := map[int]idleness{}
	for p := range asked.All() {
		if h.stays[p].running == 0 {
			idle[p] = idleness{h.stays[p], h.stays[p].begun}
		}
	}
	h.mu.Unlock()

	obstacles := map[int]Obstacle{}
	for _, g := range h.allGates() {
		if !asked.Empty() {
			maps.Copy(obstacles, g.Obstacles(asked))
		}
	}
	find := sync.OnceValue(background.Find)
	var lingering partition.Set
	for p := range asked.All() {
		since, isIdle := idle[p]
		switch _, found := obstacles[p]; {
		case stray.What != "":
			obstacles[p] = stray
			lingering.Add(p)
		case isIdle && clean[p] == since:
		case !found && sites[p] != nil:
			if place := find().Of(sites[p].mark); place != "" {
				obstacles[p] = Obstacle{"background work that a reconcile started " + place, "it ends, or the reconciler has ObjectLeft"}
				if isIdle {
					lingering.Add(p)
				}
			} else if isIdle {
				clean[p] = since
			}
		}
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	before := h.offers
	h.offers.obstacles, h.offers.quiet = obstacles, partition.Set{}
	for p := range h.grant.Offered.Union(h.grant.Pinned).Intersect(h.State().Kept).All() {
		s := h.stays[p]
		_, blocked := obstacles[p]
		since, wasIdle := idle[p]
		switch {
		case blocked, h.grant.Fenced:
		case !h.grant.Offered.Has(p):
			if asked.Has(p) {
				h.offers.quiet.Add(p)
			}
		case s.phase == loading && h.sites[p] == nil, grant.Offered.Has(p) && wasIdle && s.running == 0 && s.begun == since.begun:
			h.offers.yielded.Add(p)
		}
	}
	h.offers.linger(time.Now(), lingering.Intersect(grant.Offered).Intersect(h.grant.Offered))
	h.offers.describe(h.grant.Pinned)
	if h.offers.yielded != before.yielded {
		h.advanceLocked()
	}
	if h.offers.yielded != before.yielded || h.offers.declined != before.declined || h.offers.quiet != before.quiet || h.offers.text != before.text {
		h.opts.Changed()
	}
	return !h.State().Offered.Empty(), !h.grant.Pinned.Empty()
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
		lines = append(lines, fmt.Sprintf("%d by %.220s, until %s", counts[obstacle], obstacle.What, obstacle.Until))
	}
	o.text = strings.Join(lines[:min(len(lines), causes)], "\n")
}

// backgroundLocked returns where some work is that a reconcile in the partitions has started, or "".
func (h *Holdings) backgroundLocked(partitions partition.Set, tidyToo bool) (place string) {
	find := sync.OnceValue(background.Find)
	for p := range partitions.All() {
		if s := h.sites[p]; s != nil && place == "" {
			if place = find().Of(s.mark); tidyToo {
				place = cmp.Or(place, find().Of(s.tidyMark))
			}
		}
	}
	return place
}
