package balance

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/sharder/planner"
)

func (r *ring) counts() (counts []int) {
	for _, m := range r.in.Members {
		counts = append(counts, m.Row.Granted.Len())
	}
	return counts
}

func (r *ring) heat(load float64, partitions ...int) {
	for _, p := range partitions {
		r.demand[p] = load
	}
}

func TestHotPartitionsSpreadInTheFewestMoves(t *testing.T) {
	r := newRing(1, 1024, equals(3)...)
	r.workers, r.jitter = 2, 0.02
	r.heat(1, 3, 50, 77, 120, 200, 300)
	if r.pass(40); r.busiest(&r.demand) != 1 || r.moves != 4 {
		t.Errorf("the busiest shard has %.2f times the mean after %d moves; want 1 after 4", r.busiest(&r.demand), r.moves)
	}
}

func TestWaitingTellsSaturatedShardsApart(t *testing.T) {
	r := newRing(1, 64, equals(2)...)
	r.workers = 2
	r.heat(0.25, slices.Collect(partition.First(20).All())...)
	r.heat(0.25, 40, 41, 42, 43, 44, 45)
	if r.pass(60); r.moves == 0 || r.busiest(&r.demand) > 1.4 {
		t.Errorf("the busiest shard has %.2f times the mean after %d moves", r.busiest(&r.demand), r.moves)
	}
}

func TestATooHotPartitionIsNamedAndLeftAlone(t *testing.T) {
	r := newRing(1, 64, equals(4)...)
	r.heat(0.01, slices.Collect(partition.First(64).All())...)
	r.heat(3, 5)
	if r.pass(600); r.TooHot() != partition.Of(5) || r.moves != 0 {
		t.Errorf("too hot: %q, after %d moves; want 5 and none", r.TooHot(), r.moves)
	}
	r.heat(0.01, 5)
	if r.pass(60); !r.TooHot().Empty() {
		t.Errorf("still too hot: %q", r.TooHot())
	}
}

// floodedRing has a flood in partition 5, and twelve quiet namespaces spread over the ring.
func floodedRing(partitions, shards int) (r *ring, quiet partition.Set) {
	r = newRing(1, partitions, equals(shards)...)
	r.workers, r.demand[5], r.objects[5] = 2, 20, 1
	for i := range 12 {
		p := i * partitions / 12
		quiet.Add(p)
		r.demand[p], r.objects[p] = 0.001, 1
	}
	return r, quiet
}

func TestNeighboursLeaveAFlood(t *testing.T) {
	for name, c := range map[string]struct {
		partitions, shards, limit int
		whole                     bool
		left, moves               int
	}{
		"to idle shards":                 {1024, 3, 0, false, 0, 5},
		"as far as memory stays divided": {1024, 2, 0, false, 3, 3},
		"all, where memory is not":       {1024, 2, 0, true, 0, 6},
		"in return for empty partitions": {48, 3, 16, true, 0, 8},
	} {
		r, quiet := floodedRing(c.partitions, c.shards)
		r.in.Whole, r.in.MaxPerShard = c.whole, c.limit
		r.pass(40)
		left, moves := r.in.Members[0].Row.Granted.Intersect(quiet).Len(), r.moves
		if r.pass(1200); left != c.left || moves != c.moves || r.moves != moves || !r.in.Members[0].Row.Granted.Has(5) {
			t.Errorf("%s: %d are left after %d moves, and %d moves follow", name, left, moves, r.moves-moves)
		}
	}
}

func TestNeighboursStayIfTheOthersHaveABacklogToo(t *testing.T) {
	r, _ := floodedRing(1024, 2)
	r.in.Whole, r.demand[1000] = true, 1.8
	if r.pass(600); r.TooHot() != partition.Of(5) || r.moves != 0 {
		t.Errorf("too hot: %q, after %d moves; want 5 and none", r.TooHot(), r.moves)
	}
}

func TestANeighbourThatDeclinesIsSeldomAskedAgain(t *testing.T) {
	r, quiet := floodedRing(1024, 3)
	r.restless = quiet
	for range 180 {
		r.pass(20)
		r.in.Members[0].Report.Pinned = partition.Set{}
	}
	if r.offers < 2 || r.offers > 12 {
		t.Errorf("%d offers in an hour", r.offers)
	}
}

func TestALightLoadMovesNothing(t *testing.T) {
	r := newRing(1, 64, equals(2)...)
	r.heat(0.01, 1, 2, 3, 4)
	if r.pass(600); r.moves != 0 {
		t.Errorf("%d moves", r.moves)
	}
}

func TestAShardThatReportsNoLoadKeepsItsShare(t *testing.T) {
	r := newRing(1, 90, equals(3)...)
	r.silent = map[int]bool{2: true}
	before := r.in.Members[2].Row
	r.heat(0.5, 0, 1, 2, 3)
	if r.pass(60); r.in.Members[2].Row != before || !slices.Equal(r.counts(), []int{28, 32, 30}) {
		t.Errorf("the shares are %v, and that shard's row is %+v", r.counts(), r.in.Members[2].Row)
	}
}

func TestACanaryGetsItsPartOfTheLoad(t *testing.T) {
	r := newRing(1, 1024, 100, 100, 10)
	r.zipf(10_000, 0, 4)
	r.heat(1, slices.Collect(r.in.Members[2].Row.Granted.All())[:2]...)
	if r.pass(60); r.busiest(&r.demand) > tolerance || r.counts()[2] > 68 {
		t.Errorf("the busiest shard has %.2f times its part, and the shares are %v", r.busiest(&r.demand), r.counts())
	}
}

func TestLargePartitionsAreNotPiledUp(t *testing.T) {
	r := newRing(1, 40, equals(2)...)
	for p := range 20 {
		r.demand[p], r.objects[p], r.objects[20+p] = 0.1, 100, 100
	}
	for p := range 10 {
		r.objects[p] = 1000
		r.demand[p] = 0.2
	}
	r.objects[39] = 9100
	if r.pass(300); r.largest > planner.Spread || r.busiest(&r.demand) > 1.2 {
		t.Errorf("a shard had %.2f times its share of the objects, and the busiest has %.2f times the mean load", r.largest, r.busiest(&r.demand))
	}
}

// It looks like one new hot spot after another, so it is not given up on.
func TestLoadThatFollowsTheMovesIsChasedSlowly(t *testing.T) {
	r := newRing(1, 1024, equals(2)...)
	rounds := 0
	for range 1800 {
		r.demand = byPartition{}
		r.heat(1, slices.Collect(r.in.Members[0].Row.Granted.Minus(r.in.Members[1].Row.Incoming).All())[:2]...)
		before := r.moves
		if r.pass(1); r.moves > before {
			rounds++
		}
	}
	if rounds == 0 || rounds > 4+1800/(64*samplePeriod) {
		t.Errorf("%d rounds in half an hour", rounds)
	}
}

// Whichever shard has three of the five is short of workers, and so looks twice as loaded as the other.
func TestAnImbalanceThatOnlyTurnsAroundIsLeftUntilTheLoadChanges(t *testing.T) {
	r := newRing(1, 64, equals(2)...)
	r.workers = 2
	r.heat(0.7, 0, 1, 2, 40, 41)
	if r.pass(3600); r.moves == 0 || r.moves > 2 {
		t.Fatalf("%d moves in an hour", r.moves)
	}
	r.demand = byPartition{}
	r.heat(0.7, 10, 11)
	if r.pass(60); r.busiest(&r.demand) != 1 {
		t.Errorf("the busiest shard has %.2f times the mean", r.busiest(&r.demand))
	}
}

func TestEachNewHotSpotIsSpread(t *testing.T) {
	for name, c := range map[string]struct {
		shards  []int
		cooling bool
	}{
		"on the next shard":           {[]int{0, 1, 2, 0}, true},
		"on the same shard":           {[]int{0, 0, 0, 0}, true},
		"while the others remain hot": {[]int{0, 1, 2, 0}, false},
	} {
		r := newRing(1, 1024, equals(3)...)
		r.jitter = 0.05
		for spot, shard := range c.shards {
			cold := slices.DeleteFunc(slices.Collect(r.in.Members[shard].Row.Granted.All()), func(p int) bool { return r.demand[p] > 0 })
			if c.cooling {
				r.demand = byPartition{}
			}
			r.heat(0.3, cold[10*spot:][:9]...)
			for began := r.seconds; r.busiest(&r.demand) > 1.2 || r.moving; r.pass(1) {
				if r.seconds-began > 120 {
					t.Fatalf("%s: hot spot %d stays at %.2f times the mean", name, spot+1, r.busiest(&r.demand))
				}
			}
		}
	}
}

func TestLongReconcilesAreOfferedOnceAndLeftAlone(t *testing.T) {
	installs := partition.Of(3, 50, 77, 120, 200, 300, 400, 500)
	r := newRing(1, 1024, equals(2)...)
	r.heat(1, slices.Collect(installs.All())...)
	r.restless = installs
	if r.pass(600); r.moves != 0 || r.offers > 2 || r.Stuck() != installs {
		t.Fatalf("%d moves, %d offers, and [%s] stuck", r.moves, r.offers, r.Stuck())
	}
	// Now each ends after 55 s, and the next begins before an offer can come.
	for range 60 {
		r.in.Members[0].Report.Pinned = partition.Set{}
		r.pass(55)
	}
	if r.moves != 0 || r.offers > 6 {
		t.Errorf("%d moves and %d offers in an hour", r.moves, r.offers)
	}
}

func TestLoadIsBalancedAroundPins(t *testing.T) {
	r := newRing(1, 1024, equals(3)...)
	r.heat(0.5, slices.Collect(partition.First(12).All())...)
	r.restless = partition.Of(0, 2, 5, 9)
	if r.pass(300); r.busiest(&r.demand) != 1 || r.moves != 8 || !r.Stuck().Empty() {
		t.Errorf("the busiest shard has %.2f times the mean after %d moves, and [%s] are stuck", r.busiest(&r.demand), r.moves, r.Stuck())
	}
}

func TestCountUndoesIt(t *testing.T) {
	r := newRing(1, 90, equals(3)...)
	r.heat(0.5, 0, 1, 2, 3, 4, 5)
	r.pass(60)
	uneven := r.counts()
	r.in.ByLoad, r.demand = false, byPartition{}
	if r.pass(5); slices.Equal(uneven, r.counts()) || !slices.Equal(r.counts(), []int{30, 30, 30}) {
		t.Errorf("the shares went from %v to %v", uneven, r.counts())
	}
}

func TestConvergesStaysPutAndIsDeterministic(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		weights := rapid.SliceOfN(rapid.SampledFrom([]int32{0, 0, 0, 10, 50, 300}), 2, 8).Draw(t, "weights")
		partitions, seed := rapid.IntRange(1, 128).Draw(t, "partitions"), rapid.Uint64().Draw(t, "seed")
		objects, exponent := rapid.IntRange(1, 2000).Draw(t, "objects"), rapid.Float64Range(0, 2).Draw(t, "exponent")
		workers, step := float64(rapid.IntRange(0, 4).Draw(t, "workers")), rapid.Int32Range(0, 8).Draw(t, "step")
		limit := rapid.SampledFrom([]int{0, 0, partitions/len(weights) + 2}).Draw(t, "limit")
		run := func() *ring {
			r := newRing(seed, partitions, weights...)
			r.in.MaxPerShard = limit
			r.pass(3)
			r.zipf(objects, exponent, 0.7*max(workers, 1)*float64(len(weights)))
			r.workers = workers
			for i := range r.in.Members {
				r.in.Members[i].Report.Step = step
			}
			return r
		}

		r := run()
		before, objectsBefore := r.counts(), r.fullest()
		// At rest is longer without a move than a round can wait for its samples.
		for quiet := 0; quiet < 8; quiet++ {
			moves := r.moves
			if r.pass(30); r.moves > moves {
				quiet = -1
			}
			if r.seconds > 1800 {
				t.Fatalf("still moving after %d moves: %v", r.moves, r.counts())
			}
		}
		var all partition.Set
		for i, m := range r.in.Members {
			all = all.Union(m.Row.Granted)
			if n := m.Row.Granted.Len(); float64(n) > planner.Spread*float64(before[i]+1) || limit > 0 && n > limit {
				t.Fatalf("the shares went from %v to %v", before, r.counts())
			}
		}
		if all != partition.First(partitions) || objects > 1000 && r.largest > max(objectsBefore, planner.Spread+0.2) {
			t.Fatalf("partitions %s are held, and a shard had %.2f times its share of the objects", all, r.largest)
		}
		again := run()
		if again.pass(r.seconds - again.seconds); !slices.Equal(again.in.Members, r.in.Members) {
			t.Fatal("the same load gave another table")
		}
	})
}

// zipfRing has 10,000 objects on 8 shards, whose samples are noisy.
func zipfRing(seed uint64, exponent float64) *ring {
	r := newRing(seed, partition.Max, equals(8)...)
	r.zipf(10_000, exponent, 16)
	r.jitter, r.swing = 0.1, 0.02
	return r
}

// noisyRing has an even load on 8 shards.
func noisyRing(seed uint64, jitter, swing float64) *ring {
	r := newRing(seed, partition.Max, equals(8)...)
	r.zipf(10_000, 0, 16)
	r.jitter, r.swing = jitter, swing
	return r
}

func TestZipfIsEvenedOutAndThenLeftAlone(t *testing.T) {
	for seed, exponent := range []float64{0.8, 1, 1.2} {
		r := zipfRing(uint64(seed), exponent)
		r.pass(60)
		ratio, moves := r.againstBest(), r.moves
		if r.pass(600); ratio > 1.15 || r.moves > moves || r.largest > 1.5 {
			t.Errorf("exponent %v: %.2f times the best, %d later moves, %.2f times the objects", exponent, ratio, r.moves-moves, r.largest)
		}
	}
}

func TestNoiseMovesNothing(t *testing.T) {
	for seed, swing := range []float64{0, 0.2, 1} {
		r := noisyRing(uint64(seed), 1, swing)
		if r.pass(600); r.moves != 0 {
			t.Errorf("swing %v: %d moves", swing, r.moves)
		}
	}
}

// The next two report the worst of their runs, each with another seed. Their times mean nothing.

func BenchmarkZipf(b *testing.B) {
	for _, exponent := range []float64{0.8, 1, 1.2} {
		b.Run(fmt.Sprint("exponent=", exponent), func(b *testing.B) {
			var before, after, objects float64
			var moves, later int
			for seed := uint64(0); b.Loop(); seed++ {
				r := zipfRing(seed, exponent)
				before = max(before, r.againstBest())
				r.pass(60)
				first := r.moves
				after, moves = max(after, r.againstBest()), max(moves, first)
				r.pass(600)
				objects, later = max(objects, r.largest), max(later, r.moves-first)
			}
			b.ReportMetric(before, "×best-before")
			b.ReportMetric(after, "×best-at-60s")
			b.ReportMetric(float64(moves), "moves")
			b.ReportMetric(float64(later), "moves-in-10min-after")
			b.ReportMetric(objects, "×mean-objects")
		})
	}
}

func BenchmarkNoise(b *testing.B) {
	for _, swing := range []float64{0, 0.1, 0.3, 1} {
		b.Run(fmt.Sprint("swing=", swing), func(b *testing.B) {
			moves := 0
			for seed := uint64(0); b.Loop(); seed++ {
				r := noisyRing(seed, math.Ceil(swing), swing)
				r.pass(600)
				moves = max(moves, r.moves)
			}
			b.ReportMetric(float64(moves), "moves-in-10min")
		})
	}
}

// BenchmarkRound is all of a decision that begins a round, for 500 shards with mixed weights.
func BenchmarkRound(b *testing.B) {
	weights := equals(500)
	for i := range weights {
		weights[i] = int32(50 * (1 + i%3))
	}
	r := newRing(1, partition.Max, weights...)
	r.zipf(100_000, 0.7, 1000)
	var rows []protocol.Row
	for rows == nil {
		for i := range r.in.Members {
			r.report(i)
		}
		r.seconds++
		r.Observe(r.rounds.last, r.in.Members)
		if rows = r.Round(&r.in); r.seconds > 60 {
			b.Fatal("no round begins")
		}
	}
	for b.Loop() {
		planner.Next(r.in)
		r.Observe(r.rounds.last, r.in.Members)
		r.fresh = true
		r.Round(&r.in)
	}
}
