package decide

import (
	"fmt"
	"slices"
	"time"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/sharder/planner"
	"github.com/ringshard/ringshard/internal/shardlease/liveness"
)

// loadPeriod is how often the reports of a ring at work are read for their load. A decision for each
// renewal would cost more, in a large ring.
const loadPeriod = time.Second

// ShardLoad is a live shard's latest sample, for the metrics.
type ShardLoad struct {
	Shard              string
	Weight, Partitions int
	// Reported is false for a shard that does not say. The rest are in workers and in requests.
	Reported                     bool
	Load, Busy, Waiting, Workers float64
}

// balance returns the rows that begin to move partitions for their load, or nil.
func (r *Ring) balance(now time.Time, in *planner.Input, atRest bool) []protocol.Row {
	if r.balancer.Observe(now, in.Members) {
		r.alarm.Set(now.Add(loadPeriod))
	}
	if !in.ByLoad || !atRest {
		return nil
	}
	return r.balancer.Round(in)
}

// loads has each name once. A watch can show a shard's new Lease before the end of its last.
func (r *Ring) loads() (loads []ShardLoad) {
	named := map[string]bool{}
	for _, m := range slices.Backward(r.leases.Members()) {
		lease := m.Lease()
		if m.State != liveness.Alive || lease.Problem != "" || lease.Notice() != "" || named[lease.Shard] {
			continue
		}
		named[lease.Shard] = true
		load := &lease.Report.Load
		l := ShardLoad{
			Shard: lease.Shard, Weight: lease.Report.WeightOrDefault(), Reported: load.Sample != 0,
			Busy: load.BusyWorkers(), Waiting: max(load.Waiting, 0), Workers: float64(load.Workers),
		}
		if _, l.Load = load.Work(); m.Row != nil {
			l.Partitions = m.Row.Granted.Len()
		}
		loads = append(loads, l)
	}
	return loads
}

// explainShares ends the Balanced message with what keeps the shares from being what one might expect.
func (r *Ring) explainShares() (text string) {
	if len(r.drained) > 0 {
		text += " These shards are drained, and get no partitions until `ringshard uncordon`: " + names(r.drained) + "."
	}
	var hot []string
	for i := range r.table.Rows {
		for p := range r.table.Rows[i].Granted.Intersect(r.balancer.TooHot()).All() {
			hot = append(hot, fmt.Sprintf("%d (on %s)", p, r.table.Rows[i].Shard))
		}
	}
	if len(hot) > 0 && r.byLoad() {
		text += " These partitions are too hot to even out, since each has more load than a shard should: " + list(hot) + "."
	}
	return text
}

// byLoad is false for a ring without the field. Its CRDs are too old to keep a row's Share.
func (r *Ring) byLoad() bool { return r.ring.Spec.BalanceBy == v1alpha1.BalanceByLoad }
