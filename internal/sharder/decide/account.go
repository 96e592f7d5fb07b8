package decide

import (
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shardlease/liveness"
)

// release is what one row lets go of in a plan.
type release struct {
	freed partition.Set
	// report is the shard's word that it has stopped. It is nil if the partitions are taken without one.
	report *protocol.Report
}

// releases returns what the next table frees.
func (r *Ring) releases() (releases []release) {
	for i := range r.table.Rows {
		row := &r.table.Rows[i]
		m := r.leases.Member(row.LeaseUID)
		if row.Pool != "" {
			continue // The table accounts only for the ordinary shards.
		}
		one := releaseOf(r.table, row, m.Lease(), m.State == liveness.Ended)
		if r.pooling.moving != nil || m.Lease().Report.Arriving(r.table) {
			one.report = nil // It may not have seen what a pool wrote.
		}
		releases = append(releases, one)
	}
	return releases
}

func releaseOf(table *protocol.Table, row *protocol.Row, lease *protocol.Lease, ended bool) release {
	switch report := &lease.Report; {
	case !ended:
		return release{report.Freed(table.UID, row), report}
	case whyGone(lease) == EventLeft && report.Table == table.UID && report.Leaving && report.Held.Empty():
		// A holder that was cleared by hand leaves a report that is not the shard's last word.
		return release{row.Held(), report}
	default:
		return release{freed: row.Held()}
	}
}

// account returns Written and Accounted for the table that frees these partitions. They must be stored
// by the same write, which may grant the partitions again.
func account(table *protocol.Table, releases []release) (protocol.Written, partition.Set) {
	written, accounted := table.Written, table.Accounted
	for _, r := range releases {
		accounted = accounted.Minus(r.freed)
		if r.report != nil && !r.freed.Empty() {
			written, accounted = written.Merge(r.report.Written), accounted.Union(r.report.Accounted.Intersect(r.freed))
		}
	}
	if len(written) > protocol.MaxWritten {
		return "", partition.Set{}
	}
	return written, accounted
}
