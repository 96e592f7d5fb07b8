package clientgo

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/ringshard/ringshard/internal/ring/partition"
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
	found, err := s.mgr.GetCache().GetInformer(s.life, obj, cache.BlockUntilSynced(false))
	if err != nil {
		return nil, fmt.Errorf("making the informer of %s: %w", gvk.GroupKind(), err)
	}
	// Only a cache that is limited to namespaces has informers of another type.
	return informer{SharedIndexInformer: found.(toolscache.SharedIndexInformer), kind: gvk.GroupKind(), owner: s}, nil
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
	kind  schema.GroupKind
	owner *Shard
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
	serial := &replaying{next: h, informer: i}
	registration, err := i.SharedIndexInformer.AddEventHandlerWithOptions(serial, opts)
	if err == nil {
		i.owner.handlers.Store(registration, serial)
	}
	return registration, err
}

func (i informer) RemoveEventHandler(registration toolscache.ResourceEventHandlerRegistration) error {
	i.owner.handlers.Delete(registration)
	return i.SharedIndexInformer.RemoveEventHandler(registration)
}

// replaying gives a handler one event at a time, from the informer or from a replay.
type replaying struct {
	informer informer
	mu       sync.Mutex
	next     toolscache.ResourceEventHandler
}

func (r *replaying) OnAdd(obj any, inInitialList bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.next.OnAdd(obj, inInitialList)
}

func (r *replaying) OnUpdate(old, obj any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.next.OnUpdate(old, obj)
}

func (r *replaying) OnDelete(obj any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.next.OnDelete(obj)
}

// replay has the program's own handlers make the keys of gained objects, since they may pass over some.
func (s *Shard) replay(gained partition.Set) {
	for _, value := range s.handlers.Range {
		r := value.(*replaying)
		if !s.shard.Reconciles(r.informer.kind) {
			continue
		}
		// Under the lock, so that an object's deletion does not come before this add.
		r.mu.Lock()
		for _, obj := range r.informer.GetStore().List() {
			if s.shard.In(obj.(client.Object), gained) {
				r.next.OnAdd(obj, true)
			}
		}
		r.mu.Unlock()
	}
}
