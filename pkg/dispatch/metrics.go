package dispatch

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Values of the label "operation".
const (
	opReconcile = "reconcile"
	opDelete    = "delete"
	opFinalize  = "finalize"
)

var (
	handlerLabels = []string{"kind", "handler", "operation"}

	calls = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "ringshard_dispatch_calls_total",
		Help: "Calls of a handler or finalizer.",
	}, handlerLabels)
	failures = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "ringshard_dispatch_errors_total",
		Help: "Calls of a handler or finalizer that returned an error or panicked.",
	}, handlerLabels)
	durations = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "ringshard_dispatch_duration_seconds",
		Help:    "Duration of the calls of a handler or finalizer.",
		Buckets: prometheus.ExponentialBuckets(0.001, 4, 9),
	}, handlerLabels)
	unmatched = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "ringshard_dispatch_unmatched_total",
		Help: "Times that no handler matched an object.",
	}, []string{"kind", "operation"})
)

func init() {
	metrics.Registry.MustRegister(calls, failures, durations, unmatched)
}

// initMetrics exports the counters at zero, so that rate() sees their first increase.
func (d *Dispatcher[T]) initMetrics() {
	export := func(name, operation string) {
		calls.WithLabelValues(d.kind, name, operation)
		failures.WithLabelValues(d.kind, name, operation)
	}
	for _, h := range d.handlers {
		if h.spec.Reconcile != nil {
			export(h.spec.Name, opReconcile)
		}
		if h.spec.Delete != nil {
			export(h.spec.Name, opDelete)
		}
	}
	for _, f := range d.finalizers {
		export(f.spec.Name, opFinalize)
	}
	unmatched.WithLabelValues(d.kind, opReconcile)
}

// call runs and measures one of the user's functions, with its name in the context's logger.
func (d *Dispatcher[T]) call(ctx context.Context, name, operation string, obj T,
	f func(context.Context, T) (reconcile.Result, error),
) (reconcile.Result, error) {
	calls.WithLabelValues(d.kind, name, operation).Inc()
	start, failed := time.Now(), true
	defer func() {
		durations.WithLabelValues(d.kind, name, operation).Observe(time.Since(start).Seconds())
		if failed {
			failures.WithLabelValues(d.kind, name, operation).Inc()
		}
	}()
	result, err := f(log.IntoContext(ctx, log.FromContext(ctx, "handler", name)), obj)
	failed = err != nil
	return result, err
}
