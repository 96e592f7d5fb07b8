package protocol

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// topLength is how many namespaces, and how many objects, a shard names for their work, and as many for their waits.
const topLength = 5

// Usage is what an object asked of a controller during a sample, or a whole namespace of all controllers.
type Usage struct {
	// Namespace is empty for cluster-scoped objects. Name and Controller are empty for a whole namespace.
	Namespace, Name, Controller string
	// Partition is, for a namespace, that of its busiest object.
	Partition int
	// Busy is the mean number of workers.
	Busy float64
	// Waiting is the number of requests that were due at the end, and Longest the longest wait of any in the sample.
	Waiting int
	Longest time.Duration
}

// Object returns the object's name as kubectl's users know it.
func (u *Usage) Object() string { return strings.TrimPrefix(u.Namespace+"/"+u.Name, "/") }

// ByNamespace adds the usages up, in no order.
func ByNamespace(usages []Usage) (sums []Usage) {
	var busiest []float64
	index := map[string]int{}
	for _, u := range usages {
		i, seen := index[u.Namespace]
		if !seen {
			i, index[u.Namespace] = len(sums), len(sums)
			sums, busiest = append(sums, Usage{Namespace: u.Namespace, Partition: u.Partition}), append(busiest, 0)
		}
		sum := &sums[i]
		sum.Busy, sum.Waiting, sum.Longest = sum.Busy+u.Busy, sum.Waiting+u.Waiting, max(sum.Longest, u.Longest)
		if u.Busy > busiest[i] {
			sum.Partition, busiest[i] = u.Partition, u.Busy
		}
	}
	return sums
}

// Leading returns the n usages with the most work and the n with the longest waits, each once, the most work first.
func Leading(usages []Usage, n int) []Usage {
	byWork := func(a, b Usage) int { return cmp.Or(cmp.Compare(b.Busy, a.Busy), cmp.Compare(b.Longest, a.Longest)) }
	byWait := func(a, b Usage) int { return cmp.Or(cmp.Compare(b.Longest, a.Longest), cmp.Compare(b.Busy, a.Busy)) }
	leading := append(first(usages, n, byWork), first(usages, n, byWait)...)
	slices.SortFunc(leading, thenByName(byWork))
	return slices.Compact(leading)
}

func thenByName(order func(a, b Usage) int) func(a, b Usage) int {
	return func(a, b Usage) int {
		if c := order(a, b); c != 0 {
			return c
		}
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Controller, b.Controller))
	}
}

// first does not sort them all, since a backlog has a usage for each request.
func first(usages []Usage, n int, order func(a, b Usage) int) (best []Usage) {
	order = thenByName(order)
	for _, u := range usages {
		if at, _ := slices.BinarySearchFunc(best, u, order); at < n {
			best = slices.Insert(best[:min(len(best), n-1)], at, u)
		}
	}
	return best
}

// Top names what makes the most work on a shard, and what waits longest. It is for people. It has a line for each Usage:
// partition, busy workers, waiting requests, the longest wait in milliseconds, and the quoted namespace, name and controller.
type Top string

// TopOf returns the Top of a shard's objects.
func TopOf(objects []Usage) Top {
	var text strings.Builder
	for _, u := range append(Leading(ByNamespace(objects), topLength), Leading(objects, topLength)...) {
		fmt.Fprintf(&text, "%d %.4f %d %d %.63q %.253q %.63q\n", u.Partition, u.Busy, u.Waiting, u.Longest.Milliseconds(), u.Namespace, u.Name, u.Controller)
	}
	return Top(text.String())
}

// Usages skips the lines that it cannot read.
func (t Top) Usages() (namespaces, objects []Usage) {
	for line := range strings.Lines(string(t)) {
		var u Usage
		var milliseconds uint32
		_, err := fmt.Sscanf(line, "%d %f %d %d %q %q %q", &u.Partition, &u.Busy, &u.Waiting, &milliseconds, &u.Namespace, &u.Name, &u.Controller)
		u.Longest = time.Duration(milliseconds) * time.Millisecond
		switch sane := u.Busy >= 0 && u.Busy < 1e9; {
		case err != nil || !sane:
		case u.Name == "" && u.Controller == "":
			namespaces = append(namespaces, u)
		default:
			objects = append(objects, u)
		}
	}
	return namespaces, objects
}
