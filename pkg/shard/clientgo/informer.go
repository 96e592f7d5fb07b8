package clientgo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/ringshard/ringshard/internal/shard/informers"
	"github.com/ringshard/ringshard/internal/shard/insides"
)

// Follow takes the program's own informers, or the factories that have made them, with whatever namespaces and
// selectors they have. A shard works on an object only once they have all that its last owner wrote.
//
// Call it when the informers have been made, and before they start. The program still starts them, on every replica.
func (s *Shard) Follow(informersOrFactories ...any) error {
	for _, value := range informersOrFactories {
		found, err := insides.InformersIn(value)
		if err != nil {
			return fmt.Errorf("following the informers of a %T: %w", value, err)
		}
		for _, one := range found {
			if _, followed := (*one.Way).(*informers.Tap); followed || s.shard == nil {
				continue
			}
			// A type that the scheme lacks only makes a hand-over slower.
			key, _ := informers.KeyOf(one.Example, s.mgr.GetScheme())
			mapping := &meta.RESTMapping{}
			if known, err := s.mgr.GetRESTMapper().RESTMapping(key.GroupKind(), key.Version); key.Kind != "" && err == nil {
				mapping = known
			}
			s.shard.Informers().Adopt(one.SharedIndexInformer, one.Way, key, mapping.Resource)
			s.cache.add(key.GroupVersionKind, one.SharedIndexInformer)
		}
	}
	return nil
}

// Informer returns an informer of all objects of example's type, in all namespaces, for a program that has none to
// [Shard.Follow]. It is started by [Shard.Run], and its own Run only waits, so it can be put into a factory with InformerFor.
func (s *Shard) Informer(example runtime.Object) (toolscache.SharedIndexInformer, error) {
	obj, gvk, err := s.identify(example)
	if err != nil {
		return nil, err
	}
	_, _ = s.mgr.GetCache().GetInformer(s.life, obj, cache.BlockUntilSynced(false)) // A Share ring then holds the type whole.
	found, err := s.cache.Cache.GetInformer(s.life, obj, cache.BlockUntilSynced(false))
	if err != nil {
		return nil, fmt.Errorf("making the informer of %s: %w", gvk.GroupKind(), err)
	}
	// Only a cache that is limited to namespaces has informers of another type.
	informer := found.(toolscache.SharedIndexInformer)
	s.cache.add(gvk, informer)
	return startedElsewhere{informer}, nil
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

type startedElsewhere struct{ toolscache.SharedIndexInformer }

func (startedElsewhere) Run(stop <-chan struct{})           { <-stop }
func (startedElsewhere) RunWithContext(ctx context.Context) { <-ctx.Done() }

// programCache is the manager's. It gives a gate the informers that the program has, and makes one only for [Shard.Informer].
type programCache struct {
	cache.Cache
	scheme *runtime.Scheme

	mu     sync.Mutex
	byKind map[schema.GroupVersionKind][]toolscache.SharedIndexInformer
}

func (c *programCache) add(kind schema.GroupVersionKind, informer toolscache.SharedIndexInformer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Contains(c.byKind[kind], informer) {
		c.byKind[kind] = append(c.byKind[kind], informer)
	}
}

func (c *programCache) GetInformer(_ context.Context, obj client.Object, _ ...cache.InformerGetOption) (cache.Informer, error) {
	gvk, err := apiutil.GVKForObject(obj, c.scheme)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil || len(c.byKind[gvk]) == 0 {
		return nil, errors.Join(fmt.Errorf("a queue is for %s, and no informer is: give the program's to Shard.Follow", gvk.GroupKind()), err)
	}
	return several{c.byKind[gvk][0], c.byKind[gvk]}, nil
}

// several are the informers of one kind, as far as a source.Kind uses them.
type several struct {
	cache.Informer
	all []toolscache.SharedIndexInformer
}

func (s several) AddEventHandlerWithOptions(h toolscache.ResourceEventHandler, opts toolscache.HandlerOptions) (toolscache.ResourceEventHandlerRegistration, error) {
	var added registrations
	for _, informer := range s.all {
		registration, err := informer.AddEventHandlerWithOptions(h, opts)
		if err != nil {
			return nil, err
		}
		added = registrations{registration, append(added.all, registration)}
	}
	return added, nil
}

type registrations struct {
	toolscache.ResourceEventHandlerRegistration
	all []toolscache.ResourceEventHandlerRegistration
}

func (r registrations) HasSynced() bool {
	return !slices.ContainsFunc(r.all, func(one toolscache.ResourceEventHandlerRegistration) bool { return !one.HasSynced() })
}
