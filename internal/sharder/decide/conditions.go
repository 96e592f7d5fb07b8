package decide

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ringshard/ringshard/api/v1alpha1"
)

// StatusGap is the least time between two writes that leave Balanced or Serving false. Every shard of the ring
// receives each write.
const StatusGap = 250 * time.Millisecond

// WriteTo sets the counts of shards, and the Balanced and Serving conditions.
func (s *Status) WriteTo(status *v1alpha1.ControllerRingStatus) (changed, staysFalse bool) {
	changed = int(status.Shards) != s.Shards || int(status.AvailableShards) != s.AvailableShards
	status.Shards, status.AvailableShards = int32(s.Shards), int32(s.AvailableShards)
	set := func(kind string, holds bool, reason, message string) {
		c := metav1.Condition{Type: kind, Status: metav1.ConditionFalse, ObservedGeneration: s.Generation, Reason: reason, Message: message}
		if holds {
			c.Status = metav1.ConditionTrue
		}
		staysFalse = staysFalse || !holds && meta.IsStatusConditionFalse(status.Conditions, kind)
		changed = meta.SetStatusCondition(&status.Conditions, c) || changed
	}
	set(v1alpha1.ConditionBalanced, s.Reason == ReasonBalanced, s.Reason, s.Message)
	set(v1alpha1.ConditionServing, s.Serving(), s.ServingReason, s.ServingMessage)
	return changed, staysFalse
}
