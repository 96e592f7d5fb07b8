package webhook

import (
	"context"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/api/v1alpha1"
)

const fieldManager = "ringshard-ready"

// status is the part of a ring's status that this package owns.
type status struct {
	ObservedGeneration int64              `json:"observedGeneration"`
	Cache              v1alpha1.Cache     `json:"cache,omitempty"`
	LabelledResources  []string           `json:"labelledResources,omitempty"`
	Conditions         []metav1.Condition `json:"conditions"`
}

func ownStatus(ring *v1alpha1.ControllerRing) status {
	own := status{ObservedGeneration: ring.Status.ObservedGeneration, Cache: ring.Status.Cache, LabelledResources: ring.Status.LabelledResources}
	if ready := meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionReady); ready != nil {
		own.Conditions = []metav1.Condition{*ready}
	}
	return own
}

// writeStatus applies this package's part of the status, and copies the result into ring.
func (c *reconciler) writeStatus(ctx context.Context, ring *v1alpha1.ControllerRing, found findings) error {
	next, ready := ownStatus(ring), found.condition(ring)
	next.ObservedGeneration, next.Cache, next.LabelledResources = ring.Generation, found.cache, found.labelled
	changed := meta.SetStatusCondition(&next.Conditions, ready)
	if equality.Semantic.DeepEqual(next, ownStatus(ring)) {
		return nil
	}
	// The resourceVersion keeps the findings off a newer generation, or a new ring of the same name.
	body, err := json.Marshal(struct {
		metav1.TypeMeta `json:",inline"`
		Metadata        metav1.ObjectMeta `json:"metadata"`
		Status          status            `json:"status"`
	}{
		metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "ControllerRing"},
		metav1.ObjectMeta{Name: ring.Name, ResourceVersion: ring.ResourceVersion},
		next,
	})
	if err != nil {
		return err
	}
	written := &v1alpha1.ControllerRing{ObjectMeta: metav1.ObjectMeta{Name: ring.Name}}
	if err := c.client.Status().Patch(ctx, written, client.RawPatch(types.ApplyPatchType, body), client.FieldOwner(fieldManager), client.ForceOwnership); err != nil {
		return fmt.Errorf("writing the status: %w", err)
	}
	*ring = *written
	if changed {
		log.FromContext(ctx).Info("Ready condition changed", "status", ready.Status, "reason", ready.Reason, "message", ready.Message)
	}
	return nil
}
