package router

import (
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/ring/partition"
)

// serialHandler keeps an informer's promise that a handler gets one event at a time, when the events
// come from two.
type serialHandler struct {
	mu   sync.Mutex
	next toolscache.ResourceEventHandler
}

func (h *serialHandler) OnAdd(obj any, inInitialList bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.next.OnAdd(obj, inInitialList)
}

func (h *serialHandler) OnUpdate(old, obj any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.next.OnUpdate(old, obj)
}

func (h *serialHandler) OnDelete(obj any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.next.OnDelete(obj)
}

// heldOnly gives a handler on the Whole cache the events that it would get from a share.
type heldOnly struct {
	toolscache.FilteringResourceEventHandler
	partitionOf func(obj any) int
}

func (r *Router) heldOnly(i *routedInformer, next toolscache.ResourceEventHandler) heldOnly {
	partitionOf := func(item any) int {
		if tombstone, ok := item.(toolscache.DeletedFinalStateUnknown); ok {
			item = tombstone.Obj
		}
		obj, ring := item.(client.Object), r.Layouts.Current()
		kind, name := i.key.GroupKind(), client.ObjectKeyFromObject(obj)
		if !i.watch.Owner.Empty() {
			controller := metav1.GetControllerOfNoCopy(obj)
			if controller == nil {
				return -1
			}
			kind, name.Name = i.watch.Owner, controller.Name
		} else if k := ring.Kind(kind); k == nil || !k.Controlled && !k.ObjectSelector.Matches(labels.Set(obj.GetLabels())) {
			return -1
		}
		if p, ok := ring.ByName(kind, name); ok {
			return p
		}
		return -1
	}
	return heldOnly{partitionOf: partitionOf, FilteringResourceEventHandler: toolscache.FilteringResourceEventHandler{
		Handler: next, FilterFunc: func(obj any) bool { return r.Held().Has(partitionOf(obj)) },
	}}
}

// OnUpdate makes an add or a deletion only of an object that comes or goes, and not of one whose
// partition does so between the two tests.
func (h heldOnly) OnUpdate(old, obj any) {
	if h.partitionOf(old) != h.partitionOf(obj) {
		h.FilteringResourceEventHandler.OnUpdate(old, obj)
	} else if h.FilterFunc(obj) {
		h.Handler.OnUpdate(old, obj)
	}
}

func (h heldOnly) Replay(objects []any, partitions partition.Set) {
	for _, obj := range objects {
		if partitions.Has(h.partitionOf(obj)) {
			h.Handler.OnAdd(obj, true)
		}
	}
}
