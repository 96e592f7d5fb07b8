package ringstatus

import (
	"fmt"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// Obstacle is something that keeps an object from being reconciled.
type Obstacle struct {
	Reason  Cause  `json:"reason"`
	Message string `json:"message"`
}

// Cause is the kind of an Obstacle.
type Cause string

// The kinds of obstacle.
const (
	NotLabelled      Cause = "NotLabelled"
	PartitionUnowned Cause = "PartitionUnowned"
	PartitionMoving  Cause = "PartitionMoving"
	NamespaceMoving  Cause = "NamespaceMoving"
	ShardFenced      Cause = "ShardFenced"
	ShardBehind      Cause = "ShardBehind"
	KindNotServed    Cause = "KindNotServed"
	MissingRBAC      Cause = "MissingRBAC"
	ReconcileFails   Cause = "ReconcileFails"
	ReconcileMayFail Cause = "ReconcileMayFail"
	NoSharder        Cause = "SharderDown"
)

// faults returns what a live shard says is wrong with it, by the measure of the Serving condition.
func faults(ring *v1alpha1.ControllerRing, lease *protocol.Lease) (found []Obstacle) {
	health, patience := lease.Report.Health, protocol.PatienceOf(ring, lease.Duration)
	if health.Fenced {
		found = append(found, Obstacle{ShardFenced, fmt.Sprintf("Shard %s has fenced itself, and starts no work. Its log says what it waits for.", lease.Shard)})
	}
	if health.Lacks != "" {
		found = append(found, Obstacle{MissingRBAC, fmt.Sprintf("Shard %s lacks rights, which a role must give its service account: %s.", lease.Shard, health.Lacks)})
	}
	if health.Cache.Age() >= patience.Outage {
		found = append(found, Obstacle{ShardBehind, fmt.Sprintf("Shard %s has been unable to keep a cache current for %s or more (%s).", lease.Shard, patience.Outage, health.Cache.What)})
	}
	if health.Queue.Age() >= patience.Queue {
		found = append(found, Obstacle{ShardBehind, fmt.Sprintf("Work has waited on shard %s for %s or more (%s). Look for reconciles that hang, or add workers or shards. `ringshard top` shows what makes the work.", lease.Shard, patience.Queue, health.Queue.What)})
	}
	return found
}

// Obstacles returns what keeps a main object, "namespace/name" or "name", from being reconciled.
// checked says that its shard would report a delay.
func (r *Ring) Obstacles(p int, resource, object string) (found []Obstacle, checked bool) {
	var holder *Shard
	for i := range r.Shards {
		if r.Shards[i].Partitions.Ranges.Has(p) {
			holder = &r.Shards[i]
		}
	}
	switch {
	case holder == nil:
		return []Obstacle{{PartitionUnowned, "No shard has its partition. The ring's Balanced condition says why."}}, false
	case !holder.State.Alive():
		return []Obstacle{{ShardFenced, fmt.Sprintf("Shard %s has stopped or cannot renew its Lease, so it does no work. Another takes over within a lease duration.", holder.Name)}}, false
	}
	for i := range r.Moves {
		if move := &r.Moves[i]; move.Partitions.Ranges.Has(p) {
			found = append(found, Obstacle{PartitionMoving, "Its partition is moving, and waits for " + move.Message + "."})
		}
	}
	found = append(found, holder.errorsOf(p, resource, object)...)
	const fix = "Run that controller on every shard, or take the resource out of the ring."
	if surely, perhaps := holder.report.Serves.Lacks(resource); surely {
		found = append(found, Obstacle{KindNotServed, fmt.Sprintf("Shard %s has no controller for %s. %s", holder.Name, resource, fix)})
	} else if perhaps {
		return append(found, holder.faults...), false
	}
	return append(found, holder.faults...), holder.report.Health.Measured
}

// errorsOf has the object's own if the report had room for them.
func (s *Shard) errorsOf(p int, resource, object string) (found []Obstacle) {
	outcomes := &s.report.Health.Outcomes
	for _, f := range outcomes.Failures() {
		if f.Resource == resource && f.Object == object {
			found = append(found, Obstacle{ReconcileFails, fmt.Sprintf("Its latest reconcile by controller %s has failed: %s", f.Controller, f.Error)})
		}
	}
	if len(found) == 0 && outcomes.Unlisted.Has(p) {
		return []Obstacle{{ReconcileMayFail, fmt.Sprintf("More objects fail on shard %s than it can list, and some of those are in this partition. Look for this one in its log.", s.Name)}}
	}
	return found
}
