package router

import (
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// ownChanges is how a handler that hears of every object from the complete cache also hears of the
// shard's own. A reconciler that the first has woken may read a copy that is behind, and must be woken again.
type ownChanges struct {
	toolscache.ResourceEventHandler
	informer  *routedInformer
	announced *announced
}

// OnAdd hides the objects that only moved here: their dependents must not be reconciled again.
func (h ownChanges) OnAdd(obj any, inInitialList bool) {
	if !inInitialList {
		h.ResourceEventHandler.OnAdd(obj, false)
	}
}

// OnDrop makes up for the events that a copy was still to get when its partition left.
func (h ownChanges) OnDrop(old client.Object) {
	latest := h.announced.latest.Load()
	if latest == nil {
		return
	}
	if order, err := resourceversion.CompareResourceVersion(old.GetResourceVersion(), *latest); err == nil && order > 0 {
		return // It is the complete cache that is behind.
	}
	r, now := h.informer.router, h.informer.example.DeepCopyObject().(client.Object)
	switch err := r.Complete.Get(r.life, client.ObjectKeyFromObject(old), now, client.UnsafeDisableDeepCopy); {
	case apierrors.IsNotFound(err):
		h.OnDelete(toolscache.DeletedFinalStateUnknown{Key: toolscache.MetaObjectToName(old).String(), Obj: old})
	case err == nil && now.GetResourceVersion() != old.GetResourceVersion():
		h.OnUpdate(old, now)
	}
}

// announced knows how far the complete cache has told a handler.
type announced struct{ latest atomic.Pointer[string] }

func (a *announced) noting(next toolscache.ResourceEventHandler) toolscache.ResourceEventHandler {
	note := func(item any) {
		if obj, ok := item.(client.Object); ok {
			if latest := a.latest.Load(); latest == nil || protocol.Newer(obj.GetResourceVersion(), *latest) {
				a.latest.Store(new(obj.GetResourceVersion()))
			}
		}
	}
	return toolscache.ResourceEventHandlerDetailedFuncs{
		AddFunc:    func(obj any, initial bool) { note(obj); next.OnAdd(obj, initial) },
		UpdateFunc: func(old, obj any) { note(obj); next.OnUpdate(old, obj) },
		DeleteFunc: func(obj any) { note(obj); next.OnDelete(obj) },
	}
}
