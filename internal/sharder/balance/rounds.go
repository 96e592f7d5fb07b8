package balance

import (
	"maps"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/internal/ring/partition"
)

const (
	// calm is the time without a round after which earlier ones are forgotten.
	calm = 5 * time.Minute
	// A round has helped if it left the excess below progress times the lowest before.
	progress = 0.9
	// changed is how far a shard's load must shift, in fair parts, to count as another load.
	changed = 0.25
	// heated is how many times its load a partition must have gained for more than its move to be the cause.
	heated = 4
)

// rounds keeps the moves from going on for ever. A partition's load can depend on where it is: on a shard
// that is short of workers or CPU, everything counts for more. Then a move that looks good only turns the
// imbalance around, which nothing but its outcome shows.
type rounds struct {
	// count is of those since the last calm, and fruitless of the latest that began with no progress made.
	count, fruitless int
	last             time.Time
	// lowest is the least excess that a round began with.
	lowest float64
	// proposed is what the latest round was for, and givenUp what two have failed to even out. Either may be nil.
	proposed, givenUp *imbalance
	// work is that of proposed.
	work *byPartition
	// declined are the pins that those rounds have known of.
	declined partition.Set
	// neighbours were to move away from a hot partition since the last calm, and are not asked twice.
	// proposedNeighbours are those of the latest round, if it was for that.
	neighbours, proposedNeighbours partition.Set
}

// imbalance is the load of a ring.
type imbalance struct {
	// shards has each one's load, in fair parts.
	shards map[types.UID]float64
	// work is costly and seldom needed. It can be called only until the next sample.
	work   func() *byPartition
	pinned partition.Set
	// excess is the part of the total that is above the shards' fair parts.
	total, excess float64
}

// samples returns how many the next round needs. From the third on, each waits twice as long.
func (r *rounds) samples() int { return fewestSamples << min(max(r.count-1, 0), 3) }

// isNew reports whether the last round had another problem to solve, so that this one does not show it to have
// failed: most of the excess is in partitions that have become hot since, or it did not know of a pin.
func (r *rounds) isNew(now *imbalance) bool {
	if r.proposed == nil || !now.pinned.Minus(r.declined).Empty() {
		return true
	}
	gained, work := 0.0, now.work()
	for p, before := range r.work {
		if work[p] > heated*before {
			gained += work[p] - before
		}
	}
	return gained > now.excess*now.total/2
}

func (r *rounds) gaveUpOn(now *imbalance) bool {
	return r.givenUp != nil && !r.isNew(now) &&
		maps.EqualFunc(r.givenUp.shards, now.shards, func(a, b float64) bool { return math.Abs(a-b) < changed })
}

// allow reports whether a round may begin, for a load that was not given up on.
func (r *rounds) allow(now *imbalance) bool {
	if r.givenUp != nil || r.isNew(now) {
		r.givenUp, r.fruitless, r.lowest = nil, 0, 0
	}
	if r.fruitless > 0 && now.excess >= progress*r.lowest {
		r.givenUp = now
	}
	r.proposedNeighbours = partition.Set{}
	r.proposed, r.work, r.declined = now, now.work(), r.declined.Union(now.pinned)
	return r.givenUp == nil
}

// follow takes note of the time, and of whether the table shows a new round.
func (r *rounds) follow(now time.Time, began bool) {
	switch {
	case !began && now.Sub(r.last) > calm:
		r.neighbours = partition.Set{}
		if r.count, r.fruitless, r.lowest = 0, 0, 0; r.givenUp == nil {
			r.declined = partition.Set{}
		}
	case !began:
	case !r.proposedNeighbours.Empty(): // It says nothing of whether the load can be evened out.
		r.count, r.last, r.neighbours, r.proposedNeighbours = r.count+1, now, r.neighbours.Union(r.proposedNeighbours), partition.Set{}
	case r.proposed == nil: // Another sharder began it.
		r.count, r.last = r.count+1, now
	case r.lowest == 0 || r.proposed.excess < progress*r.lowest:
		r.count, r.last, r.fruitless, r.lowest = r.count+1, now, 0, r.proposed.excess
	default:
		r.count, r.last, r.fruitless = r.count+1, now, r.fruitless+1
	}
}
