package shardcache

import (
	"maps"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shard/holdings"
)

// notification tells one handler of one change.
type notification func(toolscache.ResourceEventHandler)

// DropHandler is a handler that hears of the objects whose partition has left.
type DropHandler interface{ OnDrop(client.Object) }

// view merges lists of some partitions, each from its own moment, with one watch of them all. It
// does no I/O.
type view struct {
	store  toolscache.Store
	notify func(notification)
	// forgotten is told of each object that leaves the store, or is not taken in.
	forgotten func(client.Object)
	// survivor begins to find out whether an object that has vanished still exists. Its result waits for the answer.
	survivor func(client.Object) func() client.Object

	// peak is the largest size at a drop since the store was last rebuilt.
	peak int
	have holdings.Stays
	// partitions has the partition of each of the store's objects, but for those in common.
	partitions map[client.Object]uint16
	// counts has how many of those each partition has.
	counts [partition.Max]int32
	// common has the objects that are Everywhere. They are kept for as long as any partition is.
	common map[client.Object]struct{}
	// unlabelled has the objects that came with no label, in a partition or in common.
	unlabelled sets.Set[client.Object]
	// resumeAt is where the watch goes on: no partition is known less far.
	resumeAt string
	// watermarks says how far a partition is known, where that is beyond resumeAt.
	watermarks [Everywhere + 1]string
}

// placed is an object and its partition, which may be nowhere or Everywhere.
type placed struct {
	client.Object
	partition  int
	unlabelled bool
}

const (
	nowhere = -1
	// Everywhere stands for the partition of an object that any shard may need.
	Everywhere = partition.Max
)

// listing is a consistent read of some partitions, and of the objects with no label.
type listing struct {
	partitions partition.Set
	// stays is what was wanted before the read began.
	stays           *holdings.Stays
	objects         []placed
	resourceVersion string
	// pageSize is 0 for one answer.
	pageSize int64
	// known is the view's newest version before the read began.
	known string
}

func newView(store toolscache.Store, notify func(notification)) view {
	return view{
		store: store, notify: notify, forgotten: func(client.Object) {},
		survivor:   func(client.Object) func() client.Object { return func() client.Object { return nil } },
		partitions: map[client.Object]uint16{}, common: map[client.Object]struct{}{}, unlabelled: sets.New[client.Object](),
	}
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
	v.unplace(old)
	if now.unlabelled {
		v.unlabelled.Insert(obj)
	}
	if now.partition == Everywhere {
		v.common[obj] = struct{}{}
	} else {
		v.partitions[obj] = uint16(now.partition)
		v.counts[now.partition]++
	}
	if old == nil {
		v.notify(func(h toolscache.ResourceEventHandler) { h.OnAdd(obj, gained) })
		return
	}
	if old.GetUID() != obj.GetUID() {
		v.forgotten(old)
	}
	v.notify(func(h toolscache.ResourceEventHandler) { h.OnUpdate(old, obj) })
}

func (v *view) unplace(obj client.Object) {
	if p, ok := v.partitions[obj]; ok {
		v.counts[p]--
	}
	delete(v.partitions, obj)
	delete(v.common, obj)
	delete(v.unlabelled, obj)
}

func (v *view) forget(obj client.Object) {
	utilruntime.Must(v.store.Delete(obj))
	v.unplace(obj)
	v.forgotten(obj)
}

// remove takes an object out, and tells the handlers of its last state. To a watch by label, an object that
// has only gone to another partition looks deleted. That is a change, as it would be unsharded.
func (v *view) remove(old client.Object, last any) {
	v.forget(old)
	survivor := v.survivor(old)
	v.notify(func(h toolscache.ResourceEventHandler) {
		if now := survivor(); now == nil {
			h.OnDelete(last)
		} else {
			h.OnUpdate(old, now)
			tellDropped(h, old)
		}
	})
}

func tellDropped(h toolscache.ResourceEventHandler, objects ...client.Object) {
	if h, ok := h.(DropHandler); ok {
		for _, obj := range objects {
			h.OnDrop(obj)
		}
	}
}

// evict removes an object whose end the watch did not show.
func (v *view) evict(old client.Object) {
	v.remove(old, toolscache.DeletedFinalStateUnknown{Key: toolscache.MetaObjectToName(old).String(), Obj: old})
}

// drop removes the partitions that are no longer wanted, and reports whether there were any.
func (v *view) drop(want *holdings.Stays) bool {
	lost := v.have.Partitions().Minus(v.have.Same(want))
	if lost.Empty() {
		return false
	}
	v.peak = max(v.peak, len(v.partitions))
	var dropped []client.Object
	for obj, p := range v.partitions {
		if lost.Has(int(p)) {
			v.forget(obj)
			dropped = append(dropped, obj)
		}
	}
	for p := range lost.All() {
		v.have[p], v.watermarks[p] = 0, ""
	}
	if v.have.Partitions().Empty() { // No watch would keep them current.
		for obj := range v.common {
			v.forget(obj)
			dropped = append(dropped, obj)
		}
		v.watermarks[Everywhere] = ""
	}
	v.notify(func(h toolscache.ResourceEventHandler) { tellDropped(h, dropped...) })
	// A map keeps the memory of its largest size. Readers wait while it is rebuilt, so that is done seldom.
	if len(v.partitions) <= v.peak/2 {
		v.peak, v.partitions = len(v.partitions), maps.Collect(maps.All(v.partitions))
		utilruntime.Must(v.store.Replace(v.store.List(), ""))
	}
	return true
}

// newest returns the latest resource version that a list or the watch has given.
func (v *view) newest() string {
	newest := v.resumeAt
	for _, version := range &v.watermarks {
		if protocol.After(version, newest) {
			newest = version
		}
	}
	return newest
}

// knowsCommon reports whether the objects that are Everywhere are known as far as the listing has them.
func (v *view) knowsCommon(l *listing) bool {
	return !v.have.Partitions().Empty() && (protocol.Reached(v.resumeAt, l.resourceVersion) || protocol.Reached(v.watermarks[Everywhere], l.resourceVersion))
}

// lags reports whether the watch has yet to show what became of an object that is Everywhere, and that
// the listing lacks. The last owner may have deleted it, but it may as well have got a held partition's label.
func (v *view) lags(l *listing) bool {
	if len(v.common) == 0 || v.knowsCommon(l) {
		return false
	}
	missing := maps.Clone(v.common)
	for _, obj := range l.objects {
		delete(missing, v.cached(obj))
	}
	return len(missing) > 0
}

// splice adds the listed partitions that are still wanted. The view must not lag, and the watch must
// then start again.
func (v *view) splice(l *listing, want *holdings.Stays) {
	gained := l.partitions.Intersect(l.stays.Same(want))
	held := v.have.Partitions()
	common := !v.knowsCommon(l) && !held.Union(gained).Empty()
	if held.Empty() || protocol.After(v.resumeAt, l.resourceVersion) {
		// The watch ran on during the list, and must go back for what the gained partitions missed.
		for p := range v.watermarks {
			if v.holds(p) && !protocol.After(v.watermarks[p], v.resumeAt) {
				v.watermarks[p] = v.resumeAt
			}
		}
		v.resumeAt = l.resourceVersion
	}
	for p := range gained.All() {
		v.have[p], v.watermarks[p] = want[p], l.resourceVersion
	}
	if common {
		v.watermarks[Everywhere] = l.resourceVersion
	}
	for _, obj := range l.objects {
		if !gained.Has(obj.partition) && (obj.partition != Everywhere || !common) {
			v.forgotten(obj)
			continue
		}
		// A copy can be there already if the object's label has changed.
		if old := v.cached(obj); old == nil || !protocol.Reached(old.GetResourceVersion(), obj.GetResourceVersion()) {
			v.put(old, obj, obj.partition != Everywhere || held.Empty())
		}
	}
}

// replace makes the view equal to a listing of all that was wanted, and tells of the differences.
// It trusts no earlier resource version: after a restore of etcd they can run backwards.
func (v *view) replace(l *listing, want *holdings.Stays) {
	held, listed := v.have.Partitions(), l.stays.Same(want)
	seen := make(map[toolscache.ObjectName]bool, len(l.objects))
	for _, obj := range l.objects {
		if !among(listed, obj.partition) {
			v.forgotten(obj)
			continue
		}
		seen[toolscache.MetaObjectToName(obj)] = true
		if old := v.cached(obj); old == nil || old.GetResourceVersion() != obj.GetResourceVersion() {
			v.put(old, obj, !among(held, obj.partition))
		}
	}
	for _, item := range v.store.List() {
		if old := item.(client.Object); !seen[toolscache.MetaObjectToName(old)] {
			v.evict(old)
		}
	}
	v.have, v.watermarks, v.resumeAt = holdings.Stays{}, [Everywhere + 1]string{}, l.resourceVersion
	for p := range listed.All() {
		v.have[p] = want[p]
	}
}

// among reports whether a holder of the partitions keeps the objects of p.
func among(partitions partition.Set, p int) bool {
	return partitions.Has(p) || p == Everywhere && !partitions.Empty()
}

func (v *view) holds(p int) bool {
	if p == Everywhere {
		return v.have != holdings.Stays{}
	}
	return p != nowhere && v.have[p] != 0
}

// apply takes in one event of the watch.
func (v *view) apply(kind watch.EventType, obj placed) {
	version := obj.GetResourceVersion()
	v.resumeAt = version
	if kind == watch.Bookmark || kind == skipped {
		return
	}
	old, p := v.cached(obj), obj.partition
	switch {
	case old != nil && protocol.Reached(old.GetResourceVersion(), version):
		// A list has brought this state, or a later one.
	case kind == watch.Deleted:
		v.forgotten(obj)
		if old != nil {
			v.remove(old, obj.Object)
		}
	case !v.holds(p) || protocol.Reached(v.watermarks[p], version):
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
