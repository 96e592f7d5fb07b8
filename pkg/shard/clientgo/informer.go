package clientgo

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/shard/layout"
)

// Informer returns the informer of all objects of example's type, in all namespaces. It is started by
// [Shard.Run], and its own Run only waits, so it can be put into a factory with InformerFor.
//
// When the shard gains objects of a main resource, their handlers get an add for each, as they would
// after a restart. That is how their keys come into the queue.
func (s *Shard) Informer(example runtime.Object) (toolscache.SharedIndexInformer, error) {
	obj, gvk, err := s.identify(example)
	if err != nil {
		return nil, err
	}
	from := s.mgr.GetCache()
	if s.whole != nil {
		from = s.whole.router.Whole
	}
	found, err := from.GetInformer(s.life, obj, cache.BlockUntilSynced(false))
	if err != nil {
		return nil, fmt.Errorf("making the informer of %s: %w", gvk.GroupKind(), err)
	}
	// Only a cache that is limited to namespaces has informers of another type.
	i := informer{SharedIndexInformer: found.(toolscache.SharedIndexInformer), kind: gvk.GroupKind()}
	if s.whole != nil {
		i.layouts = s.whole.router.Layouts
		s.whole.informers.Store(found, true)
	}
	return i, nil
}

func (s *Shard) identify(example runtime.Object) (client.Object, schema.GroupVersionKind, error) {
	obj, ok := example.(client.Object)
	if !ok {
		return nil, schema.GroupVersionKind{}, fmt.Errorf("a %T has no object metadata: give an empty object, such as &corev1.Secret{}", example)
	}
	gvk, err := apiutil.GVKForObject(obj, s.mgr.GetScheme())
	if err != nil {
		err = fmt.Errorf("a %T must be in Options.Scheme: %w", example, err)
	}
	return obj, gvk, err
}

type informer struct {
	toolscache.SharedIndexInformer
	kind schema.GroupKind
	// layouts is nil when no ring is named.
	layouts *layout.Source
}

func (informer) Run(stop <-chan struct{})           { <-stop }
func (informer) RunWithContext(ctx context.Context) { <-ctx.Done() }

func (i informer) AddEventHandler(h toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(h, toolscache.HandlerOptions{})
}

func (i informer) AddEventHandlerWithResyncPeriod(
	h toolscache.ResourceEventHandler, resync time.Duration,
) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(h, toolscache.HandlerOptions{ResyncPeriod: &resync})
}

func (i informer) AddEventHandlerWithOptions(
	h toolscache.ResourceEventHandler, opts toolscache.HandlerOptions,
) (toolscache.ResourceEventHandlerRegistration, error) {
	if i.layouts != nil {
		h = replaying{ResourceEventHandler: h, informer: i}
	}
	return i.SharedIndexInformer.AddEventHandlerWithOptions(h, opts)
}

// replaying is a shardcache.Replayer. The program's own handler makes the keys, since it may pass over some objects.
type replaying struct {
	toolscache.ResourceEventHandler
	informer informer
}

func (r replaying) Replay(objects []any, partitions partition.Set) {
	ring, kind := r.informer.layouts.Current(), r.informer.kind
	if ring.Main(kind) == nil {
		return
	}
	for _, obj := range objects {
		if p, ok := ring.ByName(kind, client.ObjectKeyFromObject(obj.(client.Object))); ok && partitions.Has(p) {
			r.OnAdd(obj, true)
		}
	}
}
