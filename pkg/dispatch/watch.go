package dispatch

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// LimitWatch sets a label selector for the type in the options of a cache that is yet to be made:
// those of the manager, or of the shard. Other objects of the type then never reach that cache.
//
// It fails, and changes nothing, if a different selector already applies to the type or if this one
// hides everything that a handler selects. A dispatcher with finalizers cannot be limited, because an
// object that left the watch with one attached could never be deleted.
func (d *Dispatcher[T]) LimitWatch(options *cache.Options, selector string) error {
	return d.configure(fmt.Sprintf("limiting the watch of %T", d.prototype), func() error {
		watch, err := parseSelector(selector)
		if err != nil {
			return err
		}
		key, others := cacheEntry(options, d.prototype)
		for _, other := range append(others, d.watch) {
			if other != nil && !equivalent(watch, other) {
				return fmt.Errorf("selector %q conflicts with %q: a type has one watch, so keep one of them and move the other to its handlers", watch, other)
			}
		}
		var mistakes []error
		for _, h := range d.handlers {
			mistakes = append(mistakes, checkVisible(watch, h.spec.Name, h.selector))
		}
		for _, f := range d.finalizers {
			mistakes = append(mistakes, checkUnlimited(watch, f.spec.Name))
		}
		if err := errors.Join(mistakes...); err != nil {
			return err
		}

		if options.ByObject == nil {
			options.ByObject = map[client.Object]cache.ByObject{}
		}
		entry := options.ByObject[key]
		entry.Label, d.watch = watch, watch
		options.ByObject[key] = entry
		return nil
	})
}

// cacheEntry returns the key of a type in options.ByObject, and the selectors that apply to the type.
func cacheEntry(options *cache.Options, obj client.Object) (client.Object, []labels.Selector) {
	var selectors []labels.Selector
	for key, entry := range options.ByObject {
		if sameType(cmp.Or(options.Scheme, scheme.Scheme), key, obj) {
			obj = key
			selectors = append(selectors, entry.Label)
			for _, namespace := range entry.Namespaces {
				selectors = append(selectors, namespace.LabelSelector)
			}
		}
	}
	if options.ByObject[obj].Label == nil { // Otherwise the user has overridden the defaults.
		selectors = append(selectors, options.DefaultLabelSelector)
		for _, namespace := range options.DefaultNamespaces {
			selectors = append(selectors, namespace.LabelSelector)
		}
	}
	return obj, selectors
}

// sameType compares Go types if it must: the manager fills in the cache's scheme only later.
func sameType(s *runtime.Scheme, a, b client.Object) bool {
	kindA, errA := apiutil.GVKForObject(a, s)
	kindB, errB := apiutil.GVKForObject(b, s)
	if errA != nil || errB != nil {
		return reflect.TypeOf(a) == reflect.TypeOf(b)
	}
	return kindA == kindB
}

func checkVisible(watch labels.Selector, handler string, selector labels.Selector) error {
	if watch == nil || overlap(watch, selector) {
		return nil
	}
	return fmt.Errorf("the watch selector %q hides everything that handler %q selects with %q: widen one of them", watch, handler, selector)
}

func checkUnlimited(watch labels.Selector, finalizer string) error {
	if watch == nil || watch.Empty() {
		return nil
	}
	return fmt.Errorf("an object that stopped matching the watch selector %q would keep finalizer %q for ever: move the selector to the handlers and finalizers", watch, finalizer)
}
