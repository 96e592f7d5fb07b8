package ringmetrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/ringshard/ringshard/internal/sharder/decide"
)

var (
	busyWorkers     = describe("busy_workers", "Mean number of workers in a reconcile over the last few seconds, in all shards. Replays do not count.")
	allWorkers      = describe("workers", "Workers of the sharded controllers, in all shards that report their load.")
	waitingRequests = describe("waiting_requests", "Mean number of requests that waited for a worker over the last few seconds, in all shards. Replays do not count.")

	shardLoad       = describeShard("load", "The load that is balanced, in workers: busy ones, counted up to twice while requests wait.")
	shardWeight     = describeShard("weight", "The shard's weight.")
	shardPartitions = describeShard("partitions", "Partitions that the shard is granted.")
)

func describeShard(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("ringshard_ring_shard_"+name, help, []string{"ring", "shard"}, nil)
}

func describeLoads(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{busyWorkers, allWorkers, waitingRequests, shardLoad, shardWeight, shardPartitions} {
		out <- desc
	}
}

// collectLoads leaves out what no shard reports. A zero would tell an autoscaler that there is nothing to do.
func collectLoads(out chan<- prometheus.Metric, ring string, loads []decide.ShardLoad) {
	gauge := func(desc *prometheus.Desc, value float64, shard ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, append([]string{ring}, shard...)...)
	}
	var sum decide.ShardLoad
	for _, l := range loads {
		gauge(shardWeight, float64(l.Weight), l.Shard)
		gauge(shardPartitions, float64(l.Partitions), l.Shard)
		if l.Reported {
			gauge(shardLoad, l.Load, l.Shard)
			sum.Reported, sum.Busy, sum.Workers, sum.Waiting = true, sum.Busy+l.Busy, sum.Workers+l.Workers, sum.Waiting+l.Waiting
		}
	}
	if sum.Reported {
		gauge(busyWorkers, sum.Busy)
		gauge(allWorkers, sum.Workers)
		gauge(waitingRequests, sum.Waiting)
	}
}
