package liveness

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// test/simulation has the tracker under faults. These pin what the sharder controller relies on while
// each has a request of its own under way.

// releasing returns a tracker whose one shard has had partition 0 revoked at 0 s, and that shard's Lease.
func releasing() (*Tracker, protocol.Lease) {
	ring := &v1alpha1.ControllerRing{
		ObjectMeta: metav1.ObjectMeta{Name: "r", UID: "r"},
		Spec:       v1alpha1.ControllerRingSpec{Cache: v1alpha1.CacheShare, LeaseNamespace: "ns", Partitions: 1},
	}
	table := protocol.NewTable(ring)
	table.UID, table.Settling = "t", false
	table.Rows = []protocol.Row{{Shard: "s", LeaseUID: "l", LeaseDuration: duration, Releasing: partition.Of(0), ReleasingSince: 2}}
	lease := *version(1, 0)
	lease.Namespace, lease.UID = "ns", "l"
	lease.Report = protocol.Report{Table: "t", Generation: 1, Held: partition.Of(0), DrainSeconds: 1}

	tracker := &Tracker{}
	tracker.FollowRing(ring)
	tracker.FollowTable(at(0), table)
	tracker.Decide(at(0))
	tracker.Done(at(0), protocol.OK, []protocol.Lease{lease})
	tracker.Decide(at(0))
	return tracker, lease
}

func TestAReadUnderWayDoesNotServeALaterRelist(t *testing.T) {
	tracker, lease := releasing()
	tracker.Relist()
	tracker.Decide(at(1))
	tracker.Relist()
	for _, want := range []bool{false, true} {
		tracker.Done(at(1), protocol.OK, []protocol.Lease{lease})
		if tracker.Decide(at(1)); tracker.Listed() != want || tracker.Checking() == want {
			t.Fatalf("Listed is %t and Checking %t; want Listed to be %t", tracker.Listed(), tracker.Checking(), want)
		}
	}
}

func TestAReportCountsBeforeTheTableFollowsIt(t *testing.T) {
	for _, reported := range []bool{false, true} {
		tracker, lease := releasing()
		lease.Version, lease.Renewal = "2", 1
		if reported {
			lease.Report.Generation, lease.Report.Held = 2, partition.Set{}
		}
		tracker.SeeLease(at(11), &lease)
		req, _ := tracker.Decide(at(12))
		if evicts := req != nil && req.Lease.Evicted == protocol.EvictionUnresponsive; evicts == reported {
			t.Errorf("with reported = %t, the request is %+v", reported, req)
		}
	}
}
