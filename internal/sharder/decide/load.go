package decide

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/sharder/balance"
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
func (r *Ring) balance(now time.Time, b *balance.Balancer, in *planner.Input, atRest bool) []protocol.Row {
	if b.Observe(now, in.Members) {
		r.alarm.Set(now.Add(loadPeriod))
	}
	if !in.ByLoad || !atRest {
		return nil
	}
	return b.Round(in)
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
		row := &r.table.Rows[i]
		for p := range row.Granted.Intersect(r.pool(row.Pool).balancer.TooHot()).All() {
			load := &r.leases.Member(row.LeaseUID).Lease().Report.Load
			hot = append(hot, fmt.Sprintf("%s (on %s)", nameHot(p, load, r.table.PartitionBy), row.Shard))
		}
	}
	if len(hot) > 0 && r.byLoad() {
		text += " These are too hot to even out, since each has more load than a shard should: " + list(hot) + ". `ringshard top` shows what waits."
	}
	return text
}

// nameHot names what makes a good part of a partition's work, as far as its shard says. The order is not by
// work, which would change the message with each sample.
func nameHot(p int, load *protocol.Load, by v1alpha1.PartitionBy) string {
	busy := load.BusyIn(p)
	namespaces, objects := load.Top.Usages()
	var found []string
	add := func(usages []protocol.Usage, name func(*protocol.Usage) string) {
		for i := range usages {
			if u := &usages[i]; u.Partition == p && u.Busy > busy/4 && u.Object() != "" {
				found = append(found, fmt.Sprintf("%.150s", name(u)))
			}
		}
	}
	if by == v1alpha1.PartitionByNamespace {
		add(namespaces, func(u *protocol.Usage) string { return "namespace " + u.Namespace })
	}
	if len(found) == 0 {
		add(objects, func(u *protocol.Usage) string { return "object " + u.Object() })
	}
	slices.Sort(found)
	found = slices.Compact(found)
	return cmp.Or(strings.Join(found[:min(len(found), 3)], " and "), fmt.Sprint("partition ", p))
}

// byLoad is false for a ring without the field. Its CRDs are too old to keep a row's Share.
func (r *Ring) byLoad() bool { return r.ring.Spec.BalanceBy == v1alpha1.BalanceByLoad }
