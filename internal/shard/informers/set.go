// Package informers follows the informers of a manager's cache from the side, and leaves them as they are.
// It stands between each one and the API server, and so can tell how far it has come, and hurry it.
package informers

import (
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// Key tells apart what a cache keeps separate informers for.
type Key struct {
	schema.GroupVersionKind
	unstructured, metadata bool
}

// KeyOf takes an object or a list.
func KeyOf(obj runtime.Object, scheme *runtime.Scheme) (Key, error) {
	gvk, err := apiutil.GVKForObject(obj, scheme)
	key := Key{GroupVersionKind: gvk}
	if meta.IsListType(obj) {
		key.Kind = strings.TrimSuffix(key.Kind, "List")
	}
	switch obj.(type) {
	case runtime.Unstructured:
		key.unstructured = true
	case *metav1.PartialObjectMetadata, *metav1.PartialObjectMetadataList:
		key.metadata = true
	}
	return key, err
}

// New is the cache option NewInformer.
type New = func(toolscache.ListerWatcher, runtime.Object, time.Duration, toolscache.Indexers) toolscache.SharedIndexInformer

// Informer is one that a Set follows.
type Informer struct {
	toolscache.SharedIndexInformer
	*Tap
	Key      Key
	Resource schema.GroupVersionResource
	// extra says that it is of another cache than the manager's own.
	extra bool
}

// Partial reports whether it has only some partitions. It lists those that it gains, and so needs no barrier.
func (i *Informer) Partial() bool {
	own, ok := i.SharedIndexInformer.(interface{ Partial() bool })
	return ok && own.Partial()
}

// Get returns the store's own copy, which must not be changed, or nil.
func (i *Informer) Get(name client.ObjectKey) client.Object {
	item, _, _ := i.GetStore().GetByKey(toolscache.NamespacedNameAsObjectName(name).String())
	obj, _ := item.(client.Object)
	return obj
}

// Has decodes nothing in a packed store.
func (i *Informer) Has(name client.ObjectKey) bool {
	store := i.GetStore()
	if packed, ok := store.(interface{ Raw() toolscache.Indexer }); ok {
		store = packed.Raw()
	}
	_, has, _ := store.GetByKey(toolscache.NamespacedNameAsObjectName(name).String())
	return has
}

// Set has the informers that run.
type Set struct {
	// Recovered is called when an informer's requests work again.
	Recovered func()

	// mu guards byKind, whose slices are replaced and never changed.
	mu     sync.Mutex
	byKind map[schema.GroupKind][]*Informer
}

// Cache describes one whose informers are to be followed.
type Cache struct {
	Scheme *runtime.Scheme
	Mapper meta.RESTMapper
	// Extra is set for any but the manager's own. Only the barrier goes by those.
	Extra bool
	// Replace, if set, may return another informer in place of the one that was made.
	Replace func(made *Informer, example runtime.Object, resync time.Duration) toolscache.SharedIndexInformer
}

type hook struct {
	set   *Set
	cache Cache
	next  New
}

// Hook returns a NewInformer that calls next, which may be nil, and follows the result.
func (s *Set) Hook(c Cache, next New) New {
	if next == nil {
		next = toolscache.NewSharedIndexInformer
	}
	return hook{s, c, next}.newInformer
}

// Install puts a Hook in the place of a cache's NewInformer, unless that is one.
func (s *Set) Install(c Cache, at *New) {
	if reflect.ValueOf(*at).Pointer() != reflect.ValueOf(hook{}.newInformer).Pointer() {
		*at = s.Hook(c, *at)
	}
}

func (h hook) newInformer(lw toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	if _, followed := lw.(*Tap); followed { // A program's NewCache has put its own function around an earlier hook.
		return h.next(lw, example, resync, indexers)
	}
	i := &Informer{extra: h.cache.Extra}
	// The cache has looked both up already.
	i.Key, _ = KeyOf(example, h.cache.Scheme)
	if mapping, err := h.cache.Mapper.RESTMapping(i.Key.GroupKind(), i.Key.Version); err == nil {
		i.Resource = mapping.Resource
	}
	i.Tap = newTap(lw, func() { h.set.add(i) }, h.set.Recovered)
	i.SharedIndexInformer = h.next(i.Tap, example, resync, indexers)
	if h.cache.Replace != nil {
		i.SharedIndexInformer = h.cache.Replace(i, example, resync)
	}
	return i.SharedIndexInformer
}

// Adopt follows an informer that the program has made itself and not started, by putting a Tap in the place of its way to
// the API server. key and resource are zero if they are not known.
func (s *Set) Adopt(informer toolscache.SharedIndexInformer, way *toolscache.ListerWatcher, key Key, resource schema.GroupVersionResource) {
	i := &Informer{SharedIndexInformer: informer, Key: Key{GroupVersionKind: key.GroupVersionKind}, Resource: resource}
	i.Tap = newTap(*way, func() { s.add(i) }, s.Recovered)
	*way = i.Tap
}

func (s *Set) add(i *Informer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byKind == nil {
		s.byKind = map[schema.GroupKind][]*Informer{}
	}
	s.byKind[i.Key.GroupKind()] = append(slices.Clip(s.byKind[i.Key.GroupKind()]), i)
}

// all also forgets those that have stopped.
func (s *Set) all() (running []*Informer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for kind, some := range s.byKind {
		s.byKind[kind] = slices.DeleteFunc(slices.Clone(some), (*Informer).IsStopped)
		running = append(running, s.byKind[kind]...)
	}
	return running
}

// Matching returns the informers of some kinds.
func (s *Set) Matching(matters Matters) []*Informer {
	return slices.DeleteFunc(s.all(), func(i *Informer) bool { return !matters(i.Key.GroupKind()) })
}

func (s *Set) ofKind(kind schema.GroupKind) []*Informer {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byKind[kind]
}

// Of returns the informers of the manager's cache for a key: one for each of the namespaces that it is confined to.
func (s *Set) Of(key Key) (some []*Informer) {
	for _, i := range s.ofKind(key.GroupKind()) {
		if i.Key == key && !i.extra && !i.IsStopped() {
			some = append(some, i)
		}
	}
	return some
}

// Peek returns an object if some informer of its kind has it, and starts none.
func (s *Set) Peek(kind schema.GroupKind, name client.ObjectKey) client.Object {
	for _, i := range s.ofKind(kind) {
		if obj := i.Get(name); obj != nil && !i.IsStopped() {
			return obj
		}
	}
	return nil
}
