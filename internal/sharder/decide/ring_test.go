package decide

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shardlease/liveness"
)

// What the package decides under faults is tested in test/simulation. These are about its cost.

// atRest returns a balanced ring of 100 shards, and their Leases.
func atRest(tb testing.TB, now time.Time) (*Ring, []protocol.Lease) {
	ring := &v1alpha1.ControllerRing{
		ObjectMeta: metav1.ObjectMeta{Name: "r", UID: "r", ResourceVersion: "1"},
		Spec:       v1alpha1.ControllerRingSpec{Cache: v1alpha1.CacheShare, LeaseNamespace: "ns", Partitions: partition.Max},
	}
	table := protocol.NewTable(ring)
	table.UID, table.Version, table.Settling, table.Rows = "t", "1", false, make([]protocol.Row, 100)
	for p := range partition.Max {
		table.Rows[p%100].Granted.Add(p)
	}
	leases := make([]protocol.Lease, len(table.Rows))
	for i := range leases {
		row := &table.Rows[i]
		row.Shard, row.LeaseUID, row.LeaseDuration = fmt.Sprint("s", i), types.UID(fmt.Sprint(i)), 15*time.Second
		leases[i] = protocol.Lease{
			Namespace: "ns", UID: row.LeaseUID, Version: "1", Shard: row.Shard, Holder: "p", Duration: row.LeaseDuration,
			Report: protocol.Report{Table: "t", Held: row.Granted, DrainSeconds: 10},
		}
	}
	tracker := &liveness.Tracker{}
	r := New(tracker)
	r.SeeRing(ring)
	r.SeeTable(now, table)
	r.Done(now, r.Decide(now).Request, Result{Ring: ring, Table: table})
	tracker.Decide(now)
	tracker.Done(now, protocol.OK, leases)
	if req, _ := tracker.Decide(now); req != nil {
		tb.Fatalf("the tracker is not at rest: %+v", req)
	}
	if d := r.Decide(now); d.Request != nil || d.Status.Reason != ReasonBalanced {
		tb.Fatalf("not at rest: %+v", d)
	}
	return r, leases
}

func TestOnlyNewsNeedsADecision(t *testing.T) {
	now := time.Unix(1000, 0)
	r, leases := atRest(t, now)
	lease := leases[0]
	lease.Version, lease.Renewal, lease.Report.Generation = "2", 1, 5
	if r.leases.SeeLease(now, &lease) {
		t.Error("an ordinary renewal asks for a decision")
	}
	lease.Version, lease.Renewal, lease.Report.Leaving = "3", 2, true
	if !r.leases.SeeLease(now, &lease) {
		t.Error("a shard that leaves asks for no decision")
	}
}

func TestGoesBackWithARestoredStore(t *testing.T) {
	now := time.Unix(1000, 0)
	r, leases := atRest(t, now)
	ring, restored, lost := r.ring, r.table, *r.table
	lost.Version, lost.Generation = "9", restored.Generation+1
	r.SeeTable(now, &lost)
	released := leases[0]
	released.Version, released.Holder = "9", ""
	r.leases.SeeLease(now, &released)

	// A watch may be behind, so it proves nothing.
	r.SeeTable(now, restored)
	read := r.Decide(now).Request
	if read == nil || read.Verb != Read || r.table != &lost {
		t.Fatalf("got %+v with table %s, want a live read", read, r.table.Version)
	}
	r.Done(now, read, Result{Ring: ring, Table: restored})
	r.leases.Decide(now)
	r.leases.Done(now, protocol.OK, leases)
	r.leases.Decide(now)
	if d := r.Decide(now); r.table != restored || d.Request != nil || d.Status.Reason != ReasonBalanced {
		t.Errorf("got %+v with table %s, want the restored one at rest", d, r.table.Version)
	}
}

func BenchmarkRenewal(b *testing.B) {
	now := time.Unix(1000, 0)
	r, leases := atRest(b, now)
	for lease := leases[0]; b.Loop(); {
		lease.Renewal++
		lease.Version = strconv.FormatInt(lease.Renewal+1, 10)
		r.leases.SeeLease(now, &lease)
	}
}

func BenchmarkDecide(b *testing.B) {
	now := time.Unix(1000, 0)
	r, _ := atRest(b, now)
	for b.Loop() {
		r.leases.Decide(now)
		r.Decide(now)
	}
}
