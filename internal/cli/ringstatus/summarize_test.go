package ringstatus

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/cli/terminal"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

var now = time.Unix(1e9, 0)

// healthy returns a ring of 8 partitions, all held by the shard "a".
func healthy() Reading {
	ring := &v1alpha1.ControllerRing{
		ObjectMeta: metav1.ObjectMeta{Name: "r", UID: "ring"},
		Spec:       v1alpha1.ControllerRingSpec{Cache: v1alpha1.CacheShare, Partitions: 8, PartitionBy: v1alpha1.PartitionByObject, LeaseNamespace: "ns"},
	}
	table := protocol.NewTable(ring)
	table.UID, table.Generation, table.Settling = "table", 5, false
	in := Reading{Ring: ring, Table: table, Sharder: Sharder{State: SharderUp}}
	join(&in, "a", partition.First(8))
	return in
}

func join(in *Reading, name string, granted partition.Set) {
	in.Table.Rows = append(in.Table.Rows, protocol.Row{Shard: name, LeaseUID: types.UID(name), LeaseDuration: 15 * time.Second, Granted: granted})
	in.Leases = append(in.Leases, protocol.Lease{
		UID: types.UID(name), Shard: name, Holder: name, Duration: 15 * time.Second, Renewal: now.UnixMicro(),
		Report: protocol.Report{Table: "table", Generation: 5, Held: granted, DrainSeconds: 10},
	})
}

func TestSummarize(t *testing.T) {
	revoke := func(in *Reading, since int64) {
		row := &in.Table.Rows[0]
		row.Granted, row.Releasing, row.ReleasingSince = partition.First(6), partition.Of(6, 7), since
	}
	for name, c := range map[string]struct {
		change func(*Reading)
		want   string
	}{
		"at rest":           {func(*Reading) {}, "8/0/0 Active"},
		"revocation unseen": {func(in *Reading) { revoke(in, 6) }, "6/2/0 Active RevocationSeen:6-7"},
		"an older report frees nothing": {
			func(in *Reading) { revoke(in, 6); in.Leases[0].Report.Held.Remove(7) }, "6/2/0 Active RevocationSeen:6-7"},
		"half drained": {func(in *Reading) { revoke(in, 5); in.Leases[0].Report.Held.Remove(7) }, "6/2/0 Active Drain:6 Sharder:7"},
		"a pin is no move": {func(in *Reading) {
			revoke(in, 5)
			in.Table.Rows[0].Offered, in.Leases[0].Report.Pinned = partition.Of(6, 7), partition.Of(7)
		}, "7/1/0 Active Drain:6"},
		"grant untaken": {func(in *Reading) { in.Leases[0].Report.Held.Remove(0) }, "7/1/0 Active GrantSeen:0"},
		"leaving": {
			func(in *Reading) { in.Leases[0].Report.Leaving, in.Leases[0].Report.Held = true, partition.Of(0) }, "0/8/0 Leaving Drain:0 Sharder:1-7"},
		"leaving in steps": {
			func(in *Reading) { revoke(in, 5); in.Leases[0].Report.Leaving, in.Leases[0].Report.Step = true, 2 }, "6/2/0 Leaving Drain:6-7"},
		"loading":          {func(in *Reading) { in.Leases[0].Report.Loading.Add(3) }, "7/1/0 Active Load:3"},
		"a little late":    {func(in *Reading) { in.Leases[0].Renewal -= 7e6 }, "8/0/0 Active"},
		"silent":           {func(in *Reading) { in.Leases[0].Renewal -= 8e6 }, "0/0/8 Silent LeaseExpiry:0-7"},
		"released":         {func(in *Reading) { in.Leases[0].Holder = "" }, "0/0/8 Left Sharder:0-7"},
		"expired":          {func(in *Reading) { in.Leases[0].Holder, in.Leases[0].Evicted = "", protocol.EvictionExpired }, "0/0/8 Evicted Sharder:0-7"},
		"unresponsive":     {func(in *Reading) { in.Leases[0].Holder, in.Leases[0].Evicted = "", protocol.EvictionUnresponsive }, "0/0/8 Evicted LeaseExpiry:0-7"},
		"Lease replaced":   {func(in *Reading) { in.Leases[0].UID = "new" }, "0/0/8 Missing Joining LeaseExpiry:0-7"},
		"Lease garbled":    {func(in *Reading) { in.Leases[0].Problem = "x" }, "0/0/8 Invalid LeaseExpiry:0-7 problem"},
		"nothing to do":    {func(in *Reading) { join(in, "b", partition.Set{}) }, "8/0/0 Active Standby"},
		"no table":         {func(in *Reading) { in.Table = nil }, "0/0/8 Joining problem"},
		"an earlier table": {func(in *Reading) { in.Table.RingUID = "old" }, "0/0/8 Joining problem"},
		"a garbled table":  {func(in *Reading) { in.Table.Problem = "x" }, "0/0/8 Joining problem"},
	} {
		in := healthy()
		c.change(&in)
		r := Summarize(in, now)
		words := []string{fmt.Sprintf("%d/%d/%d", r.Held.Count, r.Moving.Count, r.Unowned.Count)}
		for _, shard := range r.Shards {
			words = append(words, string(shard.State))
		}
		for _, move := range r.Moves {
			words = append(words, fmt.Sprintf("%s:%s", move.WaitingFor, move.Partitions.Ranges))
		}
		if got := strings.Join(words, " ") + strings.Repeat(" problem", len(r.Problems)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestRender(t *testing.T) {
	in := healthy()
	in.Table.Rows, in.Leases = nil, nil
	join(&in, "s-10", partition.Of(0, 1))
	join(&in, "s-9", partition.Of(2, 3, 4))
	in.Leases[1].Report.Held.Remove(4)
	in.Leases[1].Report.Version, in.Leases[1].Report.Weight = "v1.2.3", 10
	in.Leases[1].Report.Load = protocol.Load{Sample: 1, Partitions: partition.Of(2, 3)}
	in.Leases[1].Report.Load.SetBusy(&[partition.Max]float64{2: 1, 3: 0.5})
	in.Ring.Annotations = map[string]string{v1alpha1.AnnotationDrained: "s-10"}
	in.Ring.Status.Conditions = []metav1.Condition{{Type: "Ready", Status: "True"}, {Type: "Balanced", Status: "False", Reason: "Why", Message: "a\x1b[2J\nb"}}
	in.Census = &Census{Resources: []Resource{{Resource: "secrets", Labelled: 8}, {Group: "apps", Resource: "deployments", Labelled: 2, Unlabelled: 1}}}
	copy(in.Census.ByPartition[:], []int{4, 2, 1, 1, 1, 1})
	var page terminal.Page
	r := Summarize(in, now)
	r.Render(&page, now.Add(2*time.Second))
	const want = `Ring:         r (by Object, Leases in namespace ns)
Cache:        Share
Sharder:      Up
Ready:        True
Balanced:     False (Why) a\x1b[2J\nb
Partitions:   8: 4 held, 1 moving, 3 unowned
Unowned:      5-7, with 1 object
Objects:      8 secrets, 2 deployments.apps
Unlabelled:   1 deployments.apps

SHARD   STATE            RENEWED   WEIGHT   LOAD   PARTITIONS   OBJECTS   SHARE                       CACHED   VERSION
s-9     Active           2s ago    10       1.50   3            3         ██████████░░░░░░░░░░  30%   -        v1.2.3
s-10    Active,Drained   2s ago    100      -      2            6         ████████████████████  60%   -        -

MOVE     PARTITIONS   WAITS FOR
to s-9   1 (4)        s-9 to take them up
`
	if got := string(page.Bytes()); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestEveryPartitionIsAccountedForOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		in := healthy()
		join(&in, "b", partition.Set{})
		in.Table.Rows[0].Granted = partition.Set{}
		for p := range 8 {
			a, b := &in.Table.Rows[0], &in.Table.Rows[1]
			rapid.SampledFrom([]*partition.Set{&a.Granted, &a.Releasing, &b.Granted, &b.Releasing, {}}).Draw(t, "place").Add(p)
		}
		for i := range in.Leases {
			lease := &in.Leases[i]
			lease.Report.Held = partition.Of(rapid.SliceOf(rapid.IntRange(0, 7)).Draw(t, "held")...)
			lease.Report.Leaving = rapid.Bool().Draw(t, "leaving")
			lease.Renewal -= rapid.Int64Range(0, 9).Draw(t, "age") * 1e6
			in.Table.Rows[i].ReleasingSince = rapid.Int64Range(4, 6).Draw(t, "since")
		}
		in.Leases = slices.Clip(in.Leases[rapid.IntRange(0, 2).Draw(t, "missing"):])

		r := Summarize(in, now)
		if all := r.Held.Ranges.Union(r.Moving.Ranges).Union(r.Unowned.Ranges); all != partition.First(8) || r.Held.Count+r.Moving.Count+r.Unowned.Count != 8 {
			t.Fatalf("held %v, moving %v, unowned %v", r.Held.Ranges, r.Moving.Ranges, r.Unowned.Ranges)
		}
		var explained partition.Set
		for _, move := range r.Moves {
			if !explained.Intersect(move.Partitions.Ranges).Empty() {
				t.Fatalf("a partition is in two of %+v", r.Moves)
			}
			explained = explained.Union(move.Partitions.Ranges)
		}
		if want := r.Moving.Ranges.Union(r.Unowned.Ranges).Minus(in.Table.Unheld("")); explained != want {
			t.Fatalf("the moves explain %v, not %v", explained, want)
		}
		r.Render(&terminal.Page{}, now)
	})
}
