package shard

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/ringshard/ringshard/internal/shard/plan"
	"github.com/ringshard/ringshard/internal/shard/sharded"
)

// unlimitedSync stands for no CacheSyncTimeout. A shard that cannot sync has not joined and harms
// nobody, so it waits and lets its readiness check say why.
const unlimitedSync = 100 * 365 * 24 * time.Hour

// Builder builds a sharded controller on a manager from [NewManager], and adds WatchesLocal. It mirrors
// controller-runtime's builder, and takes its options.
type Builder struct {
	mgr     manager.Manager
	inner   *builder.Builder
	sharded bool
	options controller.Options
	kind    client.Object
}

// NewControllerManagedBy returns a builder of a controller that mgr will start. If mgr is not a
// *Manager, or has no ring, the controller is an ordinary one, under mgr's leader election.
func NewControllerManagedBy(mgr manager.Manager) *Builder {
	b := &Builder{mgr: mgr}
	if m, ok := mgr.(*Manager); ok && m.planned {
		b.sharded, b.mgr = true, view{m, func(r manager.Runnable) error {
			return m.Add(plan.Hint{Runnable: r, Place: plan.Sharded, Example: b.kind})
		}}
	}
	b.inner = builder.ControllerManagedBy(b.mgr)
	return b
}

// For names the type to reconcile, which must be a main resource of the ring. A sharded controller must
// have one: it says what a request is for.
func (b *Builder) For(obj client.Object, opts ...builder.ForOption) *Builder {
	b.kind = obj
	b.inner.For(obj, opts...)
	return b
}

// Owns reconciles the owner of each changed object of the type. In a Share ring that lists the type as a
// controlled resource, it needs only this shard's objects, unless MatchEveryOwner is given.
func (b *Builder) Owns(obj client.Object, opts ...builder.OwnsOption) *Builder {
	b.inner.Owns(obj, opts...)
	return b
}

// Watches gives the handler the events of every object of the type, on every shard. Of the requests
// that it makes, each shard keeps its own.
func (b *Builder) Watches(obj client.Object, h handler.EventHandler, opts ...builder.WatchesOption) *Builder {
	b.inner.Watches(obj, h, opts...)
	return b
}

// WatchesLocal is Watches for a ring type whose objects concern only their own partition, such as a
// grandchild that is mapped to its root owner. In a Share ring it needs only this shard's objects cached.
// The handler may still hear of others, and in a Whole ring it does.
func (b *Builder) WatchesLocal(obj client.Object, h handler.EventHandler, opts ...builder.WatchesOption) *Builder {
	return b.Watches(obj, sharded.LocalHandler{EventHandler: h}, opts...)
}

// WatchesMetadata is Watches with builder.OnlyMetadata.
func (b *Builder) WatchesMetadata(obj client.Object, h handler.EventHandler, opts ...builder.WatchesOption) *Builder {
	return b.Watches(obj, h, append(slices.Clip(opts), builder.OnlyMetadata)...)
}

// WatchesRawSource adds a source. Of the requests that it makes, this shard keeps its own, so it
// must deliver to every shard. A source.Kind on the Manager's cache sees every object, as Watches does.
func (b *Builder) WatchesRawSource(src source.Source) *Builder {
	b.inner.WatchesRawSource(src)
	return b
}

// WithEventFilter adds a predicate to For, Owns and Watches.
func (b *Builder) WithEventFilter(p predicate.Predicate) *Builder {
	b.inner.WithEventFilter(p)
	return b
}

// WithOptions sets the controller's options. On a shard, NeedLeaderElection and EnableWarmup have no
// effect, and an unset CacheSyncTimeout means no limit.
func (b *Builder) WithOptions(options controller.Options) *Builder {
	b.options = options
	return b
}

// WithLogConstructor sets the LogConstructor option.
func (b *Builder) WithLogConstructor(construct func(*reconcile.Request) logr.Logger) *Builder {
	b.options.LogConstructor = construct
	return b
}

// Named sets the controller's name. The default is the lower-case kind of For.
func (b *Builder) Named(name string) *Builder {
	b.inner.Named(name)
	return b
}

// Complete builds the controller. r may implement [LeaveHandler].
func (b *Builder) Complete(r reconcile.Reconciler) error {
	_, err := b.Build(r)
	return err
}

// Build is Complete, and returns the controller, to which more sources can be added at any time.
func (b *Builder) Build(r reconcile.Reconciler) (controller.Controller, error) {
	if !b.sharded || r == nil {
		return b.inner.WithOptions(b.options).Build(r)
	}
	if b.kind == nil {
		return nil, errors.New("a sharded controller needs For(), since a request's type decides its shard")
	}
	options := b.options
	options.CacheSyncTimeout = cmp.Or(options.CacheSyncTimeout, b.mgr.GetControllerOptions().CacheSyncTimeout, unlimitedSync)
	return b.inner.WithOptions(options).Build(r)
}
