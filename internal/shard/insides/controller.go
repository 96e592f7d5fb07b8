// Package insides is all that depends on what controller-runtime does not export. It checks each
// field's name and type as it reads it, so a version that differs gives an error and no wrong result.
package insides

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

const module = "sigs.k8s.io/controller-runtime/"

var errVersion = errors.New("this version of controller-runtime is not supported: use 0.24 or 0.25, or a newer Ringshard")

// is reports whether v points to the named type of controller-runtime, with any type arguments.
func is(v reflect.Value, pkg, name string) bool {
	if v.Kind() != reflect.Pointer || v.IsNil() {
		return false
	}
	actual, _, _ := strings.Cut(v.Type().Elem().Name(), "[")
	return v.Type().Elem().PkgPath() == module+pkg && actual == name
}

// field returns the address of a field of the struct that v points to. If there is none of that name
// and type, it adds to err and returns the address of a zero value.
func field[T any](v reflect.Value, name string, err *error) *T {
	f := v.Elem().FieldByName(name)
	if !f.IsValid() || f.Type() != reflect.TypeFor[T]() {
		*err = errors.Join(*err, fmt.Errorf("%w (%s has no field %s of type %s)", errVersion, v.Type(), name, reflect.TypeFor[T]()))
		return new(T)
	}
	return (*T)(f.Addr().UnsafePointer())
}

// Startable is what controller-runtime makes of a controller, whatever its request type.
type Startable interface {
	manager.Runnable
	// Warmup starts the controller's sources and waits for them to sync.
	Warmup(context.Context) error
	NeedLeaderElection() bool
	GetLogger() logr.Logger
}

// Controller has the addresses of a controller's fields. They may be set until it starts.
type Controller[R comparable] struct {
	Startable
	Name         string
	Workers      int
	Do           *reconcile.TypedReconciler[R]
	NewQueue     *func(string, workqueue.TypedRateLimiter[R]) workqueue.TypedRateLimitingInterface[R]
	EnableWarmup **bool

	mu      *sync.Mutex
	sources *[]source.TypedSource[R]
}

// Is reports whether r is a controller that controller-runtime made, with requests of type R.
func Is[R comparable](r manager.Runnable) bool {
	_, typed := r.(reconcile.TypedReconciler[R])
	return typed && is(reflect.ValueOf(r), "pkg/internal/controller", "Controller")
}

// NameOf returns the name of a controller with any requests, or else the runnable's type.
func NameOf(r manager.Runnable) (name string, isController bool) {
	if v := reflect.ValueOf(r); is(v, "pkg/internal/controller", "Controller") {
		return *field[string](v, "Name", new(error)), true // Check has seen the field.
	}
	return fmt.Sprintf("%T", r), false
}

// ControllerOf opens a controller whose requests are of type R.
func ControllerOf[R comparable](r manager.Runnable) (_ *Controller[R], err error) {
	v := reflect.ValueOf(r)
	c, startable := r.(Startable)
	if !startable || !Is[R](r) {
		return nil, fmt.Errorf("a %T cannot be sharded: add a controller that controller-runtime made, with no wrapper, and with requests of type %s", r, reflect.TypeFor[R]())
	}
	return &Controller[R]{
		Startable:    c,
		Name:         *field[string](v, "Name", &err),
		Workers:      *field[int](v, "MaxConcurrentReconciles", &err),
		Do:           field[reconcile.TypedReconciler[R]](v, "Do", &err),
		NewQueue:     field[func(string, workqueue.TypedRateLimiter[R]) workqueue.TypedRateLimitingInterface[R]](v, "NewQueue", &err),
		EnableWarmup: field[*bool](v, "EnableWarmup", &err),
		mu:           field[sync.Mutex](v, "mu", &err),
		sources:      field[[]source.TypedSource[R]](v, "startWatches", &err),
	}, err
}

// Watch is a source.Kind of a controller.
type Watch struct {
	Type client.Object
	// Cache may be set until the controller starts.
	Cache *cache.Cache
	// Handler is a handler.TypedEventHandler, of any types.
	Handler reflect.Value
	// Index is its place among all sources.
	Index int
}

// Watches returns how many sources the controller has, and those that are a source.Kind, in order.
func (c *Controller[R]) Watches() (sources int, watches []Watch, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, src := range *c.sources {
		v := reflect.ValueOf(src)
		if !is(v, "pkg/internal/source", "Kind") {
			continue
		}
		kind, handler := v.Elem().FieldByName("Type"), v.Elem().FieldByName("Handler")
		if !kind.IsValid() || !handler.IsValid() {
			return 0, nil, errVersion
		}
		// Kind itself reports what is nil, when it starts.
		if obj, ok := kind.Interface().(client.Object); ok && !handler.IsNil() {
			watches = append(watches, Watch{Type: obj, Cache: field[cache.Cache](v, "Cache", &err), Handler: handler.Elem(), Index: i})
		}
	}
	return len(*c.sources), watches, err
}

// Wrap replaces one of the sources, until the controller starts.
func (c *Controller[R]) Wrap(index int, wrap func(source.TypedSyncingSource[R]) source.TypedSource[R]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	(*c.sources)[index] = wrap((*c.sources)[index].(source.TypedSyncingSource[R]))
}

// WrapChannels replaces each source.Channel, until the controller starts.
func (c *Controller[R]) WrapChannels(wrap func(source.TypedSource[R]) source.TypedSource[R]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, src := range *c.sources {
		if is(reflect.ValueOf(src), "pkg/source", "channel") {
			(*c.sources)[i] = wrap(src)
		}
	}
}

// HasChannel reports whether one of the sources is a source.Channel.
func (c *Controller[R]) HasChannel() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(*c.sources, func(src source.TypedSource[R]) bool { return is(reflect.ValueOf(src), "pkg/source", "channel") })
}

// Check shows that For and Owns can be told in this version of controller-runtime. If they could not,
// a controller would pass for a singleton.
func Check() error {
	scheme, kind := runtime.NewScheme(), corev1.SchemeGroupVersion.WithKind("Secret")
	scheme.AddKnownTypeWithName(kind, &corev1.Secret{})
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(kind, meta.RESTScopeNamespace)
	c, err := controller.NewUnmanaged("check", controller.Options{SkipNameValidation: new(true), Reconciler: reconcile.Func(nil)})
	if err != nil {
		return err
	}
	for _, h := range []handler.EventHandler{
		&handler.EnqueueRequestForObject{}, handler.EnqueueRequestForOwner(scheme, mapper, &corev1.Secret{}, handler.OnlyControllerOwner()),
	} {
		err = errors.Join(err, c.Watch(source.Kind[client.Object](nil, &corev1.Secret{}, h)))
	}
	opened, notOpened := ControllerOf[reconcile.Request](c)
	if err = cmp.Or(err, notOpened); err != nil {
		return errors.Join(errVersion, err)
	}
	_, watches, err := opened.Watches()
	if err == nil && (len(watches) != 2 || !watches[0].EnqueuesItsObject() || !watches[1].EnqueuesController(kind)) {
		return fmt.Errorf("%w (For and Owns cannot be recognised)", errVersion)
	}
	return err
}
