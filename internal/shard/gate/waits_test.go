package gate

import (
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/ringshard/ringshard/internal/ring/partition"
)

func TestLongestWait(t *testing.T) {
	type step func(*waits[string])
	add := func(when int64, req string, opts priorityqueue.AddOpts) step {
		return func(w *waits[string]) { w.begin(at(when), req, int(req[0]-'a'), opts) }
	}
	start := func(when int64, req string) step { return func(w *waits[string]) { w.end(at(when), req) } }
	change, replay := priorityqueue.AddOpts{}, priorityqueue.AddOpts{Priority: new(handler.LowPriority)}
	for name, tt := range map[string]struct {
		steps []step
		want  time.Duration // At 100.
	}{
		"nothing waits":                 {nil, 0},
		"the first of two changes":      {[]step{add(10, "a", change), add(50, "a", change), add(20, "b", change)}, 90},
		"others pass it by":             {[]step{add(10, "a", change), add(20, "b", change), start(99, "b")}, 90},
		"a change during its reconcile": {[]step{add(10, "a", change), start(20, "a"), add(30, "a", change)}, 70},
		"a timer that is not due":       {[]step{add(10, "a", priorityqueue.AddOpts{After: time.Hour})}, 0},
		"a timer that is due":           {[]step{add(10, "a", priorityqueue.AddOpts{After: time.Minute})}, 30},
		"a back-off":                    {[]step{add(10, "a", priorityqueue.AddOpts{RateLimited: true})}, 0},
		"a replay that moves on":        {[]step{add(10, "a", replay), add(10, "b", replay), start(98, "b")}, 2},
		"a replay that starves":         {[]step{add(10, "a", replay), add(20, "b", change), start(98, "b")}, 90},
		"a change during a replay":      {[]step{add(10, "a", replay), add(10, "b", replay), add(60, "a", change), start(98, "b")}, 40},
		"a resync after a change":       {[]step{add(10, "a", change), add(20, "a", replay), add(20, "b", replay), start(98, "b")}, 90},
		"a partition that is not open":  {[]step{add(10, "c", change)}, 0},
		"a partition that has left":     {[]step{add(10, "a", change), func(w *waits[string]) { w.leave(func(_ string, p int) bool { return p == 0 }) }}, 0},
	} {
		var w waits[string]
		for _, do := range tt.steps {
			do(&w)
		}
		if got := w.longest(at(100), partition.Of(0, 1)); got != tt.want*time.Second {
			t.Errorf("%s: got %s, want %ds", name, got, tt.want)
		}
	}
}
