package partition

import (
	"fmt"
	"iter"
	"math/bits"
	"strconv"
	"strings"
)

// Set is a set of partitions. It is a comparable value, and its zero value is empty.
type Set struct {
	words [Max / 64]uint64
}

// Of returns the set of the given partitions.
func Of(partitions ...int) Set {
	var s Set
	for _, p := range partitions {
		s.Add(p)
	}
	return s
}

// First returns the set of partitions 0 to count-1.
func First(count int) Set {
	var s Set
	for p := range count {
		s.Add(p)
	}
	return s
}

// Add puts p, which must be below Max, into the set.
func (s *Set) Add(p int) { s.words[p/64] |= 1 << (p % 64) }

// Remove takes p, which must be below Max, out of the set.
func (s *Set) Remove(p int) { s.words[p/64] &^= 1 << (p % 64) }

// Has reports whether p is in the set.
func (s Set) Has(p int) bool { return p >= 0 && p < Max && s.words[p/64]&(1<<(p%64)) != 0 }

// Empty reports whether the set has no partition.
func (s Set) Empty() bool { return s == Set{} }

// Len returns the number of partitions in the set.
func (s Set) Len() int {
	n := 0
	for _, w := range s.words {
		n += bits.OnesCount64(w)
	}
	return n
}

// Union returns the partitions in either set.
func (s Set) Union(o Set) Set {
	for i := range s.words {
		s.words[i] |= o.words[i]
	}
	return s
}

// Intersect returns the partitions in both sets.
func (s Set) Intersect(o Set) Set {
	for i := range s.words {
		s.words[i] &= o.words[i]
	}
	return s
}

// Minus returns the partitions of s that are not in o.
func (s Set) Minus(o Set) Set {
	for i := range s.words {
		s.words[i] &^= o.words[i]
	}
	return s
}

// Highest returns the last n partitions of the set, or all if it has fewer.
func (s Set) Highest(n int) Set {
	surplus := s.Len() - n
	for p := range s.All() {
		if surplus <= 0 {
			break
		}
		s.Remove(p)
		surplus--
	}
	return s
}

// All yields the partitions in ascending order.
func (s Set) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, w := range s.words {
			for ; w != 0; w &= w - 1 {
				if !yield(i*64 + bits.TrailingZeros64(w)) {
					return
				}
			}
		}
	}
}

// String returns the set as ascending ranges, such as "0-340,700". The empty set is "".
func (s Set) String() string {
	var text []byte
	for p := range s.All() {
		switch {
		case !s.Has(p - 1):
			if len(text) > 0 {
				text = append(text, ',')
			}
			text = strconv.AppendInt(text, int64(p), 10)
		case !s.Has(p + 1):
			text = strconv.AppendInt(append(text, '-'), int64(p), 10)
		}
	}
	return string(text)
}

// Parse reads the format of String. Ranges may overlap and come in any order.
func Parse(text string) (Set, error) {
	var s Set
	if text == "" {
		return s, nil
	}
	for item := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, firstOK := ParseLabel(from)
		last, lastOK := ParseLabel(to)
		if !firstOK || !lastOK || first > last {
			return Set{}, fmt.Errorf("%.20q is neither a partition from 0 to %d nor an ascending range of them", item, Max-1)
		}
		for p := first; p <= last; p++ {
			s.Add(p)
		}
	}
	return s, nil
}

// MarshalText writes the format of String.
func (s Set) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads the format of String.
func (s *Set) UnmarshalText(text []byte) (err error) {
	*s, err = Parse(string(text))
	return err
}

// Selector returns the label selector "<label> in (0,1,…)" for the set, which must not be empty.
func (s Set) Selector(label string) string { return label + " in " + s.values() }

// Excluder returns the label selector for all other objects, among them those that have no label.
func (s Set) Excluder(label string) string {
	if s.Empty() {
		return ""
	}
	return label + " notin " + s.values()
}

func (s Set) values() string {
	values := make([]string, 0, s.Len())
	for p := range s.All() {
		values = append(values, strconv.Itoa(p))
	}
	return "(" + strings.Join(values, ",") + ")"
}
