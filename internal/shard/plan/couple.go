package plan

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unsafe"
)

const mostNames = 3

// sharing is what all parts have to do with one piece of memory.
type sharing struct {
	// users do not run everywhere. keepers are those of them that seem to fill it for the others, if any do.
	users, keepers []*Part
	// everywhere says that each shard has it whole.
	everywhere bool
}

func sharingOf(at unsafe.Pointer, parts []*Part, reaches map[*Part]reach) (s sharing) {
	byClaim := func(a, b *Part) int { return cmp.Compare(reaches[a][at].claim(), reaches[b][at].claim()) }
	most, least := slices.MaxFunc(parts, byClaim), slices.MinFunc(parts, byClaim)
	keeperEverywhere := false
	for _, p := range parts {
		keeps := byClaim(p, most) == 0 && byClaim(p, least) > 0
		if p.Place == Everywhere {
			s.everywhere = s.everywhere || p.fills || reaches[p][at].channel
			keeperEverywhere = keeperEverywhere || keeps
			continue
		}
		if s.users = append(s.users, p); keeps {
			s.keepers = append(s.keepers, p)
		}
	}
	// Where only one of several keepers runs everywhere, a shard lacks what the others put there.
	if keeperEverywhere && slices.ContainsFunc(s.keepers, func(p *Part) bool { return !p.Fixed }) {
		s.everywhere = false
	}
	return s
}

// couple takes the controllers to the leader that depend on another part.
func (plan Plan) couple(reaches map[*Part]reach) {
	parts, sharings := map[unsafe.Pointer][]*Part{}, map[unsafe.Pointer]sharing{}
	for _, p := range plan {
		for at := range reaches[p] {
			parts[at] = append(parts[at], p)
		}
	}
	for at := range parts {
		sharings[at] = sharingOf(at, parts[at], reaches)
	}
	runnable := slices.IndexFunc(plan, func(p *Part) bool { return p.Place == Leader && !p.Controller })
	for _, p := range plan {
		if p.Place != Sharded || p.Fixed {
			continue
		}
		var ties []tie
		alone := reach{}
		for at, m := range reaches[p] {
			switch s := sharings[at]; {
			case s.everywhere:
			case len(s.users) > 1:
				ties = append(ties, tie{s, m.where, slices.Contains(s.keepers, p)})
			default:
				alone[at] = m
			}
		}
		// What feeds a channel is mostly a closure.
		if runnable >= 0 && len(ties) == 0 && slices.ContainsFunc(p.channels, func(c reflect.Value) bool { return !sharings[c.UnsafePointer()].everywhere }) {
			p.Place, p.Why = Leader, fmt.Sprintf("it has a channel as a source, which %s may feed", plan[runnable].Name)
			p.Advice = fmt.Sprintf("%s,%s=everywhere if it does, and else the first alone.", setting(Sharded, p.Name), plan[runnable].Name)
		}
		if len(ties) > 0 {
			slices.MinFunc(ties, tie.compare).keep(p)
		}
		if p.Place == Sharded {
			p.alone = alone
		}
	}
}

// Admit returns an error if a part that comes too late for the plan would have kept one of its controllers on the leader.
func (plan Plan) Admit(late *Part) error {
	if late.Place == Everywhere || !slices.ContainsFunc(plan, func(p *Part) bool { return len(p.alone) > 0 }) {
		return nil
	}
	found := reachOf([]*Part{late})[late]
	for _, p := range plan {
		for at, m := range p.alone {
			if _, shares := found[at]; shares {
				return fmt.Errorf("%s was added after controller %s had been divided, and they share %s: set %s, or %s if neither needs what the other puts there",
					late.Name, p.Name, m.where, setting(Leader, p.Name), setting(Sharded, p.Name))
			}
		}
	}
	return nil
}

// tie is memory that a controller shares with other parts.
type tie struct {
	sharing
	where string
	// ours says that the controller is one of the keepers.
	ours bool
}

// compare puts first the tie that says most.
func (t tie) compare(u tie) int {
	rank := func(t tie) int { return slices.Index([]bool{len(t.keepers) > 0 && !t.ours, t.ours, true}, true) }
	if c := cmp.Or(cmp.Compare(rank(t), rank(u)), cmp.Compare(len(u.users), len(t.users)), cmp.Compare(t.where, u.where)); c != 0 {
		return c
	}
	byName := func(a, b *Part) int { return cmp.Compare(a.Name, b.Name) }
	return cmp.Or(slices.CompareFunc(t.keepers, u.keepers, byName), slices.CompareFunc(t.users, u.users, byName))
}

func (t tie) keep(p *Part) {
	const keepsUp = "%s, if what runs everywhere only keeps that up to date."
	keepers := namesOf(t.keepers, func(*Part) bool { return true })
	with := namesOf(t.users, func(u *Part) bool { return u != p && !slices.Contains(t.keepers, u) })
	switch runnables := namesOf(t.users, func(u *Part) bool { return !u.Controller }); {
	case len(keepers) > 0 && !t.ours:
		with, p.Advice = keepers, fmt.Sprintf(keepsUp, setting(Everywhere, keepers...))
	case len(runnables) > 0:
		with, p.Advice = runnables, fmt.Sprintf(keepsUp, setting(Everywhere, runnables...))
	case t.ours && len(with) > 0:
		p.Advice = fmt.Sprintf(keepsUp, setting(Everywhere, keepers...)+" divides the others")
	default:
		with = namesOf(t.users, func(u *Part) bool { return u != p })
		p.Advice = setting(Sharded, p.Name) + ", if none of them needs what another puts there. Otherwise run everywhere each that fills it."
	}
	if len(with) > mostNames {
		with = append(with[:mostNames], fmt.Sprintf("%d more", len(with)-mostNames))
	}
	p.Place, p.Why = Leader, fmt.Sprintf("it shares %s with %s", t.where, strings.Join(with, ", "))
}

// namesOf sorts, since a program may add its parts in any order.
func namesOf(parts []*Part, wanted func(*Part) bool) (names []string) {
	for _, p := range parts {
		if wanted(p) {
			names = append(names, p.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
