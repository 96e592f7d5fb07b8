package simulation

import (
	"flag"
	"maps"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var (
	schedules = flag.Int("schedules", 600, "number of schedules to run")
	firstSeed = flag.Uint64("seed", 1, "seed of the first schedule")
)

// recovery bounds the time from the last fault to a balanced ring. The worst chain is a stale watch
// or a delayed request, work that hangs, an expiry and a settling table.
const recovery = 16 * lease

func newWorld(seed uint64, tracing bool) *world {
	w := &world{rand: rand.New(rand.NewPCG(seed, 0)), tracing: tracing, seen: map[string]int{}}
	w.api.w = w
	return w
}

// simulate runs one schedule. It returns how long the ring took to recover.
func simulate(seed uint64, broken sabotage, tracing bool) (*world, time.Duration) {
	w := newWorld(seed, tracing)
	w.sabotage, w.faulty = broken, true
	w.chooseFaults()
	w.api.createRing()
	for range 1 + w.rand.IntN(2) {
		w.startSharder()
	}
	if w.locked && w.chance(0.5) {
		w.startLeader()
	}
	for _, name := range shardNames[:1+w.rand.IntN(4)] {
		w.after(w.upTo(lease/5), nil, func() { w.startShard(name) })
	}
	for range 3 + w.rand.IntN(14) {
		w.runFor(w.upTo(pick(w, lease/1000, lease/10, lease/2, lease)))
		if w.violation == nil {
			pick(w, w.faults...).inject(w)
		}
	}

	w.faulty = false
	w.drain()
	w.logf("world", "** no more faults")
	calm := w.now
	// A ring can look balanced while a fault is still to take effect, so it must stay that way.
	restingSince, table := w.now, w.api.table
	for w.violation == nil {
		if w.replaceUnable(); len(w.running())+len(w.leaders) == 0 {
			w.startShard(shardNames[0])
		}
		w.runFor(lease / 2)
		if w.api.ring == nil || len(w.sharders) == 0 || len(w.running())+len(w.leaders) == 0 {
			restingSince = w.now
			continue
		}
		err := w.unbalanced()
		if err != nil || table != w.api.table {
			restingSince, table = w.now, w.api.table
		}
		// Partitions may be offered one at a time, and each that is declined takes a drain timeout.
		if restingSince-calm > recovery+time.Duration(w.pinned())*lease {
			w.fail("not at rest %s after the last fault: %v", recovery, err)
		}
		if w.now-restingSince >= lease && w.now-calm > longestSpell {
			break
		}
	}
	return w, restingSince - calm
}

func report(t *testing.T, seed uint64, w *world) {
	t.Helper()
	t.Errorf("%s\n\nseed %d: %v\nRun it again with: make simulate SEED=%[2]d SCHEDULES=1", strings.Join(w.trace, "\n"), seed, w.violation)
}

func TestSchedules(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(1000))
	var (
		next    atomic.Int64
		workers sync.WaitGroup
		mu      sync.Mutex
		seen    = map[string]int{}
		failed  []uint64
		events  int
		slowest time.Duration
	)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for i := next.Add(1); i <= int64(*schedules); i = next.Add(1) {
				seed := *firstSeed + uint64(i-1)
				w, took := simulate(seed, noSabotage, false)
				mu.Lock()
				for what, n := range w.seen {
					seen[what] += n
				}
				events, slowest = events+w.scheduled, max(slowest, took)
				if w.violation != nil {
					failed = append(failed, seed)
					t.Logf("seed %d: %v", seed, w.violation)
				}
				if len(failed) >= 10 {
					next.Store(int64(*schedules))
				}
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	if len(failed) > 0 {
		seed := slices.Min(failed)
		w, _ := simulate(seed, noSabotage, true)
		report(t, seed, w)
		return
	}

	t.Logf("%d schedules, %d events, no violation; the slowest recovery took %.1f lease durations", *schedules, events, float64(slowest)/float64(lease))
	for _, what := range slices.Sorted(maps.Keys(seen)) {
		t.Logf("%10d  %s", seen[what], what)
	}
	if *schedules < 500 {
		return
	}
	want := []string{
		"request lost", "answer lost", "request delayed", "request repeated", "fence", "resumption after a fence",
		"step of a leaver", "write in doubt", "exit with work hanging", "ShardLeft", "ShardDied", "ShardEvicted", "ShardLeaseLost",
		"mode changed", "accounted grant", "lock taken from a leader", "lock taken from the ring",
		"eviction on evidence", "late evidence", "stale evidence", "move for load",
		"pin", "pin lifted", "fence during an offer", "yield at the last moment",
	}
	for _, f := range slices.Concat(commonFaults, leaseFaults, cacheFaults, lockFaults, evidenceFaults, balanceFaults, offerFaults, []fault{tableFault, ringFault}) {
		want = append(want, f.name)
	}
	for _, what := range want {
		if seen[what] == 0 {
			t.Errorf("no schedule reached %q", what)
		}
	}
}

func TestCheckerCatchesSabotage(t *testing.T) {
	for name, tt := range map[string]struct {
		broken sabotage
		want   string
	}{
		"drain":           {brokenDrain, overlap},
		"fence":           {brokenFence, overlap},
		"write in doubt":  {brokenDoubt, overlap},
		"leader lock":     {brokenLock, besideLeader},
		"account":         {brokenAccount, staleGrant},
		"mode":            {brokenMode, mixedModes},
		"long reconcile":  {ignoredReconcile, cancelled},
		"retry":           {ignoredRetry, dropped},
		"background work": {ignoredLoop, doubled},
		"deleted pod":     {trustedDeletion, overlap},
		"stale status":    {trustedStatus, overlap},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(3000) {
				if w, _ := simulate(seed, tt.broken, false); w.violation != nil && strings.Contains(w.violation.Error(), tt.want) {
					t.Logf("seed %d: %v", seed, w.violation)
					return
				}
			}
			t.Errorf("the checker never said %q", tt.want)
		})
	}
}

func TestSeedDecidesEverything(t *testing.T) {
	for seed := range uint64(10) {
		first, _ := simulate(seed, noSabotage, true)
		again, _ := simulate(seed, noSabotage, true)
		untraced, _ := simulate(seed, noSabotage, false)
		if !slices.Equal(first.trace, again.trace) || untraced.scheduled != first.scheduled {
			t.Errorf("seed %d gave different schedules", seed)
		}
	}
}
