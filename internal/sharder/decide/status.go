package decide

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/sharder/planner"
	"github.com/ringshard/ringshard/internal/shardlease/liveness"
)

// The reasons of the Balanced condition. Only the first goes with True.
const (
	ReasonBalanced           = "Balanced"
	ReasonTableNotWritten    = "TableNotWritten"
	ReasonNoShards           = "NoShards"
	ReasonStandingBy         = "StandingBy"
	ReasonSettling           = "Settling"
	ReasonShardSilent        = "ShardSilent"
	ReasonTooFewShards       = "TooFewShards"
	ReasonShardStopping      = protocol.ReasonShardStopping
	ReasonHandingOver        = protocol.ReasonHandingOver
	ReasonRebalanceDelayed   = "RebalanceDelayed"
	ReasonCacheChanging      = "CacheChanging"
	ReasonCacheChangeWaiting = "CacheChangeWaiting"
	ReasonShardServesFewer   = "ShardServesFewer"
	ReasonPinned             = "Pinned"
	ReasonAwaitingShards     = "AwaitingShards"
	ReasonNamespacesMoving   = "NamespacesMoving"
	ReasonPoolProblem        = "PoolProblem"
)

// Status is the state of a ring, for its status and its metrics.
type Status struct {
	RingUID    types.UID
	Generation int64

	Shards, AvailableShards int
	// Held, Moving and Unowned add up to the ring's partitions. A partition is moving from its
	// revocation until its next shard reports it loaded. One whose shard has gone silent is unowned.
	Held, Moving, Unowned int
	// Pinned are those of the held ones that their shards have declined to give up.
	Pinned int
	// MovingSince is when the oldest hand-over began. It is zero if there is none.
	MovingSince time.Time

	// Reason and Message are those of the Balanced condition.
	Reason, Message string
	// ServingReason and ServingMessage are those of the Serving condition.
	ServingReason, ServingMessage string
	// Parts has the protocol.Part of each controller that has had work, with spaces.
	Parts string
	// Ready is the Ready condition, which another controller writes.
	Ready bool
}

// survey sorts a ring's partitions and members by what they wait for.
type survey struct {
	unheld, stranded, moving                           partition.Set
	silent, owing, stopping, waiting, blocking, broken []string
	// lesser serve fewer resources than another shard. inGrace says that one of them still has partitions.
	lesser  []string
	inGrace bool
	// notices are those of the shards that run and have not joined.
	notices []string
	// pinning are the shards with pinned partitions.
	pinned  partition.Set
	pinning []pinning
	// overloaded says that one has more than its part of the load in those.
	overloaded bool
	// ordinary counts the available shards that are in no pool. arriving have yet to work in a namespace.
	ordinary int
	arriving []string
	// withheld are those of unheld that wait for shards which are about to join.
	withheld partition.Set
}

func (r *Ring) status(now time.Time, unwritten bool, plan *planner.Plan) (*Status, []time.Duration) {
	s := &Status{RingUID: r.ring.UID, Generation: r.ring.Generation, Ready: protocol.Ready(r.ring)}
	writeErr := cmp.Or(r.retry[CreateTable].err, r.retry[DeleteTable].err)
	if !r.table.Serves(r.ring) {
		if writeErr == nil {
			return nil, nil
		}
		s.Unowned = int(r.ring.Spec.Partitions)
		s.ServingReason, s.ServingMessage = ReasonNoShards, noHolder
		s.Reason, s.Message = ReasonTableNotWritten, fmt.Sprintf("All partitions are unowned: the sharder cannot make the RingAssignment: %.500v", writeErr)
		return s, nil
	}
	// Before the first read, the condition would pass for the trace of an earlier table.
	if writeErr = r.retry[UpdateTable].err; unwritten && writeErr == nil || r.table.Settling && !r.firstReadDone() {
		return nil, nil
	}

	v := r.survey(s)
	unowned := v.unheld.Union(v.stranded)
	s.Unowned, s.Moving, s.Pinned = unowned.Len(), v.moving.Minus(unowned).Len(), v.pinned.Len()
	s.Held = r.table.Partitions - s.Unowned - s.Moving
	took := r.handovers.update(now, v.moving)
	if len(r.handovers) > 0 {
		s.MovingSince = r.handovers[0].since
	}

	if unwritten {
		s.Reason, s.Message = ReasonTableNotWritten, fmt.Sprintf("The sharder cannot update the RingAssignment: %.500v.", writeErr)
	} else {
		s.Reason, s.Message = r.explain(s, &v, plan)
	}
	if s.Unowned > 0 {
		s.Message = fmt.Sprintf("%d of %d partitions are unowned (%s). %s", s.Unowned, r.table.Partitions, brief(unowned), s.Message)
	}
	if r.change == changeWaitsForLabels || r.change == changeWaitsForShard {
		s.Message += " " + r.explainWait()
	}
	if len(r.unable) > 0 {
		s.Message += " These shards cannot serve cache Whole, and get no partitions: " + names(r.unable) + ". " + wholeFix
	}
	if len(v.lesser) > 0 {
		s.Message += " These shards serve fewer main resources than another, so they get no partitions and lose those they have: " +
			list(v.lesser) + ". Run the same controllers on every shard."
	}
	if len(v.notices) > 0 {
		s.Message += " " + explainNotices(v.notices)
	}
	s.Message += r.explainShares() + explainPins(v.pinning) + r.pooling.explain()
	r.judgeServing(now, s, &v)
	if len(v.broken) > 0 {
		s.Message += " Leases that do not follow the protocol: " + list(v.broken) + "."
	}
	return s, took
}

// survey also counts the shards into s.
func (r *Ring) survey(s *Status) survey {
	var v survey
	for selector := range r.poolsInUse() {
		unheld := r.table.Unheld(selector)
		v.unheld, v.withheld = v.unheld.Union(unheld), v.withheld.Union(unheld.Intersect(r.pool(selector).withheld))
	}
	for _, m := range r.leases.Members() {
		lease := m.Lease()
		if m.State == liveness.Ended {
			continue
		}
		name := lease.Shard
		if m.Row != nil {
			name = m.Row.Shard
		} else if lease.Problem != "" {
			name = lease.Name
		}
		if m.Valid {
			s.Shards++
		}
		if notice := lease.Notice(); notice != "" && m.State == liveness.Alive {
			v.notices = append(v.notices, notice)
		}
		if r.available(m) {
			if s.AvailableShards++; lease.Report.Pool.Selector == "" {
				v.ordinary++
			}
		}
		if _, is := r.lesser[lease.UID]; is {
			v.lesser = append(v.lesser, name)
			v.inGrace = v.inGrace || m.Row != nil && !m.Row.Granted.Empty()
		}
		switch {
		case lease.Problem != "":
			v.broken = append(v.broken, lease.Name+" ("+lease.Problem+")")
		case stopping(m):
			v.stopping = append(v.stopping, name)
		case r.roles[m] == planner.Newcomer:
			v.waiting = append(v.waiting, name)
		}
		switch {
		case r.table.Settling && r.blocks(m):
			v.blocking = append(v.blocking, name)
		case m.Row == nil || m.Row.Held().Empty():
		case m.State != liveness.Alive:
			v.silent, v.stranded = append(v.silent, name), v.stranded.Union(m.Row.Held())
		default:
			pinned := lease.Report.Declined(r.table.UID, m.Row)
			if !pinned.Empty() {
				v.pinned, v.pinning = v.pinned.Union(pinned), append(v.pinning, pinning{name, pinned.Len(), &lease.Report})
				v.overloaded = v.overloaded || !pinned.Intersect(r.pool(m.Row.Pool).balancer.Stuck()).Empty()
			}
			if lease.Report.Arriving(r.table) {
				v.arriving = append(v.arriving, name)
			}
			if moving := m.Row.Releasing.Minus(pinned).Union(lease.Report.Unopened(r.table.UID, m.Row)); !moving.Empty() {
				v.owing, v.moving = append(v.owing, name), v.moving.Union(moving)
			}
		}
	}
	return v
}

func (r *Ring) explain(s *Status, v *survey, plan *planner.Plan) (reason, message string) {
	limit := r.ring.Spec.MaxPartitionsPerShard
	poolsReason, poolsMessage := r.pooling.reason(v.arriving)
	switch {
	case len(v.blocking) > 0:
		return ReasonSettling, "The table is new, and these shards may still be working under an earlier one: " + list(v.blocking) + "."
	case len(v.silent) > 0:
		return ReasonShardSilent, "These shards have stopped renewing their Leases or lost them, and their partitions move once the lease duration has passed: " + list(v.silent) + "."
	case r.change == changeUnderWay && !r.table.Settling:
		return ReasonCacheChanging, fmt.Sprintf("The cache changes to %s once these shards have given up their partitions: %s.", protocol.CacheOf(r.ring, r.table), list(v.owing))
	case v.ordinary == 0 && len(r.unable)+len(r.drained) > 0:
		return ReasonNoShards, "No shard is available."
	case v.ordinary == 0 && len(v.notices) > 0:
		return ReasonStandingBy, "No shard is available yet."
	case v.ordinary == 0 && s.AvailableShards > 0:
		return ReasonNoShards, "Only pools have shards, and they take nothing but their own namespaces. Run the program without RINGSHARD_POOL too."
	case v.ordinary == 0:
		return ReasonNoShards, fmt.Sprintf("No shard is available. Run the program with RINGSHARD_RING=%s. If it runs, read its log, and check that it may write Leases in namespace %s.", r.ring.Name, r.table.LeaseNamespace)
	case r.table.Settling:
		return ReasonSettling, "The table is new. If it replaces a lost one, it grants nothing for one lease duration."
	case !v.withheld.Empty():
		return ReasonAwaitingShards, "They wait a few seconds for shards that may be starting, since work that has begun may not be able to move."
	case !v.unheld.Empty() && limit != nil && v.ordinary*int(*limit) < r.table.Partitions:
		return ReasonTooFewShards, fmt.Sprintf("With maxPartitionsPerShard %d the ring needs %d shards, and has %d. Add shards or raise the limit.",
			*limit, (r.table.Partitions+int(*limit)-1)/int(*limit), v.ordinary)
	case s.Moving > 0 || s.Unowned > 0 || plan.Later > 0:
		message = fmt.Sprintf("%d partitions are moving, and wait for a report from: %s.", s.Moving, list(v.owing))
		if plan.Later > 0 {
			message += fmt.Sprintf(" %d more follow in steps.", plan.Later)
		}
		if len(v.stopping) > 0 {
			return ReasonShardStopping, "Stopping: " + list(v.stopping) + ". " + message
		}
		return ReasonHandingOver, message
	case poolsReason != "":
		return poolsReason, poolsMessage
	case plan.Deferred > 0:
		return ReasonRebalanceDelayed, fmt.Sprintf("%d partitions move once these new shards have outlasted rebalanceDelay: %s.", plan.Deferred, list(v.waiting))
	case plan.Stuck > 0:
		return ReasonPinned, fmt.Sprintf("%d partitions should move, and cannot.", plan.Stuck)
	case r.byLoad() && v.overloaded:
		return ReasonPinned, "A shard has more than its part of the load, in partitions that cannot move."
	case v.inGrace:
		return ReasonShardServesFewer, "Partitions move after a grace, unless their shards catch up or are replaced."
	case r.change != noChange:
		return ReasonCacheChangeWaiting, "The change of spec.cache has not begun."
	default:
		return ReasonBalanced, "Every partition is held by its intended shard."
	}
}

func explainNotices(notices []string) string {
	return "These shards run, and have not joined: " + list(notices) + "."
}

// list names the first few items, so that a message stays short in a ring of any size.
func list(items []string) string {
	const most = 5
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}

func names(members []*liveness.Member) string {
	var shards []string
	for _, m := range members {
		shards = append(shards, m.Lease().Shard)
	}
	return list(shards)
}

func brief(set partition.Set) string { return list(strings.Split(set.String(), ",")) }
