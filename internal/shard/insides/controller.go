// Package insides is all that depends on what controller-runtime does not export. It checks each
// field's name and type as it reads it, so a version that differs gives an error and no wrong result.
package insides

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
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

// Opened is a controller with requests of any type. Its methods are for the time before it starts.
type Opened struct {
	Name  string
	value reflect.Value
	mu    *sync.Mutex
	// sources is a slice.
	sources reflect.Value
}

// Open returns false unless controller-runtime has made r as a controller.
func Open(r manager.Runnable) (*Opened, bool) {
	v := reflect.ValueOf(r)
	if !IsController(v) {
		return nil, false
	}
	checked := new(error) // Check has seen these fields.
	return &Opened{Name: *field[string](v, "Name", checked), value: v, mu: field[sync.Mutex](v, "mu", checked), sources: exposed(v.Elem().FieldByName("startWatches"))}, true
}

// IsController reports whether v points to a controller that controller-runtime has made.
func IsController(v reflect.Value) bool { return is(v, "pkg/internal/controller", "Controller") }

func isChannel(src reflect.Value) bool { return is(src, "pkg/source", "channel") }

// exposed lets an unexported field be read and set.
func exposed(f reflect.Value) reflect.Value {
	if !f.IsValid() {
		return reflect.ValueOf([]struct{}{})
	}
	return reflect.NewAt(f.Type(), f.Addr().UnsafePointer()).Elem()
}

// Values returns the reconciler, and then the sources.
func (c *Opened) Values() []reflect.Value {
	return []reflect.Value{c.value.Elem().FieldByName("Do"), c.sources}
}

// Controller has the addresses of a controller's fields. They may be set until it starts.
type Controller[R comparable] struct {
	Startable
	*Opened
	Workers      int
	Do           *reconcile.TypedReconciler[R]
	NewQueue     *func(string, workqueue.TypedRateLimiter[R]) workqueue.TypedRateLimitingInterface[R]
	EnableWarmup **bool

	sources *[]source.TypedSource[R]
}

// Is reports whether r is a controller that controller-runtime made, with requests of type R.
func Is[R comparable](r manager.Runnable) bool {
	_, typed := r.(reconcile.TypedReconciler[R])
	return typed && IsController(reflect.ValueOf(r))
}

// ControllerOf opens a controller whose requests are of type R.
func ControllerOf[R comparable](r manager.Runnable) (_ *Controller[R], err error) {
	v := reflect.ValueOf(r)
	c, startable := r.(Startable)
	if !startable || !Is[R](r) {
		return nil, fmt.Errorf("a %T cannot be sharded: add a controller that controller-runtime made, with no wrapper, and with requests of type %s", r, reflect.TypeFor[R]())
	}
	opened, _ := Open(r)
	field[string](v, "Name", &err)
	field[sync.Mutex](v, "mu", &err)
	field[workqueue.TypedRateLimiter[R]](v, "RateLimiter", &err)
	return &Controller[R]{
		Startable:    c,
		Opened:       opened,
		Workers:      *field[int](v, "MaxConcurrentReconciles", &err),
		Do:           field[reconcile.TypedReconciler[R]](v, "Do", &err),
		NewQueue:     field[func(string, workqueue.TypedRateLimiter[R]) workqueue.TypedRateLimitingInterface[R]](v, "NewQueue", &err),
		EnableWarmup: field[*bool](v, "EnableWarmup", &err),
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
func (c *Opened) Watches() (sources int, watches []Watch, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range c.sources.Len() {
		v := c.sources.Index(i).Elem()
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
	return c.sources.Len(), watches, err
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
		if isChannel(reflect.ValueOf(src)) {
			(*c.sources)[i] = wrap(src)
		}
	}
}

// Channels returns those of the sources that are a source.Channel.
func (c *Opened) Channels() (channels []reflect.Value) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, src := range c.sources.Seq2() {
		if isChannel(src.Elem()) {
			if channel := src.Elem().Elem().FieldByName("source"); channel.Kind() == reflect.Chan {
				channels = append(channels, channel)
			}
		}
	}
	return channels
}

// StartChannels starts each source.Channel ahead of the controller, which then finds their requests in its queue.
func (c *Opened) StartChannels(ctx context.Context) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var channels []reflect.Value
	others := reflect.Zero(c.sources.Type())
	for _, src := range c.sources.Seq2() {
		if isChannel(src.Elem()) {
			channels = append(channels, src)
		} else {
			others = reflect.Append(others, src)
		}
	}
	if len(channels) == 0 {
		return nil
	}
	newQueue := c.value.Elem().FieldByName("NewQueue")
	original := reflect.ValueOf(newQueue.Interface())
	queue, taken := original.Call([]reflect.Value{reflect.ValueOf(c.Name), c.value.Elem().FieldByName("RateLimiter")}), false
	// The controller calls it under its lock, and shuts down what it gets. A queue can be shut down only once.
	newQueue.Set(reflect.MakeFunc(newQueue.Type(), func([]reflect.Value) []reflect.Value { taken = true; return queue }))
	context.AfterFunc(ctx, func() {
		c.mu.Lock()
		unused := !taken
		newQueue.Set(original)
		c.mu.Unlock()
		if unused {
			queue[0].MethodByName("ShutDown").Call(nil)
		}
	})
	c.sources.Set(others)
	for _, src := range channels {
		failed, _ := src.MethodByName("Start").Call([]reflect.Value{reflect.ValueOf(ctx), queue[0]})[0].Interface().(error)
		err = errors.Join(err, failed)
	}
	return err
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
