package sharded

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

var cachedObjects = prometheus.NewGaugeVec(prometheus.GaugeOpts{
	Name: "ringshard_shard_cached_objects",
	Help: "Objects of the ring's resources in this shard's cache.",
}, []string{"ring", "kind"})

func init() { metrics.Registry.MustRegister(cachedObjects) }

// measure keeps what goes out with the Lease's renewals up to date, until ctx ends.
func (s *Shard) measure(ctx context.Context) {
	ticks := time.Tick(protocol.RenewAfter(s.identity.LeaseDuration))
	var sizes map[schema.GroupKind]int
	// Several shards of one ring can share a process, and so a gauge.
	count := func(sign float64) (objects int64) {
		for kind, size := range sizes {
			cachedObjects.WithLabelValues(s.identity.Ring, kind.String()).Add(sign * float64(size))
			objects += int64(size)
		}
		return objects
	}
	defer count(-1)
	for began, wasOpen := time.Now(), (partition.Set{}); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		now, open := time.Now(), s.holdings.State().Open
		health, load := s.sample(now.Sub(began), open.Intersect(wasOpen))
		load.Sample = now.UnixMilli()
		began, wasOpen = now, open
		counted := s.informers.Sizes(s.inRing)
		count(-1)
		sizes = counted
		cached := protocol.Cached{Objects: count(1)}
		if s.share != nil {
			cached.Whole = s.share.Widened()
		}
		s.mu.Lock()
		s.health, s.load, s.cached = health, load, cached
		s.mu.Unlock()
	}
}

func (s *Shard) sample(period time.Duration, open partition.Set) (health protocol.Health, load protocol.Load) {
	health.Cache, health.Outcomes = s.informers.Behind(s.inRing), s.outcomes()
	var busy [partition.Max]float64
	for _, c := range s.gated() {
		for _, w := range c.views {
			health.Queue = health.Queue.OrLonger(protocol.NewDelay(w.waited(s.informers.Latest(w.kind())), "an event handler for "+w.kind().String()))
		}
		own, waited := c.gate.Measure()
		health.Queue = health.Queue.OrLonger(protocol.NewDelay(waited, "controller "+c.name))
		for p, took := range &own.Busy {
			busy[p] += float64(took) / float64(period)
		}
		load.Waiting += float64(own.Waiting) / float64(period)
		// The workers of a client-go program are its own, and show only as they work.
		load.Workers += int32(max(c.workers, own.Peak))
	}
	var objects [partition.Max]int
	if s.share != nil {
		objects = s.share.Objects()
	}
	// Where a partition costs no memory, the sharder still needs to know that it is not empty.
	for p := range s.holdings.Worked().All() {
		objects[p] = max(objects[p], 1)
	}
	load.Partitions, load.Objects = open, protocol.NumbersOf(open, func(p int) uint64 { return uint64(objects[p]) })
	load.SetBusy(&busy)
	return health, load
}
