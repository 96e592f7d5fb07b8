package insides

import (
	"errors"
	"reflect"
	"strings"
	"unsafe"

	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
)

// Informer is one of client-go's that has not started.
type Informer struct {
	toolscache.SharedIndexInformer
	Example runtime.Object
	// Way may be set.
	Way *toolscache.ListerWatcher
}

// InformersIn finds client-go's informers in a value: one itself, a factory, or what wraps those.
func InformersIn(value any) (found []Informer, err error) {
	visited := map[unsafe.Pointer]bool{}
	var walk func(v reflect.Value, depth int)
	walk = func(v reflect.Value, depth int) {
		switch kind := v.Kind(); {
		case depth == 0 || kind == reflect.Pointer && (v.IsNil() || visited[v.UnsafePointer()]):
		case kind == reflect.Pointer && v.Type().Elem().PkgPath() == "k8s.io/client-go/tools/cache" && v.Type().Elem().Name() == "sharedIndexInformer":
			visited[v.UnsafePointer()] = true
			informer := reflect.NewAt(v.Type().Elem(), v.UnsafePointer()).Interface().(toolscache.SharedIndexInformer)
			if informer.(interface{ HasStarted() bool }).HasStarted() {
				err = errors.Join(err, errors.New("an informer has started already: call this before the factory's Start"))
			}
			found = append(found, Informer{informer, *field[runtime.Object](v, "objectType", &err), field[toolscache.ListerWatcher](v, "listerWatcher", &err)})
		case kind == reflect.Pointer, kind == reflect.Interface:
			walk(v.Elem(), depth-1)
		case kind == reflect.Map, kind == reflect.Slice:
			for _, one := range v.Seq2() {
				walk(one, depth-1)
			}
		case kind == reflect.Struct:
			for f, one := range v.Fields() {
				// A factory has nothing else that leads to one, and its clients may be in use.
				if name := strings.ToLower(f.Name + f.Type.String()); strings.Contains(name, "informer") || strings.Contains(name, "factory") {
					walk(one, depth-1)
				}
			}
		}
	}
	walk(reflect.ValueOf(value), 24)
	return found, err
}
