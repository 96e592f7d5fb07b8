package supervisor

import (
	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

// The reasons for a kill.
const (
	reasonFenced       = "fenced"
	reasonDrainTimeout = "drain_timeout"
)

var (
	childPartitions = prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "ringshard_run_child_partitions",
		Help: "Partitions in the selector of the running child. It is 0 while no child runs.",
	}, []string{"ring"})
	childStarts = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "ringshard_run_child_starts_total",
		Help: "Times that the child was started.",
	}, []string{"ring"})
	childKills = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "ringshard_run_child_kills_total",
		Help: "Times that the child was sent SIGKILL, by reason: fenced or drain_timeout.",
	}, []string{"ring", "reason"})
)

func init() { metrics.Registry.MustRegister(childPartitions, childStarts, childKills) }

// exportMetrics makes each series exist from the start, so that its first increase shows in a rate.
func exportMetrics(ring string) {
	childPartitions.WithLabelValues(ring)
	childStarts.WithLabelValues(ring)
	childKills.WithLabelValues(ring, reasonFenced)
	childKills.WithLabelValues(ring, reasonDrainTimeout)
}
