package labeller

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/internal/partition"
	"github.com/ringshard/ringshard/internal/placement"
	"github.com/ringshard/ringshard/internal/webhook"
)

const requestTimeout = time.Minute

// verdict compares an object's label with the one that it should have.
type verdict struct {
	current, wanted placement.Label
	key             partition.Key
}

func (r *Run) judge(ctx context.Context, kind *placement.Kind, obj metav1.Object, reader reader) (verdict, error) {
	placed, err := r.ring.Place(ctx, kind, obj, reader)
	if err != nil {
		return verdict{}, err
	}
	r.reportFlaw(kind, obj, placed.Flaw)
	current := r.ring.LabelOf(obj)
	return verdict{current: current, wanted: r.ring.LabelFor(placed, current), key: placed.Key}, nil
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
	stale := false
	err := retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		if stale {
			if it.obj, err = r.reread(ctx, it.kind.Resource, it.obj); err != nil {
				return err
			}
		}
		stale = true
		if v, err = r.judge(ctx, it.kind, it.obj, reader{owners: r.owners}); err != nil || v.wanted == v.current {
			return err
		}
		label := choose(it, v)
		if label == v.current {
			return nil
		}
		if err := r.patch(ctx, it.kind.Resource, it.obj, r.ring.Label, label); err != nil {
			return err
		}
		countPatch(r.ring.Name, source, v.current, label)
		if r.webhookMissed(it) {
			missed.WithLabelValues(r.ring.Name).Inc()
		}
		return nil
	})
	if client.IgnoreNotFound(err) != nil {
		r.fail(ctx, it, v.key, err)
	}
}

// webhookMissed reports whether a working webhook would have labelled the object.
func (r *Run) webhookMissed(it item) bool {
	unnamed := it.kind.Main && it.obj.GetGenerateName() != ""
	return it.created && !unnamed && !slices.Contains(r.SkippedNamespaces, scopeOf(it.kind, it.obj))
}

func (r *Run) fail(ctx context.Context, it item, key partition.Key, err error) {
	if ctx.Err() != nil {
		return
	}
	errorsTotal.WithLabelValues(r.ring.Name).Inc()
	if !it.kind.Controlled || metav1.GetControllerOfNoCopy(it.obj) == nil {
		key = ""
	}
	r.failures.addObject(scopeOf(it.kind, it.obj), key, fmt.Errorf("labelling %s: %w", describe(it.kind, it.obj), err))
}

func describe(kind *placement.Kind, obj metav1.Object) string {
	return kind.Kind + " " + cache.MetaObjectToName(obj).String()
}

// reread returns the object's present state, or else obj with the error.
func (l *Labeller) reread(ctx context.Context, resource schema.GroupVersionResource, obj metav1.Object) (metav1.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	fresh, err := l.objects.Resource(resource).Namespace(obj.GetNamespace()).Get(ctx, obj.GetName(), metav1.GetOptions{})
	if err != nil {
		return obj, err
	}
	return fresh, nil
}

// patch sets or removes one label, if the object is still as it was seen.
func (l *Labeller) patch(ctx context.Context, resource schema.GroupVersionResource, obj metav1.Object, key string, label placement.Label) error {
	var body struct {
		Metadata struct {
			UID             types.UID          `json:"uid"`
			ResourceVersion string             `json:"resourceVersion"`
			Labels          map[string]*string `json:"labels"`
		} `json:"metadata"`
	}
	body.Metadata.UID, body.Metadata.ResourceVersion = obj.GetUID(), obj.GetResourceVersion()
	body.Metadata.Labels = map[string]*string{key: nil}
	if label.Present {
		body.Metadata.Labels[key] = &label.Value
	}
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	if err := l.patches.Wait(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err = l.objects.Resource(resource).Namespace(obj.GetNamespace()).
		Patch(ctx, obj.GetName(), types.MergePatchType, data, metav1.PatchOptions{FieldManager: webhook.LabellerFieldManager})
	if err == nil {
		log.FromContext(ctx).V(2).Info("Patched", "resource", resource.Resource, "namespace", obj.GetNamespace(), "name", obj.GetName(), "partition", label.Value)
	}
	return err
}
