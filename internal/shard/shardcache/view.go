package shardcache

import (
	"maps"

	"k8s.io/apimachinery/pkg/util/resourceversion"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/ring/partition"
)

// notification tells one handler of one change.
type notification func(toolscache.ResourceEventHandler)

// view merges lists of some partitions, each from its own moment, with one watch of them all. It
// does no I/O.
type view struct {
	store  toolscache.Store
	notify func(notification)
	// forgotten is told of each object that leaves the store, or is not taken in.
	forgotten func(client.Object)

	// peak is the largest size at a drop since the store was last rebuilt.
	peak int
	have Stays
	// partitions has the partition of each of the store's objects.
	partitions map[client.Object]uint16
	// resumeAt is where the watch goes on: no partition is known less far.
	resumeAt string
	// watermarks says how far a partition is known, where that is beyond resumeAt.
	watermarks [partition.Max]string
}

// placed is an object and its partition, which may be nowhere.
type placed struct {
	client.Object
	partition int
}

const nowhere = -1

// listing is a consistent read of some partitions.
type listing struct {
	partitions partition.Set
	// stays is what was wanted before the read began.
	stays           *Stays
	round           int
	objects         []placed
	resourceVersion string
}

// after reports whether resource version a is known to be later than b.
func after(a, b string) bool {
	if a == "" || b == "" {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order > 0
}

// reached reports whether resource version a is known to be b or later.
func reached(a, b string) bool { return a == b || after(a, b) }

func newView(store toolscache.Store, notify func(notification)) view {
	return view{store: store, notify: notify, forgotten: func(client.Object) {}, partitions: map[client.Object]uint16{}}
}

func (v *view) cached(obj client.Object) client.Object {
	item, _, err := v.store.Get(obj)
	utilruntime.Must(err) // The store fails only on what has no metadata.
	cached, _ := item.(client.Object)
	return cached
}

func (v *view) put(old client.Object, now placed, gained bool) {
	obj := now.Object
	utilruntime.Must(v.store.Update(obj))
	delete(v.partitions, old)
	v.partitions[obj] = uint16(now.partition)
	if old == nil {
		v.notify(func(h toolscache.ResourceEventHandler) { h.OnAdd(obj, gained) })
		return
	}
	if old.GetUID() != obj.GetUID() {
		v.forgotten(old)
	}
	v.notify(func(h toolscache.ResourceEventHandler) { h.OnUpdate(old, obj) })
}

func (v *view) forget(obj client.Object) {
	utilruntime.Must(v.store.Delete(obj))
	delete(v.partitions, obj)
	v.forgotten(obj)
}

// evict removes an object whose end the watch did not show.
func (v *view) evict(old client.Object) {
	v.forget(old)
	tombstone := toolscache.DeletedFinalStateUnknown{Key: toolscache.MetaObjectToName(old).String(), Obj: old}
	v.notify(func(h toolscache.ResourceEventHandler) { h.OnDelete(tombstone) })
}

// drop removes the partitions that are no longer wanted, and reports whether there were any.
func (v *view) drop(want *Stays) bool {
	lost := v.have.Held().Minus(v.have.same(want))
	if lost.Empty() {
		return false
	}
	v.peak = max(v.peak, len(v.partitions))
	for obj, p := range v.partitions {
		if lost.Has(int(p)) {
			v.forget(obj)
		}
	}
	for p := range lost.All() {
		v.have[p], v.watermarks[p] = 0, ""
	}
	// A map keeps the memory of its largest size. Readers wait while it is rebuilt, so that is done seldom.
	if len(v.partitions) <= v.peak/2 {
		v.peak, v.partitions = len(v.partitions), maps.Collect(maps.All(v.partitions))
		utilruntime.Must(v.store.Replace(v.store.List(), ""))
	}
	return true
}

// splice adds the listed partitions that are still wanted. The watch must then start again.
func (v *view) splice(l *listing, want *Stays) {
	gained := l.partitions.Intersect(l.stays.same(want))
	held := v.have.Held()
	if held.Empty() || after(v.resumeAt, l.resourceVersion) {
		// The watch ran on during the list, and must go back for what the gained partitions missed.
		for p := range held.All() {
			if !after(v.watermarks[p], v.resumeAt) {
				v.watermarks[p] = v.resumeAt
			}
		}
		v.resumeAt = l.resourceVersion
	}
	for p := range gained.All() {
		v.have[p], v.watermarks[p] = want[p], l.resourceVersion
	}
	for _, obj := range l.objects {
		if !gained.Has(obj.partition) {
			v.forgotten(obj)
			continue
		}
		// A copy can be there already if the object's label has changed.
		if old := v.cached(obj); old == nil || !reached(old.GetResourceVersion(), obj.GetResourceVersion()) {
			v.put(old, obj, true)
		}
	}
}

// replace makes the view equal to a listing of all that was wanted, and tells of the differences.
// It trusts no earlier resource version: after a restore of etcd they can run backwards.
func (v *view) replace(l *listing, want *Stays) {
	held, listed := v.have.Held(), l.stays.same(want)
	seen := make(map[toolscache.ObjectName]bool, len(l.objects))
	for _, obj := range l.objects {
		if !listed.Has(obj.partition) {
			v.forgotten(obj)
			continue
		}
		seen[toolscache.MetaObjectToName(obj)] = true
		if old := v.cached(obj); old == nil || old.GetResourceVersion() != obj.GetResourceVersion() {
			v.put(old, obj, !held.Has(obj.partition))
		}
	}
	for _, item := range v.store.List() {
		if old := item.(client.Object); !seen[toolscache.MetaObjectToName(old)] {
			v.evict(old)
		}
	}
	v.have, v.watermarks, v.resumeAt = Stays{}, [partition.Max]string{}, l.resourceVersion
	for p := range listed.All() {
		v.have[p] = want[p]
	}
}

// apply takes in one event of the watch.
func (v *view) apply(kind watch.EventType, obj placed) {
	version := obj.GetResourceVersion()
	v.resumeAt = version
	if kind == watch.Bookmark {
		return
	}
	old, p := v.cached(obj), obj.partition
	switch {
	case old != nil && reached(old.GetResourceVersion(), version):
		// A list has brought this state, or a later one.
	case kind == watch.Deleted:
		v.forgotten(obj)
		if old != nil {
			v.forget(old)
			v.notify(func(h toolscache.ResourceEventHandler) { h.OnDelete(obj.Object) })
		}
	case p == nowhere || v.have[p] == 0 || reached(v.watermarks[p], version):
		// The partition is known past this event, and the object is not in it. An older copy is
		// from before the object's label changed.
		v.forgotten(obj)
		if old != nil {
			v.evict(old)
		}
	default:
		v.put(old, obj, false)
	}
}
