package decide

import (
	"testing"
	"time"
)

func TestLesserShardLosesItsPartitionsAfterAGrace(t *testing.T) {
	f := newFleet(t)
	a, b := f.start("a", serves(1, "x")), f.start("b", serves(1, "x"))
	f.pass(time.Second)
	a.Report.Serves = serves(1, "x", "y")
	f.pass(2*leaseDuration - time.Second)
	f.expect("a=6 b=6", ReasonShardServesFewer, "have: b.")
	f.pass(2 * time.Second)
	f.expect("a=12", ReasonBalanced, "have: b.")

	// A new spec, which the lesser shard sees first, moves nothing.
	table := f.table
	b.Report.Serves.Generation++
	f.pass(time.Second)
	a.Report.Serves.Generation++
	if f.pass(time.Second); f.table != table {
		t.Fatal("the table was written")
	}

	b.Report.Serves = a.Report.Serves
	f.pass(time.Second)
	f.expect("a=6 b=6", ReasonBalanced, "")
}

func TestLesserNewcomerGetsNothingWhileABetterShardIsThere(t *testing.T) {
	f := newFleet(t)
	a := f.start("a", serves(1, "x", "y"))
	f.pass(time.Second)
	f.start("b", serves(1, "x"))
	f.pass(time.Second)
	f.expect("a=12", ReasonBalanced, "have: b.")
	a.Holder = ""
	f.pass(time.Second)
	f.expect("b=12", ReasonBalanced, "")
}

func TestFirstShardOfARolloutIsNotHandedTheRing(t *testing.T) {
	f := newFleet(t)
	a := f.start("a", serves(1, "x"))
	f.start("b", serves(1, "x"))
	f.start("c", serves(1, "x"))
	f.pass(time.Second)
	f.start("d", serves(1, "x", "y"))
	f.pass(5 * leaseDuration)
	f.expect("a=3 b=3 c=3 d=3", ReasonShardServesFewer, "a, b, c")
	a.Holder = ""
	f.start("e", serves(1, "x", "y"))
	f.pass(time.Second)
	f.expect("d=6 e=6", ReasonBalanced, "b, c")
}
