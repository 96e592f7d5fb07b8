package sharder

import (
	"context"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ringshard/ringshard/internal/sharder/decide"
)

func TestGaugesEndWithTheirTerm(t *testing.T) {
	c := &collector{statuses: map[string]termStatus{}, handovers: prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: "h"}, []string{"ring"})}
	expect := func(when string, want int) {
		t.Helper()
		out := make(chan prometheus.Metric, len(gauges))
		if c.Collect(out); len(out) != want {
			t.Errorf("%s: got %d series, want %d", when, len(out), want)
		}
	}
	old, end := context.WithCancel(t.Context())
	c.set(old, "r", &decide.Status{}, nil)
	expect("in a term", len(gauges))
	end()
	expect("after it", 0)

	c.set(t.Context(), "r", &decide.Status{}, nil)
	c.set(old, "r", &decide.Status{}, nil)
	c.forget(old, "r")
	expect("in the next term, with a lingering worker", len(gauges))
}
