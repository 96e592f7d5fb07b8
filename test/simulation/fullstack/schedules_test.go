package fullstack

import (
	"context"
	"flag"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/api/v1alpha1"
)

var (
	schedules = flag.Int("schedules", 6, "number of schedules to run")
	firstSeed = flag.Uint64("seed", 1, "seed of the first schedule")
)

// recovery bounds the time from the end of the last fault to a ring at rest.
const recovery = 16 * lease

func TestMain(m *testing.M) {
	logf.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	// One of them sleeps by the difference between the real time and the virtual.
	utilruntime.ErrorHandlers = nil
	os.Exit(m.Run())
}

// inWorld plays a story, and returns when every goroutine of it has ended.
func inWorld(t *testing.T, seed uint64, story func(*world)) (w *world) {
	synctest.Test(t, func(*testing.T) {
		ctx, cancel := context.WithCancel(context.Background())
		w = newWorld(ctx, seed)
		story(w)
		w.logf("** the end")
		cancel()
		<-time.After(time.Hour)
	})
	return w
}

func (w *world) mustPass(t *testing.T) {
	t.Helper()
	if w.violation != nil {
		t.Errorf("%s\n\n%v", strings.Join(w.trace, "\n"), w.violation)
	}
}

func randomFaults(w *world) {
	last := restoreFault
	if w.looseChildren = w.rand.IntN(3) == 0; w.looseChildren {
		last = looseChildrenFault
	}
	faults := slices.Concat(moves, []fault{last}, slices.DeleteFunc(slices.Clone(mishaps), func(fault) bool { return w.rand.IntN(3) > 0 }))
	w.edit(func(spec *v1alpha1.ControllerRingSpec) {
		spec.Cache = pick(w, v1alpha1.CacheShare, v1alpha1.CacheShare, v1alpha1.CacheWhole)
	})
	w.start(1 + w.rand.IntN(3))
	w.inflict(faults)
}

func (w *world) inflict(faults []fault) {
	for range 2 + w.rand.IntN(6) {
		w.runFor(w.upTo(pick(w, lease/100, lease/5, 2*lease)))
		f, lasts := pick(w, faults...), w.upTo(pick(w, lease/5, 2*lease, 2*longestSilence, 2*longestSilence))
		w.seen[f.name]++
		w.logf("** %s, for %s", f.name, lasts)
		f.inject(w, lasts)
	}
	w.runFor(time.Until(w.faultsEnd) + tick)
	w.comeToRest()
}

// comeToRest requires a green ring in which no change waits, and whose status is then left alone.
func (w *world) comeToRest() {
	w.logf("** no more faults or changes")
	w.quiet = true
	_, writes := w.ring()
	for deadline, restingSince := time.Now().Add(recovery), time.Now(); time.Since(restingSince) < 2*lease && w.failed() == nil; {
		w.runFor(tick)
		ring, n := w.ring()
		k, _ := w.oldestChange()
		if n != writes || k != (key{}) || w.serving().Status != metav1.ConditionTrue || !meta.IsStatusConditionTrue(ring.Status.Conditions, v1alpha1.ConditionBalanced) {
			writes, restingSince = n, time.Now()
		}
		if restingSince.After(deadline) {
			w.fail("not at rest %s after the last fault: the oldest change is of %v, and the status is %+v", recovery, k, ring.Status)
		}
	}
}

func TestSchedules(t *testing.T) {
	var mu sync.Mutex
	seen := map[string]int{}
	t.Run("seed", func(t *testing.T) {
		for i := range uint64(*schedules) {
			t.Run(strconv.FormatUint(*firstSeed+i, 10), func(t *testing.T) {
				t.Parallel()
				w := inWorld(t, *firstSeed+i, randomFaults)
				w.mustPass(t)
				mu.Lock()
				defer mu.Unlock()
				for what, n := range w.seen {
					seen[what] += n
				}
			})
		}
	})
	for _, what := range slices.Sorted(maps.Keys(seen)) {
		t.Logf("%10d  %s", seen[what], what)
	}
	for _, f := range slices.Concat(moves, mishaps, []fault{restoreFault, looseChildrenFault}) {
		if *schedules >= 200 && seen[f.name] == 0 {
			t.Errorf("no schedule reached %q", f.name)
		}
	}
}

// strike impairs the first of two shards. It then gains the other's partitions, if it is to move.
func strike(how impairment, lasts time.Duration, move bool) func(*world) {
	return func(w *world) {
		w.start(2)
		w.runFor(time.Minute + tick)
		if w.shards[0].impair(how, lasts); move {
			w.shards[1].stop()
			w.shards[1] = nil
			w.edit(func(*v1alpha1.ControllerRingSpec) {})
		}
		w.runFor(lasts)
		w.comeToRest()
	}
}

func TestEachCauseIsNamed(t *testing.T) {
	for how, tt := range map[impairment]struct {
		move bool
		says string
	}{
		slowLists:     {true, `PartitionsNotOpen: .*shard-0 \(loading\)`},
		failingLists:  {true, `CacheStuck: .*shard-0 .*conversion webhook is down`},
		staleRing:     {true, `ShardOutdated: .*shard-0`},
		deniedWatches: {false, `CacheStuck: .*shard-0 .*forbidden`},
		briefWatches:  {false, `CacheStuck: .*shard-0 .*no watch that lasts`},
		hungWorkers:   {false, `WorkWaiting: .*shard-0 \(controller secret(, busy mostly in namespace [-\w]+)?\)`},
		hungHandler:   {false, `WorkWaiting: .*shard-0 \(an event handler for Secret\)`},
	} {
		t.Run(string(how), func(t *testing.T) {
			t.Parallel()
			w := inWorld(t, 1, strike(how, longestSilence+lease, tt.move))
			if w.mustPass(t); !slices.ContainsFunc(w.trace, regexp.MustCompile("Serving is False, "+tt.says).MatchString) {
				t.Errorf("%s\n\nthe ring never said %s", strings.Join(w.trace, "\n"), tt.says)
			}
		})
	}
}

// The shards restart for the other mode, also one whose cache is stuck.
func TestChangeOfModeGetsPastAStuckCache(t *testing.T) {
	for _, how := range []impairment{hungWatches, slowLists} {
		for from, to := range map[v1alpha1.Cache]v1alpha1.Cache{v1alpha1.CacheShare: v1alpha1.CacheWhole, v1alpha1.CacheWhole: v1alpha1.CacheShare} {
			t.Run(string(how)+" for "+string(to), func(t *testing.T) {
				t.Parallel()
				inWorld(t, 1, func(w *world) {
					w.edit(func(spec *v1alpha1.ControllerRingSpec) { spec.Cache = from })
					w.start(2)
					w.runFor(2 * tick)
					w.shards[0].impair(how, 2*longestSilence)
					w.lasts(2 * longestSilence)
					w.edit(func(spec *v1alpha1.ControllerRingSpec) { spec.Cache = to })
					w.runFor(2 * lease)
					w.comeToRest()
				}).mustPass(t)
			})
		}
	}
}

// Only the want of bookmarks shows it, so it takes longer than the rule of the schedules allows.
func TestSilentWatchIsNamed(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.quiet = true
		w.start(1)
		w.runFor(time.Minute + 5*tick)
		w.shards[0].impair(silentWatches, 5*time.Minute)
		if w.runFor(4 * time.Minute); !strings.Contains(w.serving().Message, "gone silent") {
			w.fail("Serving is %+v", w.serving())
		}
		w.comeToRest()
	}).mustPass(t)
}

// The watch has seen nothing since the snapshot, so only the list of the gained partitions is from the lost future.
func TestRestoreAfterAQuietMove(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.quiet = true
		w.start(2)
		w.runFor(2 * tick)
		restoreFault.inject(w, 10*tick)
		w.shards[1].stop()
		w.shards[1] = nil
		w.runFor(15 * tick)
		for i := range objects {
			w.set(secrets, i)
		}
		w.comeToRest()
	}).mustPass(t)
}

func TestRuleCatchesAShardThatHidesItsDelays(t *testing.T) {
	for field, how := range map[string]impairment{"queue": hungWorkers, "cache": deniedWatches} {
		w := inWorld(t, 1, func(w *world) {
			w.hides = func(body []byte) []byte {
				return []byte(strings.ReplaceAll(string(body), `\"`+field+`\":{`, `\"hidden\":{`))
			}
			strike(how, 2*longestSilence, false)(w)
		})
		if w.violation == nil || !strings.Contains(w.violation.Error(), waitedInSilence) {
			t.Errorf("without the report of its %s: got %v", field, w.violation)
		}
	}
}

// Every alert on a ring's partitions or on Serving needs minutes in which Serving is false.
func TestFullLoadAndRolloutStayGreen(t *testing.T) {
	t.Parallel()
	inWorld(t, 1, func(w *world) {
		w.start(3)
		w.runFor(lease)
		green := w.greenSince
		for _, p := range w.shards[:3] {
			p.impair(busyWorkers, forGood)
		}
		w.runFor(3 * maxWait)
		_, before := w.ring()
		for i, old := range w.shards[:3] {
			w.shards[i] = w.startShard(old.name + "-new")
			w.shards[i].impair(busyWorkers, forGood)
			w.runFor(2 * tick)
			old.stop()
			w.runFor(lease)
		}
		w.runFor(3 * maxWait)
		if _, after := w.ring(); w.greenSince != green || after-before > 10*3 {
			w.fail("the ring has been green for %s of %s, and its status was written %d times", time.Since(w.greenSince), time.Since(green), after-before)
		}
	}).mustPass(t)
}
