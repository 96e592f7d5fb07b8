package sharded

import (
	"context"
	"fmt"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/ringshard/ringshard/internal/shard/router"
)

// watchCache is the cache of one source.Kind.
type watchCache struct {
	*router.Router
	controller *controller
	watch      router.Watch
	// wrap, if set, wraps the handler.
	wrap func(toolscache.ResourceEventHandler) toolscache.ResourceEventHandler
}

func (c *watchCache) GetInformer(ctx context.Context, obj client.Object, opts ...cache.InformerGetOption) (cache.Informer, error) {
	kind := fmt.Sprintf("%T", obj)
	if gvk, err := apiutil.GVKForObject(obj, c.Scheme); err == nil {
		kind = gvk.GroupKind().String()
	}
	c.controller.setWaiting(kind, fmt.Errorf("the cache of %s has not synced: check that this shard may list and watch it", kind))
	informer, err := c.Informer(ctx, obj, c.watch, opts...)
	c.controller.setWaiting(kind, err)
	if err == nil && c.wrap != nil {
		informer = wrappingInformer{informer, c.wrap}
	}
	return informer, err
}

// wrappingInformer has the one method that source.Kind calls.
type wrappingInformer struct {
	cache.Informer
	wrap func(toolscache.ResourceEventHandler) toolscache.ResourceEventHandler
}

func (i wrappingInformer) AddEventHandlerWithOptions(
	h toolscache.ResourceEventHandler, opts toolscache.HandlerOptions,
) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.Informer.AddEventHandlerWithOptions(i.wrap(h), opts)
}
