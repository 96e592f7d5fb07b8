// Package watchscope lets the code that asks a cache for an informer say whose objects it needs to
// hear of. An ordinary cache has them all and takes no notice.
package watchscope

import "context"

type key struct{}

// Everything asks for the events of all objects.
func Everything(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, true) }

// Local asks only for the events of the objects that this process reconciles. It is the default.
func Local(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, false) }

// IsEverything reports whether the latest request on ctx was Everything.
func IsEverything(ctx context.Context) bool {
	everything, _ := ctx.Value(key{}).(bool)
	return everything
}

type shardedKey struct{}

// Sharded marks the context of a sharded controller, and so of its sources, handlers and reconciles.
func Sharded(ctx context.Context) context.Context { return context.WithValue(ctx, shardedKey{}, true) }

// IsSharded reports whether ctx is a sharded controller's.
func IsSharded(ctx context.Context) bool { return ctx.Value(shardedKey{}) != nil }
