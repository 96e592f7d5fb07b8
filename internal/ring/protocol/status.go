package protocol

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ringshard/ringshard/api/v1alpha1"
)

// The reasons of the Balanced condition that shards act on. They decide timing, and never safety.
const (
	ReasonHandingOver   = "HandingOver"
	ReasonShardStopping = "ShardStopping"
)

// HandingOver reports whether the ring's status says that partitions are moving. ring may be nil.
func HandingOver(ring *v1alpha1.ControllerRing) bool {
	if ring == nil {
		return false
	}
	balanced := meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionBalanced)
	return balanced != nil && (balanced.Reason == ReasonHandingOver || balanced.Reason == ReasonShardStopping)
}

// Ready reports whether the ring is Ready for its present spec. With cache Share, its objects are then labelled.
func Ready(ring *v1alpha1.ControllerRing) bool {
	ready := meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionReady)
	return ready != nil && ready.Status == metav1.ConditionTrue && ready.ObservedGeneration == ring.Generation
}
