// Package selectors reasons about label selectors without any objects.
package selectors

import (
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// Compare reports whether some labels match both selectors and, if one of them matches any, whether they match the same.
// It judges the keys one by one, since a selector is a conjunction of requirements on single keys.
func Compare(a, b labels.Selector) (both, same bool) {
	ofA, okA := a.Requirements()
	ofB, okB := b.Requirements()
	both, same = okA && okB, okA && okB // Only labels.Nothing is not ok.
	for _, r := range slices.Concat(ofA, ofB) {
		onA, onB := onKey(ofA, r.Key()), onKey(ofB, r.Key())
		inA, inB := labels.NewSelector().Add(onA...).Matches, labels.NewSelector().Add(onB...).Matches
		states := samples(r.Key(), slices.Concat(onA, onB))
		both = both && slices.ContainsFunc(states, func(s labels.Set) bool { return inA(s) && inB(s) })
		same = same && !slices.ContainsFunc(states, func(s labels.Set) bool { return inA(s) != inB(s) })
	}
	return both, same
}

func onKey(all labels.Requirements, key string) labels.Requirements {
	return slices.DeleteFunc(slices.Clone(all), func(r labels.Requirement) bool { return r.Key() != key })
}

// samples returns one state of a label from each class that the requirements can tell apart: absent,
// each value that they name, another word, and other numbers around each bound.
func samples(key string, requirements labels.Requirements) []labels.Set {
	var named []string
	others := []string{"x"}
	for _, r := range requirements {
		named = append(named, r.ValuesUnsorted()...)
		if r.Operator() == selection.GreaterThan || r.Operator() == selection.LessThan {
			bound, _ := strconv.ParseInt(r.ValuesUnsorted()[0], 10, 64) // A Requirement is valid.
			for _, n := range []int64{bound - 1, bound, bound + 1} {
				if n >= 0 { // A label value has no sign.
					others = append(others, strconv.FormatInt(n, 10))
				}
			}
		}
	}
	sets := []labels.Set{{}}
	for _, value := range named {
		sets = append(sets, labels.Set{key: value})
	}
	for _, value := range others {
		for slices.Contains(named, value) {
			value = "0" + value
		}
		sets = append(sets, labels.Set{key: value})
	}
	return sets
}
