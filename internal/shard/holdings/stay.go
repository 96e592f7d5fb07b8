package holdings

import (
	"context"

	"github.com/ringshard/ringshard/internal/ring/partition"
)

// phase is the stage that a stay is in. A stay only ever moves forward.
type phase int

const (
	// loading: the caches are being filled. Requests wait.
	loading phase = iota
	// open: requests are reconciled, unless the shard is fenced or the partition is offered.
	open
	// draining: no work starts, and the running work is awaited.
	draining
	// leaving: the controllers are being told which objects have left.
	leaving
	// gone: a namespace is another pool's. A partition then has no stay.
	gone
)

type lifetime struct {
	context.Context
	cancel context.CancelCauseFunc
}

func newLifetime() lifetime {
	ctx, cancel := context.WithCancelCause(context.Background())
	return lifetime{ctx, cancel}
}

// stay is one unbroken time of a partition, or of a namespace, on this shard.
type stay struct {
	id    uint64
	phase phase
	// running counts the work that ends by itself, and spawned that which ends when it is told to. begun counts all reconciles.
	running, spawned int
	begun            uint64
	// grace is for writes and ObjectLeft, and ends only with an abort. endless also ends when the drain begins.
	grace, endless lifetime
	// clean is one more than begun was when it was last found without background work. Only a reconcile can change
	// that, so a process that takes longer over a look than an offer lasts still takes the next offer.
	clean uint64
	// offer is that of a namespace.
	offer offer
}

func (s *stay) busy() bool { return s.running+s.spawned > 0 }

// Stays gives each partition that has a stay a number, and the others zero. A partition that is lost and
// gained again gets a higher one, so it is loaded afresh even by an informer that missed the gap.
type Stays [partition.Max]uint64

// Partitions returns those that have a number.
func (t *Stays) Partitions() partition.Set { return t.Same(t) }

// Same returns the partitions that have the same number in both.
func (t *Stays) Same(o *Stays) partition.Set {
	var s partition.Set
	for p, id := range t {
		if id != 0 && id == o[p] {
			s.Add(p)
		}
	}
	return s
}

func (h *Holdings) staysOf(partitions partition.Set) *Stays {
	stays := new(Stays)
	for p := range partitions.All() {
		stays[p] = h.stays[p].id
	}
	return stays
}
