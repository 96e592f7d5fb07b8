package decide

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

func serves(generation int64, resources ...string) protocol.Serves {
	return protocol.NewServes(generation, resources, nil)
}

func TestServing(t *testing.T) {
	both, one, lacking := serves(1, "x", "y"), serves(1, "x"), protocol.NewServes(1, []string{"x"}, []string{"y"})
	partOfGroup := one
	partOfGroup.Idle = "y"
	holder := func(name string, serves protocol.Serves, health protocol.Health) server {
		health.Measured = true
		return server{name: name, holds: true, serves: serves, health: health}
	}
	var well protocol.Health
	a, standby := holder("a", both, well), server{name: "b", serves: lacking, health: protocol.Health{Fenced: true}}
	candidate, elected := protocol.Health{Leader: protocol.Candidate}, protocol.Health{Leader: protocol.Elected}
	for name, tt := range map[string]struct {
		servers      []server
		reason, says string
	}{
		"nobody holds partitions":       {[]server{standby}, ReasonNoShards, ""},
		"all serve the same":            {[]server{a, holder("b", both, well)}, ReasonServing, ""},
		"one does not say":              {[]server{a, {name: "old", holds: true}}, ReasonPartlyMeasured, "keep up: old."},
		"a holder lacks a named one":    {[]server{a, holder("b", lacking, well)}, ReasonControllerMissing, ": b (y)."},
		"a standby has faults":          {[]server{a, standby}, ReasonServing, ""},
		"a holder serves fewer":         {[]server{{name: "a", serves: both}, holder("b", one, well)}, ReasonShardsDiffer, ": b (serves 1, and a 2)."},
		"as many, but others":           {[]server{holder("a", serves(1, "y"), well), holder("b", one, well)}, ReasonShardsDiffer, "a (serves 1, and b 1), b ("},
		"one has not seen the spec yet": {[]server{holder("a", serves(2, "x", "y"), well), holder("b", one, well)}, ReasonServing, ""},
		"fenced":                        {[]server{a, holder("b", both, protocol.Health{Fenced: true})}, ReasonShardFenced, ": b."},
		"a cache was briefly cut off":   {[]server{holder("a", both, protocol.Health{Cache: delay(14, "x")})}, ReasonServing, ""},
		"a cache is cut off":            {[]server{holder("a", both, protocol.Health{Cache: delay(15, "no right")})}, ReasonCacheStuck, ": a (no right)."},
		"a queue is long":               {[]server{holder("a", both, protocol.Health{Queue: delay(59, "x")})}, ReasonServing, ""},
		"a queue is too long":           {[]server{holder("a", both, protocol.Health{Queue: delay(60, "x")})}, ReasonWorkWaiting, "1m0s or more on these shards: a (x)."},
		"part of a group, no singleton": {[]server{holder("a", partOfGroup, well)}, ReasonServing, "whole API group: y."},
		"part of a group, no leader":    {[]server{holder("a", partOfGroup, candidate)}, ReasonNoLeader, ": a (y)."},
		"part of a group, and a leader": {[]server{holder("a", partOfGroup, candidate), holder("b", partOfGroup, elected)}, ReasonServing, ""},
		"all of a group, no leader":     {[]server{holder("a", both, candidate)}, ReasonServing, ""},
	} {
		reason, message := serving(tt.servers, protocol.Patience{Queue: time.Minute, Outage: 15 * time.Second})
		if reason != tt.reason || !strings.Contains(message, tt.says) {
			t.Errorf("%s: got %s: %s, want %s with %q", name, reason, message, tt.reason, tt.says)
		}
	}
}

func delay(seconds int32, what string) protocol.Delay {
	return protocol.Delay{Seconds: seconds, What: what}
}

func (f *fleet) startMeasured(name string) *protocol.Lease {
	lease := f.start(name, serves(f.ring.Generation, "x"))
	lease.Report.Health.Measured = true
	return lease
}

func (f *fleet) expectServing(after time.Duration, reason, says string) {
	f.Helper()
	if f.pass(after); f.shown.ServingReason != reason || !strings.Contains(f.shown.ServingMessage, says) {
		f.Fatalf("got %s: %s; want %s with %q", f.shown.ServingReason, f.shown.ServingMessage, reason, says)
	}
}

func TestServingGivesOnlyPlannedMovesAGrace(t *testing.T) {
	f := newFleet(t)
	a := f.startMeasured("a")
	a.Report.Loading = partition.First(12)
	f.expectServing(time.Second, ReasonPartitionsNotOpen, ": a (loading).")
	a.Report.Loading = partition.Set{}
	f.expectServing(time.Second, ReasonServing, "")

	b := f.startMeasured("b")
	b.Report.Loading = partition.First(12)
	f.expectServing(leaseDuration-time.Second, ReasonServing, "")
	f.expectServing(2*time.Second, ReasonPartitionsNotOpen, ": b (loading).")
	b.Report.Loading = partition.Set{}
	f.expectServing(time.Second, ReasonServing, "")

	f.shards, b.Report.Loading = f.shards[1:], f.table.Row("a").Granted
	f.expectServing(leaseDuration/2+time.Second, ReasonPartitionsUnowned, "Leases: a.")
}

func TestServingNamesAShardThatMissesAnEdit(t *testing.T) {
	f := newFleet(t)
	f.setCache(v1alpha1.CacheShare)
	a, b := f.startMeasured("a"), f.startMeasured("b")
	f.expectServing(time.Second, ReasonServing, "")
	f.setCache(v1alpha1.CacheShare)
	a.Report.Serves.Generation++
	f.expectServing(leaseDuration-time.Second, ReasonServing, "")
	f.expectServing(2*time.Second, ReasonShardOutdated, ": b.")
	b.Report.Serves.Generation++
	f.expectServing(time.Second, ReasonServing, "")
}

func TestServingChangesSeldomWhateverShardsReport(t *testing.T) {
	f, random := newFleet(t), rand.New(rand.NewPCG(1, 2))
	shards := []*protocol.Lease{f.startMeasured("a"), f.startMeasured("b"), f.startMeasured("c")}
	f.pass(time.Second)
	changesIn := func(d time.Duration, report func(*protocol.Health)) (changes int) {
		for end := f.now.Add(d); f.now.Before(end); {
			before := *f.shown
			for _, s := range shards {
				report(&s.Report.Health)
			}
			if f.pass(100 * time.Millisecond); *f.shown != before {
				changes++
			}
		}
		return changes
	}
	if n := changesIn(10*leaseDuration, func(h *protocol.Health) { h.Queue = delay(random.Int32N(60), "busy") }); n != 0 {
		t.Errorf("the status of a busy ring changed %d times", n)
	}
	if n := changesIn(10*leaseDuration, func(h *protocol.Health) {
		h.Queue, h.Cache = delay(random.Int32N(63), "busy"), delay(random.Int32N(11), fmt.Sprint("port ", random.Int()))
	}); n == 0 || n > 20 {
		t.Errorf("the status changed %d times in 10 lease durations", n)
	}
	changesIn(leaseDuration, func(h *protocol.Health) { *h = protocol.Health{Measured: true} })
	f.expectServing(time.Second, ReasonServing, "")
}
