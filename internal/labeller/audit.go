package labeller

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/internal/ring/placement"
)

// audit puts right every label in a namespace, or in the cluster. Failures are recorded.
func (r *Run) audit(ctx context.Context, scope string) {
	start := time.Now()
	extent := "namespace"
	if scope == metav1.NamespaceAll {
		extent = "cluster"
		r.owners.reset()
		r.failures = &failures{}
	}
	if err := r.sweep(ctx, scope); err != nil {
		r.failures.addScope(scope, err)
		return
	}
	if scope == metav1.NamespaceAll {
		r.forgetRefusals(start)
	}
	audits.WithLabelValues(r.ring.Name, extent).Inc()
	log.FromContext(ctx).V(1).Info("Audited", "namespace", scope, "took", time.Since(start))
}

// sweep keeps a main object out of every partition in which its descendants are not: main objects
// leave a wrong partition first, and enter the right one last, the deepest first. It lists a resource
// only once if all is well.
func (r *Run) sweep(ctx context.Context, scope string) error {
	waiting := make([][placement.MaxDepth + 1]atomic.Bool, len(r.ring.Kinds))
	each := func(include func(k int) bool, visit func(k int, it item)) error {
		for k := range r.ring.Kinds {
			if !include(k) {
				continue
			}
			if err := r.visitKind(ctx, &r.ring.Kinds[k], scope, func(it item) { visit(k, it) }); err != nil {
				return err
			}
		}
		return nil
	}
	label := func(_ int, it item) { r.fix(ctx, it, sourceAudit, r.inTurn) }
	if !r.ring.HasControlled() {
		return each(func(int) bool { return true }, label)
	}

	if err := each(func(k int) bool { return r.ring.Kinds[k].Main }, func(k int, it item) {
		r.fix(ctx, it, sourceAudit, func(it item, v verdict) placement.Label {
			if v.wanted.Present {
				if rank, ok := r.rank(ctx, it); ok {
					waiting[k][rank].Store(true)
				}
			}
			return placement.Label{}
		})
	}); err != nil {
		return err
	}
	if err := each(func(k int) bool { return !r.ring.Kinds[k].Main }, label); err != nil {
		return err
	}
	for depth := placement.MaxDepth; depth >= 0; depth-- {
		if err := each(func(k int) bool { return waiting[k][depth].Load() }, func(_ int, it item) {
			r.fix(ctx, it, sourceAudit, func(it item, v verdict) placement.Label {
				if rank, ok := r.rank(ctx, it); !ok || rank < depth {
					return v.current
				}
				return r.inTurn(it, v)
			})
		}); err != nil {
			return err
		}
	}
	return nil
}

// visitKind visits the objects of a kind that are in scope. A Namespace is in its own.
func (r *Run) visitKind(ctx context.Context, kind *placement.Kind, scope string, visit func(item)) error {
	var opts metav1.ListOptions
	namespace := scope
	switch {
	case kind.Namespaced || scope == metav1.NamespaceAll:
	case kind.GroupKind == placement.NamespaceKind:
		namespace, opts.FieldSelector = "", fields.OneTermEqualSelector(metav1.ObjectNameField, scope).String()
	default:
		return nil
	}
	err := r.visit(ctx, kind.Resource, namespace, opts, func(obj *metav1.PartialObjectMetadata) {
		visit(item{kind: kind, obj: obj})
	})
	if err != nil {
		return fmt.Errorf("listing %s: %w", kind.Resource.GroupResource(), err)
	}
	return nil
}
