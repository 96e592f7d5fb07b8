package planner

import (
	"cmp"
	"math"
	"slices"
)

// Spread is the most that balancing by load lets a shard hold, against its share by weight. It keeps
// the memory divided.
const Spread = 1.4

// claim is what a taker's share follows from.
type claim struct {
	weight, limit int
	// count is how many partitions it has, once the moves for load are done.
	count int
	// The exact share is whole + part/of.
	whole, part, of int
	share           int
}

// divide gives each taker its share of total, and sorts them into the order in which they give and take.
// Shares go by weight. Those that were balanced by load then divide theirs as that left them.
func divide(takers []*taker, total, limit int) {
	var plain, balanced []*claim
	pool := &claim{}
	for _, t := range takers {
		if t.weight, t.limit = t.report.WeightOrDefault(), limit; t.row.Share == 0 {
			plain = append(plain, &t.claim)
			continue
		}
		balanced = append(balanced, &t.claim)
		// Rounded by what the rows have at the moment, the pool could change with each move that it causes.
		pool.weight, pool.limit, pool.count = pool.weight+t.weight, pool.limit+limit, pool.count+t.row.Share
	}
	apportion(append(plain, pool), total)
	bound(balanced, pool.share)
	for _, t := range takers {
		t.weight = cmp.Or(t.row.Share, t.weight)
	}
	apportion(balanced, pool.share)
	slices.SortStableFunc(takers, func(a, b *taker) int { return byNeed(&a.claim, &b.claim) })
}

// Bounds returns the most partitions that each of some members may hold when they are balanced by load.
func Bounds(members []*Member, maxPerShard int) []int {
	claims, total := make([]*claim, len(members)), 0
	for i, m := range members {
		claims[i] = &claim{weight: m.Report.WeightOrDefault(), limit: cmp.Or(maxPerShard, math.MaxInt32)}
		total += m.Row.Granted.Len()
	}
	bound(claims, total)
	bounds := make([]int, len(claims))
	for i, c := range claims {
		bounds[i] = c.limit
	}
	return bounds
}

// bound lowers each limit to what Spread allows.
func bound(claims []*claim, total int) {
	exactShares(claims, total)
	for _, c := range claims {
		exact := float64(c.whole) + float64(c.part)/float64(c.of)
		c.limit = min(c.limit, int(max(math.Ceil(exact), Spread*exact)))
	}
}

// exactShares divides total by weight. What a limit keeps from one claim goes to the others.
func exactShares(claims []*claim, total int) {
	claims = slices.Clone(claims)
	slices.SortStableFunc(claims, func(a, b *claim) int { return cmp.Compare(a.limit*max(b.weight, 1), b.limit*max(a.weight, 1)) })
	weights := 0
	for _, c := range claims {
		weights += c.weight
	}
	for _, c := range claims {
		if total*c.weight >= c.limit*weights {
			c.whole, c.part, c.of = c.limit, 0, 1
			total, weights = total-c.limit, weights-c.weight
		} else {
			c.whole, c.part, c.of = total*c.weight/weights, total*c.weight%weights, weights
		}
	}
}

// apportion rounds the exact shares.
func apportion(claims []*claim, total int) {
	exactShares(claims, total)
	for _, c := range claims {
		c.share, total = c.whole, total-c.whole
	}
	slices.SortStableFunc(claims, byNeed)
	for _, c := range claims {
		if c.part > 0 && total > 0 {
			c.share, total = c.share+1, total-1
		}
	}
}

// byNeed is the order in which claims get what does not divide evenly: first those that have it already,
// and then the emptiest, so that one newcomer inherits all of one leaver's.
func byNeed(a, b *claim) int {
	rank := func(c *claim) int {
		if c.count > c.whole {
			return -c.count
		}
		return c.count
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(b.part, a.part))
}
