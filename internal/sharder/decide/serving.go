package decide

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shardlease/liveness"
)

// The reasons of the Serving condition, beside ReasonNoShards and ReasonStandingBy. Only the first two go with True.
const (
	ReasonServing           = "Serving"
	ReasonPartlyMeasured    = "PartlyMeasured"
	ReasonPartitionsUnowned = "PartitionsUnowned"
	ReasonControllerMissing = "ControllerMissing"
	ReasonShardsDiffer      = "ShardsDiffer"
	ReasonShardFenced       = "ShardFenced"
	ReasonMissingRBAC       = "MissingRBAC"
	ReasonCacheStuck        = "CacheStuck"
	ReasonPartitionsNotOpen = "PartitionsNotOpen"
	ReasonShardOutdated     = "ShardOutdated"
	ReasonNoLeader          = "NoLeader"
	ReasonReconcilesFail    = "ReconcilesFail"
	ReasonEventsDropped     = "EventsDropped"
	ReasonWorkWaiting       = "WorkWaiting"
	ReasonRingsOverlap      = "RingsOverlap"
)

const noHolder = "No live shard holds a partition, so nothing is reconciled. The Balanced condition says why."

// Serving reports whether the Serving condition is true.
func (s *Status) Serving() bool {
	return s.ServingReason == ReasonServing || s.ServingReason == ReasonPartlyMeasured
}

// server is a live shard.
type server struct {
	name    string
	lease   types.UID
	holds   bool
	serves  protocol.Serves
	health  protocol.Health
	tallies map[protocol.Part]protocol.Tally
	// failing and dropping say what has set it apart from its peers for the grace.
	failing, dropping string
	// stalled says what it has yet to do for partitions that should be open by now.
	stalled string
	// outdated says that it should have taken up a later spec by now.
	outdated bool
}

// service is what the Serving condition remembers of one ring.
type service struct {
	ring       types.UID
	generation int64
	// edited is when that generation was first seen.
	edited time.Time
	// cold are the partitions that have not been open since they were unowned. They get no grace.
	cold partition.Set
	// A delay that comes and goes, or whose text changes, is shown unchanged until shownUntil.
	reason, message string
	shownUntil      time.Time
	comparison      comparison
}

// judgeServing sets the Serving condition. Its messages have no ages, which would change at each renewal.
func (r *Ring) judgeServing(now time.Time, s *Status, v *survey) {
	state, patience := &r.service, protocol.PatienceOf(r.ring, r.leases.LongestDuration())
	if state.ring != r.ring.UID {
		*state = service{ring: r.ring.UID, edited: now, cold: partition.First(r.table.Partitions)}
	}
	if state.generation != r.ring.Generation {
		state.generation, state.edited = r.ring.Generation, now
	}
	unowned := v.unheld.Union(v.stranded)
	state.cold = state.cold.Intersect(v.moving).Union(unowned)
	late := state.cold
	for _, h := range r.handovers {
		if r.alarm.Reached(now, h.since.Add(patience.Outage)) {
			late = late.Union(h.partitions)
		}
	}

	var servers []server
	for _, m := range r.leases.Members() {
		if m.State != liveness.Alive {
			continue
		}
		report := &m.Lease().Report
		one := server{name: m.Lease().Shard, holds: m.Row != nil && !m.Row.Held().Empty(), serves: report.Serves, health: report.Health}
		one.lease, one.tallies = m.Lease().UID, report.Health.Outcomes.Tallies()
		if one.holds {
			one.stalled = stalled(r.table.UID, m.Row, report, late)
			one.outdated = report.Serves != (protocol.Serves{}) && report.Serves.Generation < r.ring.Generation &&
				r.alarm.Reached(now, state.edited.Add(patience.Outage))
		}
		servers = append(servers, one)
	}

	r.compareOutcomes(now, servers, patience.Outage)
	s.Parts = partsAtWork(servers)

	reason, message := serving(servers, patience)
	if len(r.overlaps) > 0 && (reason == ReasonServing || reason == ReasonPartlyMeasured) {
		reason, message = ReasonRingsOverlap, explainOverlaps(r.overlaps)
	}
	switch {
	case reason == ReasonNoShards && s.Reason == ReasonStandingBy:
		reason, message = ReasonStandingBy, explainNotices(v.notices)
	case reason == ReasonNoShards:
	case !unowned.Empty():
		reason, message = ReasonPartitionsUnowned, explainUnowned(unowned.Len(), v.silent)
	case !r.alarm.Reached(now, state.shownUntil):
		reason, message = state.reason, state.message
	case slices.Contains([]string{ReasonCacheStuck, ReasonReconcilesFail, ReasonWorkWaiting}, reason) && message != state.message:
		state.shownUntil = now.Add(patience.Outage)
		r.alarm.Set(state.shownUntil)
	}
	if reason == ReasonNoShards || reason == ReasonStandingBy || reason == ReasonPartitionsUnowned {
		state.shownUntil = time.Time{}
	}
	state.reason, state.message = reason, message
	s.ServingReason, s.ServingMessage = reason, message
}

func explainUnowned(count int, silent []string) string {
	if len(silent) == 0 {
		return fmt.Sprintf("%d partitions have no shard, so their objects are not reconciled. The Balanced condition says why.", count)
	}
	return fmt.Sprintf("%d partitions are not reconciled, since these shards have stopped renewing their Leases: %s. "+
		"Others take over within a lease duration. If it recurs, look for crashes, CPU starvation or a slow API server.", count, list(silent))
}

func stalled(table types.UID, row *protocol.Row, report *protocol.Report, late partition.Set) string {
	switch {
	case !row.Releasing.Intersect(late).Empty():
		return "releasing"
	case !report.Untaken(table, row).Intersect(late).Empty():
		return "has not taken them up"
	case !report.Unopened(table, row).Intersect(late).Empty():
		return "loading"
	default:
		return ""
	}
}

// serving returns the Serving condition, as far as live shards decide it. What a shard does not report is trusted.
func serving(servers []server, patience protocol.Patience) (reason, message string) {
	if !slices.ContainsFunc(servers, func(s server) bool { return s.holds }) {
		return ReasonNoShards, noHolder
	}
	led := slices.ContainsFunc(servers, func(s server) bool { return s.health.Leader == protocol.Elected })
	for _, check := range []struct {
		reason, cause, fix string
		fault              func(s *server) (detail string, found bool)
	}{{
		ReasonControllerMissing, "These shards hold partitions, and have no controller for some main resources",
		"Run those controllers on every shard, or correct spec.resources.",
		func(s *server) (string, bool) { return s.serves.Missing, s.serves.Missing != "" },
	}, {
		ReasonShardsDiffer, "These shards hold partitions, and lack a controller that another shard has",
		"Run the same version, with the same controllers, on every shard. To learn which resources differ, list them by name in spec.resources.",
		func(s *server) (string, bool) { return s.outdoneBy(servers) },
	}, {
		ReasonShardFenced, "These shards have fenced themselves, and start no work",
		"They resume once their cancelled work has ended and they hold the leader Lease. Their logs say what they wait for.",
		func(s *server) (string, bool) { return "", s.health.Fenced },
	}, {
		ReasonMissingRBAC, "These shards lack rights that they have come to need",
		"A role must give those to their service account.",
		func(s *server) (string, bool) { return s.health.Lacks, s.health.Lacks != "" },
	}, {
		ReasonCacheStuck, "These shards cannot keep their caches current",
		"Check that they may list and watch the resource, and that the API server and any conversion webhook answer.",
		func(s *server) (string, bool) { return s.health.Cache.What, s.health.Cache.Age() >= patience.Outage },
	}, {
		ReasonPartitionsNotOpen, "Partitions are not open, and wait for these shards",
		"If this lasts, look in their logs for a reconcile that does not end, a slow list, or a RingAssignment that cannot be watched.",
		func(s *server) (string, bool) { return s.stalled, s.stalled != "" },
	}, {
		ReasonShardOutdated, "These shards still work by an earlier spec of the ring",
		"Their logs say why they cannot watch the ring, or look up its resources.",
		func(s *server) (string, bool) { return "", s.outdated },
	}, {
		ReasonNoLeader, "No shard is the program's leader, which may be the only one with controllers for what these shards do not serve",
		"This clears with the next election. Add such controllers through shard.OnEveryReplica, or list the resources by name in spec.resources.",
		func(s *server) (string, bool) {
			return s.serves.Idle, !led && s.serves.Idle != "" && s.health.Leader == protocol.Candidate
		},
	}, {
		ReasonReconcilesFail, "A controller fails on these shards, and not on another",
		"It may need what only the leader has in memory: RINGSHARD_CONTROLLERS can put it on the leader, or the other part everywhere. Otherwise look for what sets these pods apart.",
		func(s *server) (string, bool) { return s.failing, s.failing != "" },
	}, {
		ReasonEventsDropped, "Only the leader gets some events, and has dropped those for other shards' objects",
		"With RINGSHARD_CONTROLLERS, put that controller on the leader, or what feeds the channel everywhere.",
		func(s *server) (string, bool) { return s.dropping, s.dropping != "" },
	}, {
		ReasonWorkWaiting, fmt.Sprintf("Work has waited for %s or more on these shards", patience.Queue),
		"Look for reconciles that hang, add workers or shards, or raise spec.maxWait if such waits are expected.",
		func(s *server) (string, bool) { return s.health.Queue.What, s.health.Queue.Age() >= patience.Queue },
	}, {
		ReasonPartlyMeasured, "Every partition is open, but these shards do not report whether their caches and queues keep up",
		"`ringshard run` cannot see those of its program: alert on the program's own metrics.",
		func(s *server) (string, bool) { return "", !s.health.Measured },
	}} {
		var faulty []string
		for i := range servers {
			// A leader with no partitions still has the singletons.
			if !servers[i].holds && check.reason != ReasonEventsDropped && check.reason != ReasonMissingRBAC {
				continue
			}
			if detail, found := check.fault(&servers[i]); found && detail == "" {
				faulty = append(faulty, servers[i].name)
			} else if found {
				faulty = append(faulty, fmt.Sprintf("%s (%.400s)", servers[i].name, detail))
			}
		}
		if len(faulty) > 0 {
			return check.reason, fmt.Sprintf("%s: %s. %s", check.cause, list(faulty), check.fix)
		}
	}
	message = "Every partition is served by a shard that keeps up."
	if i := slices.IndexFunc(servers, func(s server) bool { return s.holds && s.serves.Idle != "" }); i >= 0 {
		message += fmt.Sprintf(" No shard has a controller for these resources of a whole API group: %.400s.", servers[i].serves.Idle)
	}
	return ReasonServing, message
}

// outdoneBy names a peer that is sure to serve a resource that s does not.
func (s *server) outdoneBy(peers []server) (detail string, found bool) {
	for i := range peers {
		if p := &peers[i].serves; p.Generation == s.serves.Generation && p.Hash != s.serves.Hash && p.Count >= s.serves.Count {
			return fmt.Sprintf("serves %d, and %s %d", s.serves.Count, peers[i].name, p.Count), true
		}
	}
	return "", false
}
