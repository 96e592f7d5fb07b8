package labeller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/internal/ring/placement"
)

const (
	// FieldManager marks the labeller's patches, which the API server does not send to the webhook.
	FieldManager = "ringshard-labeller"

	requestTimeout = time.Minute
	// maxConflicts is how often a patch insists on the resourceVersion. An object that changes faster
	// than it can be read and patched would never get its label, so the next patch carries the UID
	// alone. The watch sees the outcome and judges it again.
	maxConflicts = 3
	maxRemoved   = 16_384
)

var errOverridden = errors.New("the patch was accepted, but a mutating webhook or admission policy overrode")

// relabel gives an object the label that choose returns for it, and asks again if the object has
// changed meanwhile. It is no error if the object is gone.
func (l *Labeller) relabel(ctx context.Context, resource schema.GroupVersionResource, obj metav1.Object, key string,
	choose func(metav1.Object) (placement.Label, error),
) (patched bool, _ error) {
	for conflicts := 0; ; conflicts++ {
		value, present := obj.GetLabels()[key]
		label, err := choose(obj)
		if err != nil || label == (placement.Label{Value: value, Present: present}) {
			return false, client.IgnoreNotFound(err)
		}
		if err := l.patches.Wait(ctx); err != nil {
			return false, err
		}
		objects := l.objects.Resource(resource).Namespace(obj.GetNamespace())
		err = l.patch(ctx, objects, obj, key, label, conflicts < maxConflicts)
		if err == nil {
			log.FromContext(ctx).V(2).Info("Patched", "resource", resource.Resource, "namespace", obj.GetNamespace(), "name", obj.GetName(), "partition", label.Value)
			return true, nil
		}
		if apierrors.IsConflict(err) && conflicts < maxConflicts {
			obj, err = get(ctx, objects, obj.GetName())
		}
		if err != nil {
			return false, client.IgnoreNotFound(err)
		}
	}
}

func get(ctx context.Context, objects metadata.ResourceInterface, name string) (*metav1.PartialObjectMetadata, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return objects.Get(ctx, name, metav1.GetOptions{})
}

func (l *Labeller) patch(ctx context.Context, objects metadata.ResourceInterface, obj metav1.Object, key string, label placement.Label, sameVersion bool) error {
	var body struct {
		Metadata struct {
			UID             types.UID          `json:"uid"`
			ResourceVersion string             `json:"resourceVersion,omitempty"`
			Labels          map[string]*string `json:"labels"`
		} `json:"metadata"`
	}
	body.Metadata.UID, body.Metadata.Labels = obj.GetUID(), map[string]*string{key: nil}
	if sameVersion {
		body.Metadata.ResourceVersion = obj.GetResourceVersion()
	}
	if label.Present {
		body.Metadata.Labels[key] = &label.Value
	}
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stored, err := objects.Patch(ctx, obj.GetName(), types.MergePatchType, data, metav1.PatchOptions{FieldManager: FieldManager})
	if err != nil {
		return err
	}
	// The response is the outcome of this very write, so another client's change cannot show in it.
	if value, present := stored.Labels[key]; label != (placement.Label{Value: value, Present: present}) {
		return fmt.Errorf("%w label %s", errOverridden, key)
	}
	_, had := obj.GetLabels()[key]
	if _, lost := l.removed.Get(obj.GetUID()); !label.Present {
		l.removed.Add(obj.GetUID(), nil)
	} else if had || lost {
		disown(ctx, objects, stored)
	}
	return nil
}

// disown gives up the ownership of a label that a patch has overwritten. The old value may be in a
// manifest, whose next server-side apply would end in a conflict.
func disown(ctx context.Context, objects metadata.ResourceInterface, stored *metav1.PartialObjectMetadata) {
	i := slices.IndexFunc(stored.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == FieldManager })
	if i < 0 {
		return
	}
	// The entry stays: of an object that has none, the API server takes every field for another manager's.
	data := fmt.Appendf(nil, `[{"op":"test","path":"/metadata/managedFields/%[1]d/manager","value":%[2]q},`+
		`{"op":"replace","path":"/metadata/managedFields/%[1]d/fieldsV1","value":{"f:metadata":{"f:labels":{}}}}]`, i, FieldManager)
	if _, err := objects.Patch(ctx, stored.Name, types.JSONPatchType, data, metav1.PatchOptions{FieldManager: FieldManager}); client.IgnoreNotFound(err) != nil {
		log.FromContext(ctx).Info("Still a field manager of an object, so applying another partition label to it takes force",
			"namespace", stored.Namespace, "name", stored.Name, "reason", err.Error())
	}
}
