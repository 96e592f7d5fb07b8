package decide

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shardlease/liveness"
)

const leaseDuration = 10 * time.Second

// fleet is a ring of 12 partitions whose shards do at once what the table says.
type fleet struct {
	*testing.T
	*Ring
	now     time.Time
	version int
	shards  []*protocol.Lease
	shown   *Status
	// prunesPools stands for a CRD that has no such field.
	prunesPools bool
}

func newFleet(t *testing.T) *fleet {
	f := &fleet{T: t, Ring: New(&liveness.Tracker{}), now: time.Unix(1000, 0), version: 1}
	f.SeeRing(&v1alpha1.ControllerRing{
		ObjectMeta: metav1.ObjectMeta{Name: "r", UID: "r", ResourceVersion: "1"},
		Spec:       v1alpha1.ControllerRingSpec{Cache: v1alpha1.CacheShare, LeaseNamespace: "ns", Partitions: 12},
	})
	table := protocol.NewTable(f.ring)
	table.UID, table.Version, table.Settling = "t", "1", false
	f.SeeTable(f.now, table)
	return f
}

func (f *fleet) nextVersion() string {
	f.version++
	return strconv.Itoa(f.version)
}

func (f *fleet) start(name string, serves protocol.Serves) *protocol.Lease {
	lease := &protocol.Lease{
		Namespace: "ns", UID: types.UID(name), Shard: name, Holder: name, Duration: leaseDuration,
		Report: protocol.Report{Table: "t", DrainSeconds: 10, Serves: serves},
	}
	f.shards = append(f.shards, lease)
	return lease
}

func (f *fleet) setCache(cache v1alpha1.Cache) {
	ring := f.ring.DeepCopy()
	ring.Spec.Cache, ring.Generation, ring.ResourceVersion = cache, ring.Generation+1, f.nextVersion()
	f.SeeRing(ring)
}

// pass lets d go by, with a renewal by each shard every 100 ms.
func (f *fleet) pass(d time.Duration) {
	for end := f.now.Add(d); f.now.Before(end); f.now = f.now.Add(100 * time.Millisecond) {
		var leases []protocol.Lease
		for _, l := range f.shards {
			l.Version, l.Renewal, l.Report.Generation, l.Report.Held = f.nextVersion(), l.Renewal+1, f.table.Generation, partition.Set{}
			if row := f.table.Row(l.UID); row != nil {
				l.Report.Held = row.Granted
			}
			// To a shard that knows no pools, their partitions are listed twice.
			if l.Report.Table = f.table.UID; !l.Report.Pools && slices.ContainsFunc(f.table.Rows, func(row protocol.Row) bool { return inPool(row) && !row.Held().Empty() }) {
				l.Report.Table, l.Report.Held = "", partition.Set{}
			}
			leases = append(leases, *l)
			f.leases.SeeLease(f.now, new(*l))
		}
		for req, _ := f.leases.Decide(f.now); req != nil; req, _ = f.leases.Decide(f.now) {
			f.shards = slices.DeleteFunc(f.shards, func(l *protocol.Lease) bool { return l.UID == req.Lease.UID })
			f.leases.Done(f.now, protocol.OK, leases)
		}
		decision := f.Decide(f.now)
		if req := decision.Request; req == nil {
			f.shown = decision.Status
		} else {
			table := *req.Table
			table.Version, table.Generation = f.nextVersion(), table.Generation+1
			if table.Rows = slices.Clone(table.Rows); f.prunesPools {
				for i := range table.Rows {
					table.Rows[i].Pool = ""
				}
			}
			if req.Verb == Read {
				table = *f.table
			}
			f.Done(f.now, req, Result{Ring: f.ring, Table: &table})
		}
	}
}

// expect takes the shares as "a=6 b=6", the Balanced reason, and words of its message.
func (f *fleet) expect(shares, reason, says string) {
	f.Helper()
	var got []string
	for _, row := range f.table.Rows {
		if !row.Held().Empty() {
			got = append(got, fmt.Sprintf("%s=%d", row.Shard, row.Held().Len()))
		}
	}
	if strings.Join(got, " ") != shares || f.shown.Reason != reason || !strings.Contains(f.shown.Message, says) {
		f.Fatalf("got %v, %s: %s; want %s, %s with %q", got, f.shown.Reason, f.shown.Message, shares, reason, says)
	}
}
