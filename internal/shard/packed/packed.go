// Package packed keeps the objects of a manager's cache as compressed bytes, and a bounded few decoded.
// Readers, indexes, transforms and handlers get the objects that they would get without it.
package packed

import (
	"cmp"
	"maps"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// Use changes opts so that the manager's cache is packed.
func Use(opts *manager.Options) { use(opts, recentBytes) }

func use(opts *manager.Options, recentBytes int) {
	p := &packer{
		scheme: cmp.Or(opts.Cache.Scheme, opts.Scheme, scheme.Scheme), own: opts.Cache.NewInformer,
		recent: &recent{bound: recentBytes}, codecs: codecs{}, kinds: map[kindKey]*kind{},
	}
	opts.Cache.NewInformer = p.newInformer
	// A program's own cache stays unwrapped, since the program may rely on its type.
	if opts.NewCache == nil {
		opts.NewCache = func(config *rest.Config, opts cache.Options) (cache.Cache, error) {
			c, err := cache.New(config, opts)
			return Cache{c}, err
		}
	}
}

type packer struct {
	scheme *runtime.Scheme
	// own is the program's NewInformer, or nil.
	own    func(toolscache.ListerWatcher, runtime.Object, time.Duration, toolscache.Indexers) toolscache.SharedIndexInformer
	recent *recent

	// mu guards the maps.
	mu     sync.Mutex
	codecs codecs
	kinds  map[kindKey]*kind
}

type kindKey struct {
	name    string
	pointer reflect.Type
}

// kindOf gives the informers of several namespaces one compressor.
func (p *packer) kindOf(example runtime.Object) *kind {
	gvk, _ := apiutil.GVKForObject(example, p.scheme) // It only names the metrics.
	key := kindKey{gvk.GroupKind().String(), reflect.TypeOf(example)}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.kinds[key] == nil {
		p.kinds[key] = &kind{
			name: key.name, pointer: key.pointer, codec: p.codecs.of(key.pointer.Elem(), false), recent: p.recent,
			hits: reads.WithLabelValues(key.name, "hit"), misses: reads.WithLabelValues(key.name, "miss"),
		}
	}
	return p.kinds[key]
}

func (p *packer) newInformer(lw toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	k := p.kindOf(example)
	if p.own == nil {
		stock := toolscache.NewSharedIndexInformer(lw, example, resync, maps.Clone(indexers))
		i := &informer{stock, newStore(stock.GetIndexer(), k)}
		_ = i.SetTransform(nil) // It fails only once it runs.
		return i
	}
	// The program may have kept this informer, or given it handlers, so only its store can be packed.
	made := p.own(lw, example, resync, indexers)
	if at := indexerOf(made); at != nil {
		*at = newStore(*at, k)
	} else {
		logf.Log.Info("A type is not packed, since the program's NewInformer returns no informer of client-go", "kind", k.name)
	}
	return made
}

// indexerOf returns the field that holds a stock informer's store, or nil.
func indexerOf(made toolscache.SharedIndexInformer) *toolscache.Indexer {
	v := reflect.Indirect(reflect.ValueOf(made))
	if !v.CanAddr() || v.Kind() != reflect.Struct || v.Type().PkgPath() != reflect.TypeFor[toolscache.Indexer]().PkgPath() {
		return nil
	}
	f := v.FieldByName("indexer")
	if !f.IsValid() || f.Type() != reflect.TypeFor[toolscache.Indexer]() {
		return nil
	}
	return (*toolscache.Indexer)(f.Addr().UnsafePointer())
}
