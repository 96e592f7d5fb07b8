// Package ringmetrics exports the state of the rings that this process plans.
package ringmetrics

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/ringshard/ringshard/internal/sharder/decide"
)

// gauges are read from a ring's latest status at each scrape.
var gauges = []struct {
	desc  *prometheus.Desc
	value func(*decide.Status) float64
}{
	{describe("shards", "Memberships that the sharder knows of, alive or not."),
		func(s *decide.Status) float64 { return float64(s.Shards) }},
	{describe("available_shards", "Shards that are alive and can be given partitions."),
		func(s *decide.Status) float64 { return float64(s.AvailableShards) }},
	{describe("partitions_held", "Partitions that a live shard has been granted and has reported loaded."),
		func(s *decide.Status) float64 { return float64(s.Held) }},
	{describe("partitions_moving", "Partitions that are being released, or are granted and not yet reported loaded."),
		func(s *decide.Status) float64 { return float64(s.Moving) }},
	{describe("partitions_unowned", "Partitions that have no shard, or one that has gone silent."),
		func(s *decide.Status) float64 { return float64(s.Unowned) }},
	{describe("partitions_pinned", "Held partitions that their shards have declined to give up, because they are not quiet."),
		func(s *decide.Status) float64 { return float64(s.Pinned) }},
	{describe("ready", "1 if the Ready condition is true for the ring's present spec."),
		func(s *decide.Status) float64 { return oneIf(s.Ready) }},
	{describe("serving", "1 if the Serving condition is true: every partition is served by a shard that keeps up."),
		func(s *decide.Status) float64 { return oneIf(s.Serving()) }},
	{describe("oldest_handover_seconds", "Age of the oldest hand-over in progress, or 0."),
		func(s *decide.Status) float64 {
			if s.MovingSince.IsZero() {
				return 0
			}
			return time.Since(s.MovingSince).Seconds()
		}},
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func describe(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("ringshard_ring_"+name, help, []string{"ring"}, nil)
}

// Rings is registered with controller-runtime's metrics.
var Rings = &Collector{
	statuses: map[string]*decide.Status{},
	loads:    map[string][]decide.ShardLoad{},
	handovers: prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "ringshard_ring_handover_duration_seconds",
		Help:    "Time from the revocation or grant of a group of partitions until their new shards have reported them loaded.",
		Buckets: []float64{.01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 20, 40},
	}, []string{"ring"}),
}

func init() { metrics.Registry.MustRegister(Rings, Rings.handovers) }

// Collector has the latest decision about each ring.
type Collector struct {
	handovers *prometheus.HistogramVec

	mu       sync.Mutex
	statuses map[string]*decide.Status
	loads    map[string][]decide.ShardLoad
}

// Set takes a decision that has a Status.
func (c *Collector) Set(ring string, d *decide.Decision) {
	c.mu.Lock()
	defer c.mu.Unlock()
	histogram := c.handovers.WithLabelValues(ring)
	for _, took := range d.Handovers {
		histogram.Observe(took.Seconds())
	}
	c.statuses[ring], c.loads[ring] = d.Status, d.Loads
}

// Forget ends the ring's series.
func (c *Collector) Forget(ring string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.handovers.DeleteLabelValues(ring)
	delete(c.statuses, ring)
	delete(c.loads, ring)
}

// Describe implements prometheus.Collector.
func (c *Collector) Describe(out chan<- *prometheus.Desc) {
	for _, g := range gauges {
		out <- g.desc
	}
	describeLoads(out)
}

// Collect implements prometheus.Collector.
func (c *Collector) Collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for ring, status := range c.statuses {
		for _, g := range gauges {
			out <- prometheus.MustNewConstMetric(g.desc, prometheus.GaugeValue, g.value(status), ring)
		}
		collectLoads(out, ring, c.loads[ring])
	}
}
