// Package locality says, on a context, which reads are known to concern only this shard's objects. Only
// the cache of a Share ring takes notice, and makes every other read complete.
package locality

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Local is what a context allows. The zero value is nothing.
type Local struct {
	// Informer is set for a watch that needs only this shard's objects.
	Informer bool
	// Kind is that of a controller, for its handlers: of the requests that they make, it keeps only its own.
	Kind schema.GroupKind
	// Namespace is that of the object of a reconcile, or the object itself.
	Namespace string
}

type key struct{}

// With replaces what ctx allows.
func With(ctx context.Context, local Local) context.Context {
	return context.WithValue(ctx, key{}, local)
}

// Of returns what ctx allows.
func Of(ctx context.Context) Local {
	local, _ := ctx.Value(key{}).(Local)
	return local
}

// ForWatch returns a context under which an informer may have only this shard's objects.
func ForWatch(ctx context.Context) context.Context {
	local := Of(ctx)
	local.Informer = true
	return With(ctx, local)
}
