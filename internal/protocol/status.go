package protocol

import (
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/ringshard/ringshard/api/v1alpha1"
)

// ReasonShardStopping is the one reason of the Balanced condition that shards act on.
const ReasonShardStopping = "ShardStopping"

// ShardStopping reports whether the ring's status says that a shard is leaving in steps. ring may be nil.
func ShardStopping(ring *v1alpha1.ControllerRing) bool {
	if ring == nil {
		return false
	}
	balanced := meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionBalanced)
	return balanced != nil && balanced.Reason == ReasonShardStopping
}
