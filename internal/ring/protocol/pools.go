package protocol

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/ringshard/ringshard/api/v1alpha1"
)

// MaxPooled is the most namespaces that a ring's pools have together, and MaxSelector the most bytes of a pool's selector.
const (
	MaxPooled   = 1000
	MaxSelector = 4096
)

// Names are namespaces in order, with commas.
type Names string

// NamesOf returns the stored form.
func NamesOf(names ...string) Names {
	return Names(strings.Join(slices.Sorted(slices.Values(names)), ","))
}

// List parses n.
func (n Names) List() []string {
	return strings.FieldsFunc(string(n), func(c rune) bool { return c == ',' })
}

// Side says whose a namespace is. The zero value is for the ordinary shards, which are in no pool.
type Side struct {
	Pool string
	// ReleasingSince is the generation that asked them to give it up, or zero.
	ReleasingSince int64
}

// Sides is a table's word on namespaces. It is nil in one that has never named any.
type Sides struct {
	Named map[string]Side
	// Since is the generation in which a namespace last changed sides.
	Since int64
	// Unaccounted is the last in which one did so and the table's Written may not cover its old side's writes.
	Unaccounted int64
}

// Of returns the side of a namespace. That of cluster-scoped objects is the ordinary one.
func (s *Sides) Of(namespace string) Side {
	if s == nil {
		return Side{}
	}
	return s.Named[namespace]
}

// All yields the namespaces that the table names.
func (s *Sides) All() iter.Seq2[string, Side] { return maps.All(cmp.Or(s, &Sides{}).Named) }

// Changed returns Since.
func (s *Sides) Changed() int64 { return cmp.Or(s, &Sides{}).Since }

// Lost returns Unaccounted.
func (s *Sides) Lost() int64 { return cmp.Or(s, &Sides{}).Unaccounted }

// Due returns the generation that a pool's shards must report on at once.
func (s *Sides) Due(pool string) int64 {
	due := s.Changed()
	for _, side := range s.All() {
		if side.Pool == pool {
			due = max(due, side.ReleasingSince)
		}
	}
	return due
}

func parseSides(spec *v1alpha1.RingAssignmentSpec) (_ *Sides, problem string) {
	if len(spec.Namespaces) == 0 && spec.NamespacesSince == 0 {
		return nil, ""
	}
	s := &Sides{Named: map[string]Side{}, Since: spec.NamespacesSince, Unaccounted: spec.NamespacesUnaccounted}
	for i, group := range spec.Namespaces {
		for _, name := range Names(group.Names).List() {
			if _, twice := s.Named[name]; twice {
				problem = fmt.Sprintf("spec.namespaces[%d]: %.63q is listed twice", i, name)
			}
			s.Named[name] = Side{group.Pool, group.ReleasingSince}
		}
	}
	return s, problem
}

func (s *Sides) groups() (groups []v1alpha1.NamespaceAssignment) {
	names := map[Side][]string{}
	for name, side := range s.All() {
		names[side] = append(names[side], name)
	}
	for side, some := range names {
		groups = append(groups, v1alpha1.NamespaceAssignment{Names: string(NamesOf(some...)), Pool: side.Pool, ReleasingSince: side.ReleasingSince})
	}
	slices.SortFunc(groups, func(a, b v1alpha1.NamespaceAssignment) int { return strings.Compare(a.Names, b.Names) })
	return groups
}

// Pool is what a shard says of its pool.
type Pool struct {
	Selector string `json:"selector"`
	// Matches are the first MaxPooled namespaces that it selects, and More counts the rest. Version is the
	// resource version at which they were so.
	Matches Names  `json:"matches,omitempty"`
	More    int    `json:"more,omitempty"`
	Version string `json:"version,omitempty"`
}

// Namespaces is a shard's answer to the table's Sides.
type Namespaces struct {
	// Held are those that its side is releasing, and that it has not let go of.
	Held Names `json:"held,omitempty"`
	// Pinned are those that it has declined to give up, and Pins says why, for people.
	Pinned Names  `json:"pinned,omitempty"`
	Pins   string `json:"pins,omitempty"`
	// Loading says that it cannot work yet in one that it has gained.
	Loading bool `json:"loading,omitempty"`
}

// Unreleased returns the namespaces that the row's side is releasing, and in which the shard may still be at work.
// One with no partition is not, and gets one only with a table that has these sides too.
func (r *Report) Unreleased(t *Table, row *Row) sets.Set[string] {
	if t.Sides == nil || row.Held().Empty() {
		return nil
	}
	held, unreleased := sets.New(r.Namespaces.Held.List()...), sets.New[string]()
	for name, side := range t.Sides.All() {
		if side.Pool == row.Pool && side.ReleasingSince > 0 &&
			(!r.Pools || r.Table != t.UID || r.Generation < side.ReleasingSince || held.Has(name)) {
			unreleased.Insert(name)
		}
	}
	return unreleased
}

// Arriving reports whether the shard may have gained a namespace that it does not work in yet.
func (r *Report) Arriving(t *Table) bool {
	return r.Namespaces.Loading || r.Generation < t.Sides.Changed()
}
