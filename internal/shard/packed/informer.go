package packed

import (
	"time"

	toolscache "k8s.io/client-go/tools/cache"
)

// informer is a stock one whose transform packs, so that its queues hold no decoded object either.
type informer struct {
	toolscache.SharedIndexInformer
	store *Store
}

func (i *informer) GetStore() toolscache.Store     { return i.store }
func (i *informer) GetIndexer() toolscache.Indexer { return i.store }

func (i *informer) AddIndexers(indexers toolscache.Indexers) error {
	return i.SharedIndexInformer.AddIndexers(allUnpacking(indexers))
}

func (i *informer) SetTransform(transform toolscache.TransformFunc) error {
	return i.SharedIndexInformer.SetTransform(func(obj any) (_ any, err error) {
		// A streamed list passes twice.
		if _, again := obj.(*item); !again && transform != nil {
			if obj, err = transform(obj); err != nil {
				return obj, err
			}
		}
		return i.store.kind.pack(obj), nil
	})
}

func (i *informer) AddEventHandler(h toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.SharedIndexInformer.AddEventHandler(Handler{h})
}

func (i *informer) AddEventHandlerWithResyncPeriod(h toolscache.ResourceEventHandler, resync time.Duration) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.SharedIndexInformer.AddEventHandlerWithResyncPeriod(Handler{h}, resync)
}

func (i *informer) AddEventHandlerWithOptions(h toolscache.ResourceEventHandler, opts toolscache.HandlerOptions) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.SharedIndexInformer.AddEventHandlerWithOptions(Handler{h}, opts)
}

// Handler unpacks what it passes on.
type Handler struct {
	Next toolscache.ResourceEventHandler
}

// OnAdd implements toolscache.ResourceEventHandler.
func (h Handler) OnAdd(obj any, initial bool) { h.Next.OnAdd(Unpack(obj), initial) }

// OnUpdate implements toolscache.ResourceEventHandler.
func (h Handler) OnUpdate(old, obj any) { h.Next.OnUpdate(Unpack(old), Unpack(obj)) }

// OnDelete implements toolscache.ResourceEventHandler.
func (h Handler) OnDelete(obj any) { h.Next.OnDelete(Unpack(obj)) }
