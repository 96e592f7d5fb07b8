package packed

import (
	"reflect"
	"strings"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Store is an indexer that takes and gives objects, over one that holds them packed.
type Store struct {
	toolscache.Indexer
	kind *kind
}

func newStore(raw toolscache.Indexer, k *kind) *Store {
	indexers := raw.GetIndexers() // The store's own map.
	for name, index := range indexers {
		indexers[name] = unpacking(index)
	}
	s := &Store{raw, k}
	stores.add(s)
	return s
}

func unpacking(index toolscache.IndexFunc) toolscache.IndexFunc {
	if reflect.ValueOf(index).Pointer() == reflect.ValueOf(toolscache.MetaNamespaceIndexFunc).Pointer() {
		return index
	}
	return func(stored any) ([]string, error) { return index(Unpack(stored)) }
}

// Raw is for an informer that fills the store itself, with what Pack returns. Of that, it may read the name,
// namespace, resource version, UID and deletion timestamp.
func (s *Store) Raw() toolscache.Indexer { return s.Indexer }

// Pack returns what stands for obj in Raw.
func (s *Store) Pack(obj client.Object) client.Object { return s.kind.pack(obj).(client.Object) }

// Add implements toolscache.Store.
func (s *Store) Add(obj any) error { return s.Indexer.Add(s.kind.pack(obj)) }

// Update implements toolscache.Store.
func (s *Store) Update(obj any) error { return s.Indexer.Update(s.kind.pack(obj)) }

// Replace implements toolscache.Store.
func (s *Store) Replace(objects []any, version string) error {
	return s.Indexer.Replace(each(objects, s.kind.pack), version)
}

// List implements toolscache.Store.
func (s *Store) List() []any { return each(s.Indexer.List(), Unpack) }

// Get implements toolscache.Store.
func (s *Store) Get(obj any) (any, bool, error) {
	stored, exists, err := s.Indexer.Get(obj)
	return Unpack(stored), exists, err
}

// GetByKey implements toolscache.Store.
func (s *Store) GetByKey(key string) (any, bool, error) {
	stored, exists, err := s.Indexer.GetByKey(key)
	return Unpack(stored), exists, err
}

// Index implements toolscache.Indexer.
func (s *Store) Index(name string, obj any) ([]any, error) {
	stored, err := s.Indexer.Index(name, obj)
	return each(stored, Unpack), err
}

// ByIndex implements toolscache.Indexer.
func (s *Store) ByIndex(name, value string) ([]any, error) {
	if prefix, ok := strings.CutSuffix(name, queryField); ok {
		return s.answer(prefix, value)
	}
	stored, err := s.Indexer.ByIndex(name, value)
	return each(stored, Unpack), err
}

// AddIndexers implements toolscache.Indexer.
func (s *Store) AddIndexers(indexers toolscache.Indexers) error {
	return s.Indexer.AddIndexers(allUnpacking(indexers))
}

func allUnpacking(indexers toolscache.Indexers) toolscache.Indexers {
	wrapped := toolscache.Indexers{}
	for name, index := range indexers {
		wrapped[name] = unpacking(index)
	}
	return wrapped
}

func each(from []any, convert func(any) any) []any {
	to := make([]any, len(from))
	for i, one := range from {
		to[i] = convert(one)
	}
	return to
}
