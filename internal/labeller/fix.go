package labeller

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/ringshard/ringshard/internal/kube/undone"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/placement"
)

// verdict compares an object's label with the one that it should have.
type verdict struct {
	current, wanted placement.Label
	// key is empty for an object that is not in the ring, and unknown unless placed is true.
	key    partition.Key
	placed bool
}

func (r *Run) judge(ctx context.Context, kind *placement.Kind, obj metav1.Object, reader reader) (verdict, error) {
	placed, err := r.ring.Place(ctx, kind, obj, reader)
	if err != nil {
		return verdict{}, err
	}
	r.reportFlaw(kind, obj, placed.Flaw)
	current := r.ring.LabelOf(obj)
	wanted := r.ring.LabelFor(kind, placed, current)
	r.writes.Wanted(string(obj.GetUID()), wanted.Value)
	return verdict{current: current, wanted: wanted, key: placed.Key, placed: true}, nil
}

// inTurn returns the wanted label, unless this is a main object that has to wait for its descendants.
// An audit is then due that will come back to it.
func (r *Run) inTurn(it item, v verdict) placement.Label {
	if !it.kind.Main || !v.wanted.Present || !r.ring.HasControlled() {
		return v.wanted
	}
	if scope := scopeOf(it.kind, it.obj); r.backlog.deferred(scope) || r.failures.holdsBack(v.key, scope) {
		return v.current
	}
	return v.wanted
}

// fix gives an object whose label is wrong the label that choose returns. A failure is recorded.
func (r *Run) fix(ctx context.Context, it item, source string, choose func(item, verdict) placement.Label) {
	var v verdict
	var label placement.Label
	patched, err := r.relabel(ctx, it.kind.Resource, it.obj, r.ring.Label, func(obj metav1.Object) (_ placement.Label, err error) {
		it.obj = obj
		if v, err = r.judge(ctx, it.kind, obj, reader{owners: r.owners}); err != nil || v.wanted == v.current {
			return v.current, err
		}
		label = choose(it, v)
		return label, r.objection(ctx, it, v, label)
	})
	switch {
	case err == nil:
	case !it.kind.Main && v.placed && !v.current.Present && refused(err):
		r.noteRefusal(it, err)
	default:
		r.fail(ctx, it, v, err)
	}
	if patched {
		if label == v.wanted {
			r.writes.Made(string(it.obj.GetUID()), label.Value)
		}
		countPatch(r.ring.Name, source, v.current, label)
		if r.webhookMissed(it) {
			missed.WithLabelValues(r.ring.Name).Inc()
		}
	}
}

// objection returns why the object's label must not be changed, or nil.
func (r *Run) objection(ctx context.Context, it item, v verdict, to placement.Label) error {
	givenUp := r.writes.GivenUp(string(it.obj.GetUID()), v.wanted.Value)
	if to == v.current || !givenUp && (!v.current.Present || !r.ring.MayBeSelected(it.kind, it.obj)) {
		return nil
	}
	// Lists and watches keep no managed fields.
	whole, err := get(ctx, r.objects.Resource(it.kind.Resource).Namespace(it.obj.GetNamespace()), it.obj.GetName())
	switch {
	case err != nil:
		return err
	case givenUp:
		return undone.By(whole, FieldManager)
	case placement.Copied(whole, r.ring.Label):
		return fmt.Errorf("its label %s is not its partition, but comes from its controller's template, and a change would replace it: "+
			"make that workload again, or undo the change of the ring or of its owner", r.ring.Label)
	default:
		return nil
	}
}

// webhookMissed reports whether a working webhook would have labelled the object.
func (r *Run) webhookMissed(it item) bool {
	unnamed := it.kind.Main && it.obj.GetGenerateName() != ""
	// Nor is it called for a child that comes with a label.
	unseen := it.kind.DefaultsLabels() || !it.kind.Main && r.ring.LabelOf(it.obj).Present
	return it.created && !unnamed && !unseen && !slices.Contains(r.SkippedNamespaces, scopeOf(it.kind, it.obj))
}

func (r *Run) fail(ctx context.Context, it item, v verdict, err error) {
	if ctx.Err() != nil {
		return
	}
	errorsTotal.WithLabelValues(r.ring.Name).Inc()
	scope, err := scopeOf(it.kind, it.obj), fmt.Errorf("labelling %s: %w", describe(it.kind, it.obj), err)
	switch {
	case placement.OwnerOf(it.kind, it.obj) == nil:
		r.failures.addObject(scope, "", err)
	case v.placed:
		r.failures.addObject(scope, v.key, err)
	default:
		r.failures.addScope(scope, err)
	}
}

func describe(kind *placement.Kind, obj metav1.Object) string {
	return kind.Kind + " " + cache.MetaObjectToName(obj).String()
}
