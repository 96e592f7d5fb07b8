package testenv

import (
	"reflect"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ReadYourWrites returns options with EnableReadYourWritesConsistency set, or calls Ginkgo's Skip if
// controller-runtime has no such field.
func ReadYourWrites(skip func(string, ...int)) *client.CacheOptions {
	opts := &client.CacheOptions{}
	if field := reflect.ValueOf(opts).Elem().FieldByName("EnableReadYourWritesConsistency"); field.IsValid() {
		field.Set(reflect.ValueOf(new(true)))
	} else {
		skip("EnableReadYourWritesConsistency is new in controller-runtime 0.25")
	}
	return opts
}
