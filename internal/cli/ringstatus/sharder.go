package ringstatus

import (
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// Sharder says whether anybody keeps the table and the conditions up to date.
type Sharder struct {
	State   SharderState `json:"state"`
	Message string       `json:"message,omitempty"`
}

// SharderState is what the sharder's Lease says of it.
type SharderState string

// The states of the sharder.
const (
	SharderUp      SharderState = "Up"
	SharderDown    SharderState = "Down"
	SharderUnknown SharderState = "Unknown"
)

// JudgeSharder takes the outcome of listing the Leases named protocol.SharderLease. Like Overdue, it
// trusts two clocks to agree.
func JudgeSharder(leases []coordinationv1.Lease, err error, now time.Time) Sharder {
	const stale = "so the conditions may be out of date"
	if err != nil {
		return Sharder{SharderUnknown, fmt.Sprintf("Its Lease cannot be read, %s. The ClusterRole ringshard-viewer has the right: %v", stale, err)}
	}
	var last *coordinationv1.Lease
	for i, lease := range leases {
		if spec := lease.Spec; spec.RenewTime == nil {
			continue
		} else if ptr.Deref(spec.HolderIdentity, "") != "" && now.Sub(spec.RenewTime.Time) <= time.Duration(ptr.Deref(spec.LeaseDurationSeconds, 0))*time.Second {
			return Sharder{State: SharderUp}
		} else if last == nil || last.Spec.RenewTime.Before(spec.RenewTime) {
			last = &leases[i]
		}
	}
	if last == nil {
		return Sharder{SharderUnknown, fmt.Sprintf("No namespace has a Lease %s, %s. Check that the sharder runs.", protocol.SharderLease, stale)}
	}
	return Sharder{SharderDown, fmt.Sprintf("No sharder has worked since %s. Shards keep what they have, but none is replaced and no object is labelled. Check the pods in namespace %s.",
		last.Spec.RenewTime.UTC().Format(time.RFC3339), last.Namespace)}
}

// JudgePlanner is JudgeSharder for an embedded ring, in which any live shard may be the sharder.
func JudgePlanner(ring *v1alpha1.ControllerRing, leases []protocol.Lease, now time.Time) Sharder {
	if slices.ContainsFunc(leases, func(l protocol.Lease) bool { return !l.Ended() && !Overdue(&l, now) && !l.Report.Health.Fenced }) {
		return Sharder{SharderUp, "It is embedded in the shards."}
	}
	return Sharder{SharderDown, fmt.Sprintf("It is embedded in the shards, and none works. Check the pods in namespace %s. If the program is no longer embedded, delete Lease %s there.",
		ring.Namespace, ring.Name+protocol.TableSuffix)}
}

// vouchFor returns the conditions as far as they can be believed.
func (s Sharder) vouchFor(conditions []metav1.Condition) []metav1.Condition {
	conditions = append([]metav1.Condition{}, conditions...)
	for i := range conditions {
		if c := &conditions[i]; s.State == SharderDown {
			c.Message = fmt.Sprintf("It was %s (%s) when the sharder stopped.", c.Status, c.Reason)
			c.Status, c.Reason = metav1.ConditionUnknown, "SharderDown"
		}
	}
	return conditions
}
