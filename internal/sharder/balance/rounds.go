package balance

import (
	"maps"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

const (
	// calm is the time without a round after which earlier ones are forgotten.
	calm = 5 * time.Minute
	// A round has helped if it left the excess below progress times the lowest before.
	progress = 0.9
	// changed is how far a shard's load must shift, in fair parts, to count as another load.
	changed = 0.25
)

// rounds keeps the moves from going on for ever. A partition's load can depend on where it is: on a shard
// that is short of workers or CPU, everything counts for more. Then a move that looks good only turns the
// imbalance around, which nothing but its outcome shows.
type rounds struct {
	// count is of those since the last calm, and fruitless of the latest that began with no progress made.
	count, fruitless int
	last             time.Time
	// lowest is the least excess that a round began with, and proposed that of the round to come.
	lowest, proposed float64
	// givenUp is the load that two rounds have failed to even out, or nil.
	givenUp imbalance
}

// imbalance is each shard's load, in fair parts.
type imbalance map[types.UID]float64

// samples returns how many the next round needs. From the third on, each waits twice as long.
func (r *rounds) samples() int { return fewestSamples << min(max(r.count-1, 0), 3) }

func (r *rounds) gaveUpOn(now imbalance) bool {
	return r.givenUp != nil && maps.EqualFunc(r.givenUp, now, func(a, b float64) bool { return math.Abs(a-b) < changed })
}

// allow reports whether a round may begin, for a load that was not given up on. excess is the part of all load that is above the shards' fair parts.
func (r *rounds) allow(now imbalance, excess float64) bool {
	if r.givenUp != nil {
		r.givenUp, r.fruitless, r.lowest = nil, 0, 0
	}
	if r.fruitless > 0 && excess >= progress*r.lowest {
		r.givenUp = now
	}
	r.proposed = excess
	return r.givenUp == nil
}

// follow takes note of the time, and of whether the table shows a new round.
func (r *rounds) follow(now time.Time, began bool) {
	switch {
	case !began && now.Sub(r.last) > calm:
		*r = rounds{givenUp: r.givenUp, proposed: r.proposed}
	case !began:
	case r.lowest == 0 || r.proposed < progress*r.lowest:
		r.count, r.last, r.fruitless, r.lowest = r.count+1, now, 0, r.proposed
	default:
		r.count, r.last, r.fruitless = r.count+1, now, r.fruitless+1
	}
}
