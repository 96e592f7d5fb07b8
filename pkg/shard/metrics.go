package shard

import (
	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

var (
	openPartitions = prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "ringshard_shard_partitions_open",
		Help: "Partitions that this shard has loaded and is reconciling.",
	}, []string{"ring"})

	droppedRequests = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "ringshard_shard_dropped_requests_total",
		Help: "Reconcile requests that were dropped because the object is not this shard's.",
	}, []string{"ring", "controller"})

	waitingRequests = prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "ringshard_shard_waiting_requests",
		Help: "Reconcile requests that are not in the work queue yet: their partition is not open, or they wait their turn after a gain.",
	}, []string{"ring", "controller"})
)

func init() { metrics.Registry.MustRegister(openPartitions, droppedRequests, waitingRequests) }
