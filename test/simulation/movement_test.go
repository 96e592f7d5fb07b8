package simulation

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// These stories pin how much moves and how soon. In virtual time, that does not depend on the machine.
func TestMovement(t *testing.T) {
	for name, story := range map[string]func(w *world){
		"a graceful stop is made good in tens of milliseconds": func(w *world) {
			w.shards[0].stop()
			w.runFor(50 * time.Millisecond)
			w.expectRest(20)
		},
		"a crash is made good within a second of the lease duration": func(w *world) {
			w.shards[0].exit()
			w.runFor(lease + time.Second)
			w.expectRest(20)
		},
		"even if a successor stood by and then crashed too": func(w *world) {
			w.shards[0].exit()
			successor := w.startShard(shardNames[0])
			w.runFor(2 * time.Second)
			successor.exit()
			w.runFor(lease - time.Second)
			w.expectRest(20)
		},
		"a successor takes its share back after the delay": func(w *world) {
			w.shards[0].exit()
			w.startShard(shardNames[0])
			w.runFor(lease + 8*time.Second)
			w.expectRest(40)
		},
		"a newcomer takes its share right after the delay": func(w *world) {
			w.startShard("new")
			w.runFor(6 * time.Second)
			w.expectRest(15)
		},
		"a rolling update moves each partition once": func(w *world) {
			for _, old := range w.running() {
				w.startShard("new-" + old.opts.Name)
				w.runFor(2 * time.Second)
				old.stop()
			}
			w.runFor(lease)
			w.expectRest(60)
		},
		"a newcomer takes one step at a time": func(w *world) {
			w.askForSteps()
			w.startShard("new")
			w.expectSteps(6*time.Second + 4*loadTime)
			w.expectRest(15)
		},
		"leavers go one step at a time, even if none waits for another": func(w *world) {
			w.askForSteps()
			for _, old := range w.running() {
				w.startShard("new-" + old.opts.Name)
				w.expectSteps(time.Second)
				old.stop()
			}
			w.expectSteps(12 * loadTime)
			w.expectRest(60)
		},
		"a newcomer's delay begins anew when a leaver has gone": func(w *world) {
			w.askForSteps()
			w.shards[0].stepSize = 1
			w.startShard("new-1")
			w.runFor(time.Second)
			w.shards[0].stop()
			w.startShard("new-2")
			w.runFor(6 * time.Second)
			if status := w.sharders[0].status; status.Reason != protocol.ReasonShardStopping {
				w.fail("the status is %+v", status)
			}
			w.runFor(5 * time.Second)
			if w.seen[gain] != 20 {
				w.fail("%d partitions have moved, and the leaver had 20", w.seen[gain])
			}
			w.runFor(4 * time.Second)
			w.expectRest(30)
		},
		"a successor takes its share back from a leaver that would go in steps": func(w *world) {
			w.askForSteps()
			old := w.shards[0]
			w.startShard(old.opts.Name)
			w.runFor(time.Second + w.upTo(lease))
			old.stop()
			w.runFor(lease)
			w.expectRest(40)
		},
		"a newcomer that cannot load does not stop the steps": func(w *world) {
			w.askForSteps()
			stuck := w.startShard("new")
			stuck.stepSize, stuck.loading = 0, partition.First(60)
			w.runFor(16*time.Second + loadTime)
			if status := w.sharders[0].status; status.Moving != 15 {
				w.fail("the status is %+v", status)
			}
		},
		"an outage moves nothing": func(w *world) {
			away := w.upTo(4 * lease)
			w.downUntil = w.now + away
			w.runFor(away + lease)
			w.expectRest(0)
		},
		"a table that the sharder's watch never showed is made again": func(w *world) {
			w.api.setTable(nil)
			w.sharders[0].tableWatch.interrupt(3 * lease)
			w.runFor(2 * lease)
			w.api.setTable(nil)
			w.runFor(2 * lease)
			w.expectRest(120)
		},
		"a replica that crashes within the delay moves nothing": func(w *world) {
			crashLoop(w, 4*time.Second)
			w.expectRest(0)
		},
		"one that crashes later moves its share there and back each time": func(w *world) {
			crashLoop(w, 25*time.Second)
			w.expectRest(4 * 2 * 15)
		},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(20) {
				w := restingRing(seed, false)
				if story(w); w.violation != nil {
					w = restingRing(seed, true)
					story(w)
					t.Fatalf("%s\n\nseed %d: %v", strings.Join(w.trace, "\n"), seed, w.violation)
				}
			}
		})
	}
}

func emptyRing(seed uint64, tracing bool) *world {
	w := newWorld(seed, tracing)
	w.api.setRing(&v1alpha1.ControllerRing{
		ObjectMeta: metav1.ObjectMeta{Name: ringName, UID: "R"},
		Spec:       v1alpha1.ControllerRingSpec{Cache: v1alpha1.CacheShare, LeaseNamespace: namespace, Partitions: 60, RebalanceDelay: &metav1.Duration{Duration: 5 * time.Second}},
	})
	w.startSharder()
	return w
}

// restingRing returns three shards that have long had 20 partitions each. For odd seeds they could decline a move,
// which must cost no time.
func restingRing(seed uint64, tracing bool) *world {
	w := emptyRing(seed, tracing)
	w.offers = float64(seed % 2)
	for _, name := range shardNames[:3] {
		w.startShard(name)
	}
	w.runFor(5*lease + w.upTo(lease))
	w.seen[gain] = 0
	return w
}

const stepSize = 5

func (w *world) askForSteps() {
	w.stepSizes = []int{stepSize}
	for _, s := range w.shards {
		s.stepSize = stepSize
	}
	w.runFor(lease)
}

// expectSteps lets time pass, and fails if more than one step is ever closed.
func (w *world) expectSteps(d time.Duration) {
	for end := w.now + d; w.now < end && w.violation == nil; w.runFor(time.Millisecond) {
		closed := partition.First(60)
		for _, s := range w.shards {
			closed = closed.Minus(s.open().Minus(s.loading))
		}
		if closed.Len() > stepSize {
			w.fail("partitions [%s] are closed at once", closed)
		}
	}
}

func crashLoop(w *world, life time.Duration) {
	for range 4 {
		s := w.startShard("looper")
		w.runFor(life)
		s.exit()
		w.runFor(w.upTo(2 * lease))
	}
	w.runFor(2 * lease)
}

func (w *world) expectRest(moves int) {
	if err := w.unbalanced(); err != nil || w.seen[gain] != moves {
		w.fail("%d partitions have moved, want %d; unbalanced: %v", w.seen[gain], moves, err)
	}
}
