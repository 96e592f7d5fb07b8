package webhook

import (
	"context"
	"encoding/json"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/ringshard/ringshard/internal/ring/placement"
)

// decide returns the label that obj should be written with. stored is the label that it has in the
// cluster, and nil if it is being created.
func decide(ctx context.Context, ring *placement.Ring, kind *placement.Kind, obj metav1.Object, stored *placement.Label, reader placement.Reader) (placement.Label, error) {
	placed, err := ring.Place(ctx, kind, obj, reader)
	if err != nil {
		return placement.Label{}, err
	}
	sent := ring.LabelOf(obj)
	current := ptr.Deref(stored, sent)
	if !kind.Main && placed.Excluded != "" && placed.Flaw == "" {
		current = sent // The label of a child in no partition is its writer's affair.
	}
	switch wanted := ring.LabelFor(kind, placed, current); {
	case current.Present && ring.MayBeSelected(kind, obj):
		return current, nil // The labeller finds out whether a change is safe.
	case stored == nil && kind.DefaultsLabels() && !sent.Present:
		return sent, nil
	case stored == nil:
		return ring.LabelForNew(kind, placed, sent), nil
	case wanted != current && kind.Main && ring.HasControlled():
		// An existing main object may have children that are not in its new partition yet. The
		// labeller brings it in after them.
		return placement.Label{}, nil
	default:
		return wanted, nil
	}
}

// labelPatch returns the JSON patch that gives obj the wanted label, which it does not have. A patch
// that does not apply would fail the user's request.
func labelPatch(obj metav1.Object, key string, wanted placement.Label) ([]byte, error) {
	path := "/metadata/labels/" + strings.ReplaceAll(key, "/", "~1")
	operation := jsonpatch.NewOperation("add", path, wanted.Value)
	switch {
	case !wanted.Present:
		operation = jsonpatch.NewOperation("remove", path, nil)
	case len(obj.GetLabels()) == 0:
		operation = jsonpatch.NewOperation("add", "/metadata/labels", map[string]string{key: wanted.Value})
	}
	return json.Marshal([]jsonpatch.Operation{operation})
}
