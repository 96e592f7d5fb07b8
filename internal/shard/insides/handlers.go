package insides

import (
	"context"
	"reflect"
	goruntime "runtime"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// EnqueuesItsObject reports whether the handler is that of For.
func (w Watch) EnqueuesItsObject() bool {
	return is(w.Handler, "pkg/handler", "TypedEnqueueRequestForObject")
}

// EnqueuesController reports whether the handler is that of Owns, and asks for no other owner than the
// controller. That handler is a closure, so it is shown an object with two owners.
func (w Watch) EnqueuesController(owner schema.GroupVersionKind) bool {
	funcs, ok := w.Handler.Interface().(handler.Funcs)
	if !ok || funcs.CreateFunc == nil ||
		!strings.HasPrefix(goruntime.FuncForPC(reflect.ValueOf(funcs.CreateFunc).Pointer()).Name(), module) {
		return false
	}
	child := w.Type.DeepCopyObject().(client.Object)
	child.SetOwnerReferences([]metav1.OwnerReference{
		{APIVersion: owner.GroupVersion().String(), Kind: owner.Kind, Name: "controller", Controller: new(true)},
		{APIVersion: owner.GroupVersion().String(), Kind: owner.Kind, Name: "other"},
	})
	asked := &namesQueue{}
	funcs.CreateFunc(context.Background(), event.CreateEvent{Object: child}, asked)
	return slices.Equal(asked.names, []string{"controller"})
}

type namesQueue struct {
	workqueue.TypedRateLimitingInterface[reconcile.Request]
	names []string
}

func (q *namesQueue) Add(req reconcile.Request) { q.names = append(q.names, req.Name) }
