package packed

import (
	"reflect"
	"slices"
	"sync"
	"unique"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// kind packs the objects of one Go type and one API kind.
type kind struct {
	name         string
	pointer      reflect.Type
	codec        *codec
	compressor   compressor
	recent       *recent
	hits, misses prometheus.Counter
}

// item stands for an object inside an informer. It never changes, and never reaches the program.
type item struct {
	// Object is nil. An informer wants all of that interface, and calls only the methods below.
	client.Object
	kind                     *kind
	namespace, name, version string
	labels                   labelList
	base                     *base
	frame                    []byte
}

func (i *item) GetNamespace() string               { return i.namespace }
func (i *item) GetName() string                    { return i.name }
func (i *item) GetResourceVersion() string         { return i.version }
func (i *item) GetUID() types.UID                  { return i.unpack().GetUID() }
func (i *item) GetDeletionTimestamp() *metav1.Time { return i.unpack().GetDeletionTimestamp() }
func (i *item) DeepCopyObject() runtime.Object     { return i }

// labelList is a labels.Labels. Most pairs are on many objects, which share them.
type labelList []unique.Handle[[2]string]

func (l labelList) Lookup(key string) (string, bool) {
	for _, label := range l {
		if pair := label.Value(); pair[0] == key {
			return pair[1], true
		}
	}
	return "", false
}

func (l labelList) Has(key string) bool   { _, has := l.Lookup(key); return has }
func (l labelList) Get(key string) string { value, _ := l.Lookup(key); return value }

type scratch struct {
	writer
	reader
	frame []byte
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// pack returns an item, or what it was given if that would not come back the same.
func (k *kind) pack(given any) any {
	obj, ok := given.(client.Object)
	if !ok || reflect.TypeOf(given) != k.pointer || reflect.ValueOf(given).IsNil() {
		return given
	}
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	s.writer = writer{bytes: s.writer.bytes[:0]}
	if k.codec.write(&s.writer, reflect.ValueOf(obj).UnsafePointer()); s.refused {
		return given
	}
	b, frame := k.compressor.compress(s.writer.bytes, s.frame)
	s.frame = frame
	labels := obj.GetLabels()
	i := &item{
		kind: k, namespace: obj.GetNamespace(), name: obj.GetName(), version: obj.GetResourceVersion(),
		labels: make(labelList, 0, len(labels)), base: b, frame: slices.Clone(frame),
	}
	for key, value := range labels {
		i.labels = append(i.labels, unique.Make([2]string{key, value}))
	}
	k.recent.keep(i, decoded{obj, len(s.writer.bytes)}) // Indexes, handlers and a reconcile are about to read it.
	return i
}

func (i *item) unpack() client.Object {
	k := i.kind
	if obj := k.recent.get(i); obj != nil {
		k.hits.Inc()
		return obj
	}
	k.misses.Inc()
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	s.reader = reader{bytes: i.base.expand(i.frame, s.reader.bytes)}
	obj := reflect.New(k.pointer.Elem())
	k.codec.read(&s.reader, obj.UnsafePointer())
	return k.recent.keep(i, decoded{obj.Interface().(client.Object), len(s.reader.bytes)})
}

// Unpack returns the object that something in a Store's Raw stands for. Anything else stays as it is.
func Unpack[T any](stored T) T {
	switch s := any(stored).(type) {
	case *item:
		return s.unpack().(T)
	case toolscache.DeletedFinalStateUnknown:
		s.Obj = Unpack(s.Obj)
		return any(s).(T)
	default:
		return stored
	}
}
