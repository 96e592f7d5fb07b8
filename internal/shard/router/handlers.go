package router

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/placement"
)

// serialHandler keeps an informer's promise that a handler gets one event at a time, when the events
// come from two.
type serialHandler struct {
	// turn is not a mutex, since a simulation's virtual time stands still while a goroutine waits for one.
	turn chan struct{}
	next toolscache.ResourceEventHandler
}

func (h *serialHandler) lock()   { h.turn <- struct{}{} }
func (h *serialHandler) unlock() { <-h.turn }

func (h *serialHandler) OnAdd(obj any, inInitialList bool) {
	h.lock()
	defer h.unlock()
	h.next.OnAdd(obj, inInitialList)
}

func (h *serialHandler) OnUpdate(old, obj any) {
	h.lock()
	defer h.unlock()
	h.next.OnUpdate(old, obj)
}

func (h *serialHandler) OnDelete(obj any) {
	h.lock()
	defer h.unlock()
	h.next.OnDelete(obj)
}

// heldOnly gives a handler on the Whole cache the events that it would get from a share.
type heldOnly struct {
	toolscache.FilteringResourceEventHandler
	partitionOf func(obj any) int
}

func (r *Router) heldOnly(i *routedInformer, next toolscache.ResourceEventHandler) heldOnly {
	partitionOf := func(item any) int {
		obj, ring := objectOf(item), r.Layouts.Current()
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

// selectedOnly keeps from a handler the unlabelled children of what the ring does not select. A request for
// such an owner would cost a live read, and once it is deleted be reconciled as if it had been the ring's.
type selectedOnly struct {
	toolscache.ResourceEventHandler
	router *Router
	kind   schema.GroupKind
}

func (h selectedOnly) Unlabelled() toolscache.ResourceEventHandler {
	return toolscache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(obj any, inInitialList bool) {
			if !h.stray(obj) {
				h.OnAdd(obj, inInitialList)
			}
		},
		UpdateFunc: func(old, obj any) {
			if !h.stray(old) || !h.stray(obj) {
				h.OnUpdate(old, obj)
			}
		},
		DeleteFunc: func(obj any) {
			if !h.stray(obj) {
				h.OnDelete(obj)
			}
		},
	}
}

// stray is also true just before the owner is cached, whose own event then follows.
func (h selectedOnly) stray(item any) bool {
	obj, ring := objectOf(item), h.router.Layouts.Current()
	if !ring.OnlyControlled(h.kind) {
		return false
	}
	ref := placement.OwnerOf(ring.Kind(h.kind), obj)
	if ref == nil {
		return false
	}
	owner, name := ring.Main(placement.KindOf(ref)), client.ObjectKey{Name: ref.Name}
	if owner == nil || owner.ObjectSelector.Empty() && ring.NamespaceSelector.Empty() {
		return false
	}
	if owner.Namespaced {
		name.Namespace = obj.GetNamespace()
	}
	h.router.mu.RLock()
	reconciled := h.router.reconciled[owner.GroupKind]
	h.router.mu.RUnlock()
	return reconciled && h.router.Share.Peek(owner.GroupKind, name) == nil
}

func objectOf(item any) client.Object {
	if tombstone, ok := item.(toolscache.DeletedFinalStateUnknown); ok {
		item = tombstone.Obj
	}
	return item.(client.Object)
}
