package membership

import (
	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

var (
	partitionsHeld = prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "ringshard_shard_partitions_held",
		Help: "Partitions that this shard holds, including those that are loading or draining.",
	}, []string{"ring"})
	ringMissing = prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "ringshard_shard_ring_missing",
		Help: "1 while this shard sees no ControllerRing of its name, and so reconciles nothing.",
	}, []string{"ring"})
	fencesTotal = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "ringshard_shard_fences_total",
		Help: "Times that this shard stopped all work because its Lease was lost or not renewed in time.",
	}, []string{"ring"})
)

func init() { metrics.Registry.MustRegister(partitionsHeld, ringMissing, fencesTotal) }
