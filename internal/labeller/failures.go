package labeller

import (
	"fmt"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/ringshard/ringshard/internal/ring/partition"
)

// maxHeldKeys is the most roots that are held back one by one. Beyond it, their scopes are.
const maxHeldKeys = 1024

// failures records what could not be labelled since the last retry.
type failures struct {
	mu sync.Mutex // Guards the fields below.
	// scopes are to be audited again.
	scopes scopes
	count  int
	// sample is the error that sorts first, so that the same failures give the same message.
	sample error
	// Main objects with one of heldKeys, or in heldScopes, may have an unlabelled descendant.
	heldKeys   sets.Set[partition.Key]
	heldScopes scopes
}

// addObject records that an object failed. key is that of its root, or empty if it has no owner.
func (f *failures) addObject(scope string, key partition.Key, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.add(scope, err)
	switch {
	case key == "":
	case f.heldKeys == nil:
		f.heldKeys = sets.New(key)
	case len(f.heldKeys) < maxHeldKeys:
		f.heldKeys.Insert(key)
	default:
		f.heldScopes.add(scope)
	}
}

// addScope records a failure that may concern any root: an audit broke off, or a child's root is unknown.
func (f *failures) addScope(scope string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.add(scope, err)
	f.heldScopes.add(scope)
}

func (f *failures) add(scope string, err error) {
	f.scopes.add(scope)
	f.count++
	if f.sample == nil || err.Error() < f.sample.Error() {
		f.sample = err
	}
}

// holdsBack reports whether a main object has to wait, and if so makes the retry cover it.
func (f *failures) holdsBack(key partition.Key, scope string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	// A cluster-scoped object can have descendants in any namespace.
	held := f.heldKeys.Has(key) || f.heldScopes.covers(scope) || scope == metav1.NamespaceAll && len(f.heldScopes) > 0
	if held {
		f.scopes.add(scope)
	}
	return held
}

func (f *failures) err() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.count > 1 {
		return fmt.Errorf("%w (and %d more failures)", f.sample, f.count-1)
	}
	return f.sample
}
