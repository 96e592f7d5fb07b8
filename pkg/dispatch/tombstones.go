package dispatch

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// tombstoneLife is how long a last state is kept while no reconcile asks for it, as when a sharded
// controller has dropped the request. It exceeds controller-runtime's longest back-off, 1000 s.
const tombstoneLife = time.Hour

// foreignTombstoneLife is for another shard's object. That shard may have crashed, and this one be its successor.
const foreignTombstoneLife = 2 * time.Minute

type tombstone[T client.Object] struct {
	last   T // The informer's own copy: read only.
	expiry *time.Timer
}

// tombstones holds the last states of objects that left the cache, at most one for each UID.
type tombstones[T client.Object] struct {
	mu    sync.Mutex
	byKey map[types.NamespacedName][]*tombstone[T]
}

func (ts *tombstones[T]) add(last T, life time.Duration) {
	key := client.ObjectKeyFromObject(last)
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.remove(key, func(t *tombstone[T]) bool { return t.last.GetUID() == last.GetUID() })
	if ts.byKey == nil {
		ts.byKey = map[types.NamespacedName][]*tombstone[T]{}
	}
	t := &tombstone[T]{last: last}
	t.expiry = time.AfterFunc(life, func() { ts.forget(key, t) })
	ts.byKey[key] = append(ts.byKey[key], t)
}

// pending returns the tombstones of a name, oldest first, and renews their life.
func (ts *tombstones[T]) pending(key types.NamespacedName) []*tombstone[T] {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for _, t := range ts.byKey[key] {
		t.expiry.Reset(tombstoneLife)
	}
	return slices.Clone(ts.byKey[key])
}

// forget goes by identity, so a later event for the same UID is not lost with an earlier one.
func (ts *tombstones[T]) forget(key types.NamespacedName, done *tombstone[T]) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.remove(key, func(t *tombstone[T]) bool { return t == done })
}

func (ts *tombstones[T]) remove(key types.NamespacedName, unwanted func(*tombstone[T]) bool) {
	var kept []*tombstone[T]
	for _, t := range ts.byKey[key] {
		if unwanted(t) {
			t.expiry.Stop()
		} else {
			kept = append(kept, t)
		}
	}
	if len(kept) == 0 {
		delete(ts.byKey, key)
	} else {
		ts.byKey[key] = kept
	}
}
