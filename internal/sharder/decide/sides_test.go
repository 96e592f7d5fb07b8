package decide

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// pooledFleet is a Whole ring with one ordinary shard.
func pooledFleet(t *testing.T) (_ *fleet, ordinary *protocol.Lease) {
	f := newFleet(t)
	f.setCache(v1alpha1.CacheWhole)
	ordinary = f.join("a", "")
	f.pass(time.Second)
	return f, ordinary
}

func (f *fleet) join(name, pool string, matches ...string) *protocol.Lease {
	lease := f.start(name, protocol.Serves{})
	lease.Report.Whole, lease.Report.Pools, lease.Report.Pool = true, true, protocol.Pool{Selector: pool, Matches: protocol.NamesOf(matches...)}
	return lease
}

func (f *fleet) expectSide(namespace, pool string, releasing bool) {
	f.Helper()
	if got := f.table.Sides.Of(namespace); got.Pool != pool || got.ReleasingSince > 0 != releasing {
		f.Fatalf("%s: got %+v, want pool %q and releasing %t", namespace, got, pool, releasing)
	}
}

func TestNamespaceMovesOnceEveryShardHasLetGo(t *testing.T) {
	f, a := pooledFleet(t)
	a.Report.Namespaces.Held = "x"
	f.join("b", "")
	f.join("p", "env", "x", "y")
	f.pass(2 * time.Second)
	f.expectSide("x", "", true)
	f.expectSide("y", "env", false)
	f.expect("a=6 b=6 p=12", ReasonNamespacesMoving, "changing pools: x.")

	a.Report.Namespaces = protocol.Namespaces{Held: "x", Pinned: "x", Pins: "a loop"}
	f.pass(time.Minute)
	f.expectSide("x", "", false)
	f.expect("a=6 b=6 p=12", ReasonPinned, "x (on a, by a loop)")

	a.Report.Namespaces = protocol.Namespaces{}
	f.pass(time.Second)
	f.expectSide("x", "env", false)
	f.expect("a=6 b=6 p=12", ReasonBalanced, "")
}

func TestShardThatKnowsNoPoolsNeverWorksBesideOne(t *testing.T) {
	f, _ := pooledFleet(t)
	f.join("p", "env", "x")
	f.pass(time.Second)
	old := f.join("old", "")
	old.Report.Pools = false
	f.pass(2 * time.Second)
	f.expectSide("x", "", false)
	f.expect("a=6 old=6", ReasonPoolProblem, "are in the ring: old.")

	old.Holder = ""
	f.pass(2 * time.Second)
	f.expectSide("x", "env", false)
}

func TestDrainedShardKeepsThePartitionsOfANamespaceThatItPins(t *testing.T) {
	f, _ := pooledFleet(t)
	p := f.join("p", "env", "x")
	f.pass(time.Second)
	p.Report.Namespaces = protocol.Namespaces{Held: "x", Pinned: "x"}
	f.ring.Annotations = map[string]string{v1alpha1.AnnotationDrained: "p"}
	f.pass(time.Second)
	f.expect("a=12 p=12", ReasonPinned, "x (on p")
	p.Report.Namespaces = protocol.Namespaces{}
	f.pass(time.Second)
	f.expect("a=12", ReasonBalanced, "")
}

// An ordinary shard that began work in the namespace might pin it.
func TestPoolThatStartsWithTheRingGetsItsNamespacesFirst(t *testing.T) {
	f := newFleet(t)
	f.setCache(v1alpha1.CacheWhole)
	f.ring.Spec.RebalanceDelay = &metav1.Duration{Duration: 5 * time.Second}
	f.join("a", "").Report.Offers = true
	f.pass(time.Second)
	f.join("p", "env", "x")
	for f.table.Unheld("").Len() > 0 {
		f.pass(100 * time.Millisecond)
	}
	f.expectSide("x", "", true)
}

func TestPoolsHaveALimit(t *testing.T) {
	f, _ := pooledFleet(t)
	var many []string
	for i := range protocol.MaxPooled {
		many = append(many, fmt.Sprintf("%063d", i))
	}
	f.join("p", "env", "z")
	f.pass(time.Second)
	f.join("q", "many", many...).Report.Pool.More = 5
	f.pass(time.Second)
	f.expectSide("z", "env", false)
	f.expect("a=12 p=12 q=12", ReasonPoolProblem, "select 1006 namespaces, and can have 1000")
	stored := protocol.ParseTable(f.table.Object())
	if len(stored.Sides.Named) != protocol.MaxPooled || !maps.Equal(stored.Sides.Named, f.table.Sides.Named) || stored.Problem != "" {
		t.Errorf("stored %d namespaces, with the problem %q", len(stored.Sides.Named), stored.Problem)
	}
}

func TestPoolGetsNothingUnderAnOlderCRD(t *testing.T) {
	f, _ := pooledFleet(t)
	f.prunesPools = true
	f.join("p", "env", "x")
	f.pass(time.Second)
	f.expect("a=12", ReasonPoolProblem, "Apply the new CRDs")
	f.prunesPools = false
	f.pass(prunedRetry + time.Second)
	f.expectSide("x", "env", false)
}

func TestOlderSharderTakesAPoolsShardForUnable(t *testing.T) {
	text := protocol.Report{DrainSeconds: 1, Whole: true, Pool: protocol.Pool{Selector: "env"}}.String()
	if report, err := protocol.ParseReport(text); strings.Contains(text, "whole") || !report.Whole || err != nil {
		t.Errorf("%s is read as %+v, %v", text, report, err)
	}
}
