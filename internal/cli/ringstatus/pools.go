package ringstatus

import (
	"cmp"
	"slices"

	"github.com/ringshard/ringshard/internal/cli/terminal"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// Pool is the shards that have one selector.
type Pool struct {
	Selector   string   `json:"selector"`
	Shards     []string `json:"shards"`
	Namespaces []string `json:"namespaces"`
}

func (r *Ring) pool(selector string) *Pool {
	i, found := slices.BinarySearchFunc(r.Pools, selector, func(p Pool, s string) int { return cmp.Compare(p.Selector, s) })
	if !found {
		r.Pools = slices.Insert(r.Pools, i, Pool{selector, []string{}, []string{}})
	}
	return &r.Pools[i]
}

func (r *Ring) addPools(sides *protocol.Sides) {
	for i := range r.Shards {
		if shard := &r.Shards[i]; shard.Pool != "" {
			p := r.pool(shard.Pool)
			p.Shards = append(p.Shards, shard.Name)
		}
	}
	for name, side := range sides.All() {
		if side.Pool != "" {
			p := r.pool(side.Pool)
			p.Namespaces = append(p.Namespaces, name)
		}
	}
	for _, p := range r.Pools {
		slices.Sort(p.Namespaces)
	}
	r.sides = sides
}

// For returns the ring with only the shards and moves that concern a namespace, and whose that is.
func (r *Ring) For(namespace string) (*Ring, protocol.Side) {
	part, side := *r, r.sides.Of(namespace)
	part.Shards = slices.DeleteFunc(slices.Clone(r.Shards), func(s Shard) bool { return s.Pool != side.Pool })
	part.Moves = slices.DeleteFunc(slices.Clone(r.Moves), func(m Move) bool { return m.Pool != side.Pool })
	return &part, side
}

// in returns the count of one pool's objects, or of the ordinary shards'.
func (c *Census) in(sides *protocol.Sides, pool string) *Census {
	if c == nil || sides == nil && pool == "" {
		return c
	}
	part := &Census{}
	for namespace, counts := range c.ByNamespace {
		for p, n := range counts {
			if sides.Of(namespace).Pool == pool {
				part.ByPartition[p] += n
			}
		}
	}
	return part
}

func (r *Ring) renderPools(page *terminal.Page) {
	if len(r.Pools) > 0 {
		page.Row()
		page.Row("POOL", "SHARDS", "NAMESPACES")
	}
	for _, p := range r.Pools {
		page.Row(p.Selector, cmp.Or(someOf(p.Shards), "-"), cmp.Or(someOf(p.Namespaces), "-"))
	}
}
