package hidelabel

import (
	"hash/maphash"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/api/v1alpha1"
)

const (
	// generationSize is how many objects from responses are remembered at least, and half of how many at most.
	generationSize = 14_000
	markBits       = 1 << 20
)

var (
	prefix = v1alpha1.PartitionLabel("")
	seed   = maphash.MakeSeed()
)

// Hider hides the labels and remembers them. Its zero value is ready, and it is safe for concurrent use.
type Hider struct {
	mu sync.Mutex
	// The keys are hashes of UIDs: two objects that share one would also have to share a resourceVersion
	// to be confused. cached has what Hide was given. Nobody says when the program is done with what it
	// got in a response, so that goes into young, which replaces old when it is full.
	cached, young, old map[uint64]entry
	// marks is a Bloom filter that outlasts the entries. It tells an object that was forgotten from one
	// that never had a label, so that writes to the second kind cost nothing.
	marks [markBits / 8]byte
}

type entry struct {
	version uint64
	labels  unique.Handle[labelList]
}

// labelList is a set of labels that is comparable, so that the objects of a partition share one.
type labelList struct {
	key, value string
	rest       unique.Handle[labelList]
}

var noLabels unique.Handle[labelList]

// recent has a list for each partition, which unique.Make would take several times as long to find.
var recent [1024]atomic.Pointer[unique.Handle[labelList]]

func intern(list labelList) unique.Handle[labelList] {
	n, _ := strconv.ParseUint(list.value, 10, 16)
	p := int(n) % len(recent)
	if known := recent[p].Load(); known != nil && known.Value() == list {
		return *known
	}
	made := unique.Make(list)
	recent[p].Store(&made)
	return made
}

// mark says that an object of this name, of whatever kind, was seen with a hidden label.
type mark struct {
	namespace, name string
	// mixed adds that it had a visible label too.
	mixed bool
}

func (m mark) bit() (index uint64, mask byte) {
	n := maphash.Comparable(seed, m) % markBits
	return n / 8, 1 << (n % 8)
}

// Hide removes the labels from an object that the caller decoded from a response that was not filtered,
// and remembers them until Forget. It changes the label map in place, and makes an empty one nil.
func (h *Hider) Hide(obj metav1.Object) {
	if labels := take(obj); labels != noLabels {
		h.remember(obj, labels, true)
	}
}

// Forget frees what is remembered of an object. Writes to the object still keep its labels.
func (h *Hider) Forget(uid types.UID) {
	key := maphash.String(seed, string(uid))
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.cached, key)
	delete(h.young, key)
	delete(h.old, key)
}

func (h *Hider) remember(obj metav1.Object, labels unique.Handle[labelList], cached bool) {
	key, seen := maphash.String(seed, string(obj.GetUID())), entry{versionOf(obj), labels}
	namespace, name, mixed := obj.GetNamespace(), obj.GetName(), len(obj.GetLabels()) > 0
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, m := range []mark{{namespace, name, false}, {namespace, name, mixed}} {
		index, mask := m.bit()
		h.marks[index] |= mask
	}
	// A watch lags behind the responses to writes, and only the newest version can be written to.
	known, isCached := h.cached[key]
	if !isCached {
		known = h.entry(key)
	}
	if known.version > seen.version {
		seen = known
	}
	if isCached || cached {
		if h.cached == nil {
			h.cached = map[uint64]entry{}
		}
		h.cached[key] = seen
		return
	}
	if h.young == nil || len(h.young) >= generationSize {
		h.young, h.old = map[uint64]entry{}, h.young
	}
	h.young[key] = seen
}

// entry needs mu.
func (h *Hider) entry(key uint64) entry {
	for _, entries := range []map[uint64]entry{h.cached, h.young, h.old} {
		if e, ok := entries[key]; ok {
			return e
		}
	}
	return entry{}
}

// recall returns the labels of this very version of the object, or noLabels if they are not known.
func (h *Hider) recall(obj metav1.Object) unique.Handle[labelList] {
	h.mu.Lock()
	defer h.mu.Unlock()
	if e := h.entry(maphash.String(seed, string(obj.GetUID()))); e.version != 0 && e.version == versionOf(obj) {
		return e.labels
	}
	return noLabels
}

// marked may be wrong only in saying yes.
func (h *Hider) marked(m mark) bool {
	index, mask := m.bit()
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.marks[index]&mask != 0
}

// versionOf returns 0 for a resourceVersion that is missing or is not a number.
func versionOf(obj metav1.Object) uint64 {
	version, err := strconv.ParseUint(obj.GetResourceVersion(), 10, 64)
	if err != nil {
		return 0
	}
	return version
}

// take removes the hidden labels from an object, and returns them.
func take(obj metav1.Object) unique.Handle[labelList] {
	taken, labels := noLabels, obj.GetLabels()
	for key, value := range labels {
		if strings.HasPrefix(key, prefix) {
			taken = intern(labelList{key, value, taken})
			delete(labels, key)
		}
	}
	if taken != noLabels {
		if len(labels) == 0 {
			labels = nil
		}
		obj.SetLabels(labels)
	}
	return taken
}

func toMap(list unique.Handle[labelList]) map[string]string {
	labels := map[string]string{}
	for ; list != noLabels; list = list.Value().rest {
		labels[list.Value().key] = list.Value().value
	}
	return labels
}
