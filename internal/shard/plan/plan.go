// Package plan says where each controller and runnable of a program runs. It divides only what is
// independent: parts that can reach the same memory stay together, on the leader.
package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// Plan has the parts in the order in which they were added.
type Plan []*Part

// Make plans parts that have not started.
func Make(added []manager.Runnable, mgr manager.Manager, settings Settings) (plan Plan, _ error) {
	for _, r := range added {
		p, err := PartOf(r, mgr)
		if err != nil {
			return nil, err
		}
		if err := settings.Apply(p); err != nil {
			return nil, err
		}
		plan = append(plan, p)
	}
	plan.couple(reachOf(plan))
	return plan, nil
}

// Kinds returns those that a ring must list.
func (plan Plan) Kinds() map[schema.GroupKind]bool {
	kinds := map[schema.GroupKind]bool{}
	for _, p := range plan {
		if p.Place == Sharded {
			kinds[p.Kind] = true
		}
	}
	return kinds
}

// Obey changes the plan to what a ring says. A ring that lists a resource which the plan would not is the user's
// word, and then the resource's controllers are sharded. toList is the advice for one that it lacks.
func (plan Plan) Obey(listed func(*Part) bool, toList string) {
	planned := plan.Kinds()
	for _, p := range plan {
		switch {
		case p.Fixed || p.Example == nil:
		case p.Place == Sharded && !listed(p):
			p.Place, p.Why, p.Advice = Leader, "the ring does not list its resource", toList
		case p.Place == Leader && !planned[p.Kind] && listed(p):
			p.Place, p.Why, p.Advice = Sharded, "the ring lists its resource, although "+p.Why, ""
		}
	}
}

// Reason returns why the part runs where it does, and what would divide it.
func (p *Part) Reason() string {
	if p.Advice == "" {
		return p.Why
	}
	return p.Why + ". To divide: " + p.Advice
}

// Report returns a value for protocol.Report.Plan: a line for each part, with tabs, and those first that are not divided.
func (plan Plan) Report() string {
	const longest = 3900
	var text strings.Builder
	rank := func(p *Part) int { return slices.Index([]Place{Leader, Everywhere, Sharded}, p.Place) }
	// A program may add its parts in a map's order, and its shards must still report the same.
	order := func(a, b *Part) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.line(), b.line())) }
	for i, p := range slices.SortedFunc(slices.Values(plan), order) {
		if text.Len()+len(p.line()) > longest {
			fmt.Fprintf(&text, "%d more\t\tsee the shard's log\n", len(plan)-i)
			break
		}
		text.WriteString(p.line())
	}
	return strings.TrimSuffix(text.String(), "\n")
}

func (p *Part) line() string {
	return strings.Join(strings.Fields(p.Name), " ") + "\t" + string(p.Place) + "\t" + strings.Join(strings.Fields(p.Reason()), " ") + "\n"
}

// String returns a table.
func (plan Plan) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "PART\tRUNS\tWHY")
	for _, p := range plan {
		_, _ = fmt.Fprint(table, p.line())
	}
	_ = table.Flush() // A Builder does not fail.
	return strings.TrimSuffix(text.String(), "\n")
}
