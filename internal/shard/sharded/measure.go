package sharded

import (
	"context"
	"slices"
	"time"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// measure keeps the health and the load that go out with the Lease's renewals up to date, until ctx ends.
func (s *Shard) measure(ctx context.Context) {
	ticks := time.Tick(protocol.RenewAfter(s.identity.LeaseDuration))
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
		s.mu.Lock()
		s.health, s.load = health, load
		s.mu.Unlock()
	}
}

func (s *Shard) sample(period time.Duration, open partition.Set) (health protocol.Health, load protocol.Load) {
	share, whole := s.router.Share, s.router.Whole
	health.Cache, health.Queue = share.Behind().OrLonger(whole.Behind()), share.Unhandled().OrLonger(whole.Unhandled())

	s.mu.Lock()
	working := slices.DeleteFunc(slices.Clone(s.controllers), func(c *controller) bool { return !c.synced })
	s.mu.Unlock()
	var busy [partition.Max]float64
	for _, c := range working {
		own, waited := c.measure()
		health.Queue = health.Queue.OrLonger(protocol.NewDelay(waited, "controller "+c.name))
		for p, took := range &own.Busy {
			busy[p] += float64(took) / float64(period)
		}
		load.Waiting += float64(own.Waiting) / float64(period)
		// The workers of a client-go program are its own, and show only as they work.
		load.Workers += int32(max(c.workers, own.Peak))
	}
	objects := share.Objects()
	load.Partitions, load.Objects = open, protocol.NumbersOf(open, func(p int) uint64 { return uint64(objects[p]) })
	load.SetBusy(&busy)
	return health, load
}

func (e *election) leadership() protocol.Leadership {
	switch {
	case e == nil, !e.singletons.Needed():
		return ""
	case e.singletons.Elected():
		return protocol.Elected
	default:
		return protocol.Candidate
	}
}
