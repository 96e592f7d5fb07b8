// Package undone keeps the sharder from fighting another writer: a write that is undone again and
// again is given up for a while.
package undone

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
)

const (
	// Limit is how often the same write is made, if each is needed within window of the last.
	Limit  = 4
	window = time.Minute
	// pause is the time between the attempts after that, by which the end of the fight is noticed.
	pause = 10 * time.Minute
	// maxTracked bounds the memory. When it is reached no entry makes room: in a larger fight every one
	// would go before it had counted to Limit.
	maxTracked = 16_384
)

// ErrUndone marks a write that was given up.
var ErrUndone = errors.New("another writer keeps undoing the change")

// Writes remembers the last write to each object. It is safe for concurrent use on different objects.
type Writes struct {
	clock clock.Clock
	last  *utilcache.Expiring
}

type write struct {
	value string
	count int
	at    time.Time
}

// New returns a Writes that knows of none.
func New(c clock.Clock) *Writes {
	return &Writes{clock: c, last: utilcache.NewExpiringWithClock(c)}
}

func (w *Writes) get(object string) write {
	item, _ := w.last.Get(object)
	last, _ := item.(write)
	return last
}

// GivenUp reports whether the value is not to be written to the object now.
func (w *Writes) GivenUp(object, value string) bool {
	last := w.get(object)
	return last.value == value && last.count >= Limit && w.clock.Since(last.at) < pause
}

// Made notes a write.
func (w *Writes) Made(object, value string) {
	last, next, keep := w.get(object), write{value: value, count: 1, at: w.clock.Now()}, window
	if last.value == value {
		next.count += last.count
	}
	if next.count >= Limit {
		keep = 2 * pause
	}
	if last.count == 0 && w.last.Len() >= maxTracked {
		object = "" // Only a Set clears out what has expired.
	}
	w.last.Set(object, next, keep)
}

// Wanted notes what the object is to have now. An earlier write of something else was not undone, but outdated.
func (w *Writes) Wanted(object, value string) {
	if last := w.get(object); last.count > 0 && last.value != value {
		w.last.Delete(object)
	}
}

// By returns ErrUndone with the field managers that may be to blame. The API server does not record
// who removed a field, so they are all named, the latest first.
func By(obj metav1.Object, self string) error {
	entries := slices.Clone(obj.GetManagedFields())
	slices.SortStableFunc(entries, func(a, b metav1.ManagedFieldsEntry) int {
		return ptr.Deref(b.Time, metav1.Time{}).Compare(ptr.Deref(a.Time, metav1.Time{}).Time)
	})
	var others []string
	for _, entry := range entries {
		if name := fmt.Sprintf("%q", entry.Manager); entry.Manager != self && !slices.Contains(others, name) {
			others = append(others, name)
		}
	}
	return fmt.Errorf("%w, so it is now tried every %d minutes; the other field managers are %s",
		ErrUndone, pause/time.Minute, cmp.Or(strings.Join(others, ", "), "not recorded"))
}
