package webhook

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

const (
	resultPatched   = "patched"
	resultUnchanged = "unchanged"
	resultError     = "error"
)

var (
	requests = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "ringshard_webhook_requests_total",
		Help: "Admission requests by result: patched, unchanged or error. All are allowed.",
	}, []string{"ring", "result"})
	copiesHeld = promauto.With(metrics.Registry).NewCounter(prometheus.CounterOpts{
		Name: "ringshard_webhook_label_copies_total",
		Help: "Writes that would have changed a partition label in a pod template or a selector, and were kept from it.",
	})
	duration = promauto.With(metrics.Registry).NewHistogram(prometheus.HistogramOpts{
		Name:    "ringshard_webhook_duration_seconds",
		Help:    "Time in the webhook's handler.",
		Buckets: []float64{.0001, .00025, .0005, .001, .0025, .01, .05, .25, 1, 2.5},
	})
)

// forgetRing drops the metric series of a ring that is gone.
func forgetRing(ring string) {
	requests.DeletePartialMatch(prometheus.Labels{"ring": ring})
}
