package gate

import (
	"slices"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/ringshard/ringshard/internal/ring/partition"
)

func at(seconds int64) time.Time { return time.Unix(seconds, 0) }

func TestEachSampleHasItsPartOfTheWork(t *testing.T) {
	m := meter[string]{since: at(0), running: map[string]run{}}
	m.begin(at(1), "short", 0, false)
	m.begin(at(2), "long", 1, false)
	m.begin(at(2), "replay", 2, true)
	m.end(at(4), "short")
	m.waited(at(7), at(9))
	m.waited(at(60), at(10))
	first := m.take(at(10))
	m.end(at(13), "long")
	m.end(at(13), "replay")
	m.waited(at(5), at(11))
	second := m.take(at(20))

	const s = time.Second
	if want := (Load{Busy: [partition.Max]time.Duration{3 * s, 8 * s}, Waiting: 2 * s, Peak: 3}); first != want {
		t.Errorf("first: got %v busy, %s waiting, %d at once", first.Busy[:3], first.Waiting, first.Peak)
	}
	if want := (Load{Busy: [partition.Max]time.Duration{0, 3 * s}, Waiting: s, Peak: 3}); second != want {
		t.Errorf("second: got %v busy, %s waiting, %d at once", second.Busy[:3], second.Waiting, second.Peak)
	}
}

func TestOnlyReplaysAreNoLoad(t *testing.T) {
	low := new(handler.LowPriority)
	change, replay, requeue := priorityqueue.AddOpts{}, priorityqueue.AddOpts{Priority: low}, priorityqueue.AddOpts{Priority: low, After: time.Second}
	for name, tt := range map[string]struct {
		adds   []priorityqueue.AddOpts
		replay bool
	}{
		"a change":                        {[]priorityqueue.AddOpts{change}, false},
		"a replay":                        {[]priorityqueue.AddOpts{replay, replay}, true},
		"a requeue that follows a replay": {[]priorityqueue.AddOpts{requeue}, false},
		"a retry":                         {[]priorityqueue.AddOpts{{Priority: low, RateLimited: true}}, false},
		"a change during a replay":        {[]priorityqueue.AddOpts{replay, change}, false},
		"a resync after a change":         {[]priorityqueue.AddOpts{change, replay}, false},
		"a resync long before a timer":    {[]priorityqueue.AddOpts{{Priority: low, After: time.Hour}, replay}, true},
	} {
		var w waits[string]
		for _, opts := range tt.adds {
			w.begin(at(10), "a", 0, opts)
		}
		if counted := slices.Collect(w.forWorkers(partition.Of(0))); tt.replay && len(counted) > 0 {
			t.Errorf("%s: it counts as waiting", name)
		}
		if _, got := w.end(at(20), "a"); got != tt.replay {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
