package membership

import (
	"context"
	"errors"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"

	"github.com/ringshard/ringshard/internal/partition"
)

// Member is one process's place in a ring.
type Member struct{}

// New returns a Member that has not joined yet. It does no I/O.
func New(config *rest.Config, opts Options, workload Workload, log logr.Logger) (*Member, error) {
	return &Member{}, opts.Complete()
}

// Run takes part in the ring until ctx ends.
func (m *Member) Run(ctx context.Context) error { return errors.ErrUnsupported }

// Wake says that the workload's Ready or Busy may have changed.
func (m *Member) Wake() {}

// Writable reports whether the shard may write right now.
func (m *Member) Writable() bool { return false }

// WriteInDoubt says that a write in these partitions may still commit.
func (m *Member) WriteInDoubt(partition.Set) {}

// Ready returns what the Member waits for.
func (m *Member) Ready() error { return errors.ErrUnsupported }
