package planner

import (
	"cmp"
	"slices"

	"github.com/ringshard/ringshard/internal/ring/partition"
)

// pinSlack is how far pins may keep a shard above its share before that is worth anybody's attention.
const pinSlack = 1.1

// divideAroundPins leaves a taker that pins more than its share just that, and divides the rest among the
// others. It returns Plan.Stuck for them.
func divideAroundPins(takers []*taker, total, limit int) (stuck int) {
	divide(takers, total, limit)
	for _, t := range takers {
		if n := t.pinned.Len(); n > limit || float64(n) > max(pinSlack*float64(t.whole), float64(t.whole+1)) {
			stuck += n - t.whole
		}
	}
	// This goes by the exact shares. The rounded ones depend on what is moving, and would not come to rest.
	full := func(t *taker) bool { return t.pinned.Len() > t.whole }
	for rest := slices.Clone(takers); slices.ContainsFunc(rest, full); divide(rest, total, limit) {
		for _, t := range rest {
			if full(t) {
				t.share, total = t.pinned.Len(), total-t.pinned.Len()
			}
		}
		rest = slices.DeleteFunc(rest, full)
	}
	return stuck
}

// lasting spreads the partitions that will not move again once they are open. By count alone, a new shard that has been
// given only the others would get as few of a leaver's as its peers, and the imbalance would stay for good.
type lasting struct {
	partitions partition.Set
	// shares is the sum of the takers'.
	shares int
}

func newLasting(partitions partition.Set, takers []*taker) lasting {
	l := lasting{partitions: partitions}
	for _, t := range takers {
		if l.shares += t.share; !partitions.Empty() {
			l.partitions = l.partitions.Union(t.pinned)
		}
	}
	return l
}

// deal grants each free one to the taker that has the fewest for its share. That may take it above its share, and it then gives others away.
func (l *lasting) deal(takers []*taker, free *partition.Set, limit int) {
	if free.Intersect(l.partitions).Empty() {
		return
	}
	has := make(map[*taker]int, len(takers))
	for _, t := range takers {
		has[t] = t.row.Granted.Union(t.row.Offered).Intersect(l.partitions).Len() // What is offered is likely to stay.
	}
	open := slices.Clone(takers)
	for p := range free.Intersect(l.partitions).All() {
		if open = slices.DeleteFunc(open, func(t *taker) bool { return has[t] >= t.share || t.count >= limit }); len(open) == 0 {
			return
		}
		t := slices.MinFunc(open, func(a, b *taker) int { return cmp.Compare(has[a]*b.share, has[b]*a.share) })
		free.Remove(p)
		t.row.Granted.Add(p)
		t.count, has[t] = t.count+1, has[t]+1
	}
}

// choose returns n partitions of the set for t to give away: the lasting ones that it has too many of, and then others.
// Once it has declined any, the others go first, since each offer that is declined takes a drain timeout.
func (l *lasting) choose(t *taker, set partition.Set, n int) partition.Set {
	var chosen partition.Set
	if t.pinned.Empty() {
		fair := divideUp(l.partitions.Len()*t.share, max(l.shares, 1))
		chosen = set.Intersect(l.partitions).Highest(min(n, t.row.Granted.Intersect(l.partitions).Len()-fair))
	}
	chosen = chosen.Union(set.Minus(l.partitions).Highest(n - chosen.Len()))
	return chosen.Union(set.Minus(chosen).Highest(n - chosen.Len()))
}
