package packed

import (
	"slices"
	"sync"
	"weak"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

var (
	reads = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "ringshard_packed_reads_total",
		Help: "Reads of packed objects. A hit found the object decoded, and a miss decoded it.",
	}, []string{"kind", "result"})
	objectsDesc = prometheus.NewDesc("ringshard_packed_objects",
		"Objects in the packed cache. One that would not come back the same has the form plain.", []string{"kind", "form"}, nil)
	bytesDesc = prometheus.NewDesc("ringshard_packed_bytes", "Compressed size of the packed objects.", []string{"kind"}, nil)

	stores = &census{}
)

func init() { metrics.Registry.MustRegister(reads, stores) }

// census counts at a scrape. Nothing tells a store of its end, so it counts until it is collected.
type census struct {
	mu  sync.Mutex
	all []weak.Pointer[Store]
}

func (c *census) add(s *Store) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.all = append(slices.DeleteFunc(c.all, func(p weak.Pointer[Store]) bool { return p.Value() == nil }), weak.Make(s))
}

func (c *census) Describe(to chan<- *prometheus.Desc) { to <- objectsDesc; to <- bytesDesc }

func (c *census) Collect(to chan<- prometheus.Metric) {
	c.mu.Lock()
	all := slices.Clone(c.all)
	c.mu.Unlock()
	kinds := map[string]struct{ packed, plain, bytes float64 }{}
	for _, p := range all {
		s := p.Value()
		if s == nil {
			continue
		}
		sum := kinds[s.kind.name]
		for _, stored := range s.Indexer.List() {
			if i, ok := stored.(*item); ok {
				sum.packed++
				sum.bytes += float64(len(i.frame))
			} else {
				sum.plain++
			}
		}
		kinds[s.kind.name] = sum
	}
	for name, sum := range kinds {
		to <- prometheus.MustNewConstMetric(objectsDesc, prometheus.GaugeValue, sum.packed, name, "packed")
		to <- prometheus.MustNewConstMetric(objectsDesc, prometheus.GaugeValue, sum.plain, name, "plain")
		to <- prometheus.MustNewConstMetric(bytesDesc, prometheus.GaugeValue, sum.bytes, name)
	}
}
