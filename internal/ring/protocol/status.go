package protocol

import (
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/ringshard/ringshard/api/v1alpha1"
)

// The reasons of the Balanced condition that shards act on. They decide timing, and never safety.
const (
	ReasonHandingOver   = "HandingOver"
	ReasonShardStopping = "ShardStopping"
)

// ShardStopping reports whether the ring's status says that a shard is leaving in steps. ring may be nil.
func ShardStopping(ring *v1alpha1.ControllerRing) bool {
	return balancedReason(ring) == ReasonShardStopping
}

// HandingOver reports whether the ring's status says that partitions are moving. ring may be nil.
func HandingOver(ring *v1alpha1.ControllerRing) bool {
	return balancedReason(ring) == ReasonHandingOver || ShardStopping(ring)
}

func balancedReason(ring *v1alpha1.ControllerRing) string {
	if ring == nil {
		return ""
	}
	if balanced := meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionBalanced); balanced != nil {
		return balanced.Reason
	}
	return ""
}
