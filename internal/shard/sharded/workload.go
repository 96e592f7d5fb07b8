package sharded

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shard/holdings"
	"github.com/ringshard/ringshard/internal/shard/membership"
)

// workload is a Shard as its membership and its cache see it.
type workload struct{ *Shard }

func (s workload) Assign(grant membership.Grant) {
	s.layouts.Offer(grant.Ring)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.grant = grant
	s.assignLocked()
}

func (s *Shard) assignLocked() {
	var granted partition.Set
	// Partitions mean nothing until the layout is that of the ring which granted them.
	if s.inUse != nil && s.grant.Ring != nil && s.inUse.UID == s.grant.Ring.UID {
		granted = s.grant.Partitions
	}
	s.holdings.Assign(holdings.Grant{Partitions: granted, Fenced: s.grant.Fenced, Moving: protocol.HandingOver(s.grant.Ring)})
}

func (s *Shard) layoutChanged(ctx context.Context) error {
	defer s.member.Wake()
	err := s.router.Follow(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	before, now := s.inUse, s.layouts.Current()
	// What was dropped under the old rules gives no further event.
	if before != nil && slices.ContainsFunc(s.controllers, func(c *controller) bool { return !before.SameRules(now, c.kind) }) {
		s.holdings.Reload()
	}
	s.inUse = now
	s.assignLocked()
	return err
}

func (s workload) Busy() partition.Set            { return s.holdings.Busy() }
func (s workload) Abort(partitions partition.Set) { s.holdings.Abort(partitions) }

func (s workload) Progress() membership.Progress {
	s.mu.Lock()
	defer s.mu.Unlock()
	loading := s.grant.Partitions.Minus(s.holdings.Loaded())
	return membership.Progress{Loading: loading, Step: s.Step()}
}

func (s workload) Step() int {
	ring := s.layouts.Current()
	if ring == nil {
		return 0
	}
	return stepFor(s.StepObjects, s.local.Density(), ring.Partitions)
}

func (s workload) Place(kind schema.GroupKind, obj metav1.Object) (int, bool) {
	return s.layouts.Current().Labelled(kind, obj)
}

func (s workload) Advanced() {
	s.holdings.Advance()
	s.member.Wake()
}

// Ready says why the shard cannot work. Such a shard must take no partition from one that can.
func (s workload) Ready() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.inUse == nil:
		return errors.Join(errors.New("the ring's resources have not been looked up yet"), s.layouts.Problem())
	case len(s.controllers) == 0:
		return errors.New("it has no controller: add one with shard.NewControllerManagedBy")
	}
	for _, c := range s.controllers {
		if s.inUse.Main(c.kind) == nil {
			return errors.Join(fmt.Errorf(
				"a controller is for %s, which is not a main resource of the ring: "+
					"list it in the ring's spec.resources, and install its CRD if it has one", c.kind,
			), s.layouts.Problem())
		}
	}
	for _, c := range s.controllers {
		if !c.synced.Load() {
			return errors.Join(fmt.Errorf("the sources of the controller for %s have not synced", c.kind), s.local.Problem(), c.problem())
		}
	}
	return nil
}
