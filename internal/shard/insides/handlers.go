package insides

import (
	"reflect"
	"regexp"
	goruntime "runtime"
	"unsafe"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/handler"
)

// On reports whether the watch is on that cache, which may be a struct that == would panic on.
func (w Watch) On(c cache.Cache) bool {
	if !reflect.ValueOf(c).Comparable() {
		return reflect.TypeOf(*w.Cache) == reflect.TypeOf(c)
	}
	return *w.Cache == c
}

// EnqueuesItsObject reports whether the handler is that of For.
func (w Watch) EnqueuesItsObject() bool {
	return is(w.Handler, "pkg/handler", "TypedEnqueueRequestForObject")
}

// methodValue is how the compiler lays out u.Create, for a u of this interface type.
type methodValue struct {
	_        uintptr
	receiver handler.EventHandler
}

var boundCreate = regexp.MustCompile(`^` + regexp.QuoteMeta(module) + `pkg/handler\.TypedEventHandler\[.*\]\.Create-fm$`)

// EnqueuesController reports whether the handler is that of Owns, and asks for no other owner than the controller.
// controller-runtime keeps that handler in a method value, just as it does a program's own. Neither is called.
func (w Watch) EnqueuesController(owner schema.GroupVersionKind) bool {
	funcs, ok := w.Handler.Interface().(handler.Funcs)
	if !ok || funcs.CreateFunc == nil || !boundCreate.MatchString(goruntime.FuncForPC(reflect.ValueOf(funcs.CreateFunc).Pointer()).Name()) {
		return false
	}
	inner, unknown := reflect.ValueOf((*(**methodValue)(unsafe.Pointer(&funcs.CreateFunc))).receiver), new(error)
	return is(inner, "pkg/handler", "enqueueRequestForOwner") &&
		*field[bool](inner, "isController", unknown) && *field[schema.GroupKind](inner, "groupKind", unknown) == owner.GroupKind()
}

// Receiver is the struct that a method value is bound to. Only the name of its type is known.
type Receiver struct {
	At   unsafe.Pointer
	Type string
}

var boundToPointer = regexp.MustCompile(`\.\(\*(\w+)\)\.\w+-fm$`)

// ReceiverOf returns false unless the function is a method value with a pointer as its receiver.
func ReceiverOf(function reflect.Value) (Receiver, bool) {
	match := boundToPointer.FindStringSubmatch(goruntime.FuncForPC(function.Pointer()).Name())
	if match == nil || !function.CanAddr() && !function.CanInterface() {
		return Receiver{}, false
	}
	if !function.CanAddr() {
		copied := reflect.New(function.Type()).Elem()
		copied.Set(function)
		function = copied
	}
	bound := *(**struct{ _, receiver unsafe.Pointer })(function.Addr().UnsafePointer())
	return Receiver{At: bound.receiver, Type: match[1]}, true
}
