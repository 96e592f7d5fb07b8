package sharded

import (
	"cmp"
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
	"github.com/ringshard/ringshard/internal/shard/shardcache"
)

// workload is a Shard as its membership and its cache see it.
type workload struct{ *Shard }

func (s workload) Assign(grant membership.Grant) {
	s.layouts.Offer(grant.Ring, grant.Whole)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.grant = grant
	s.assignLocked()
}

func (s *Shard) assignLocked() {
	var granted partition.Set
	// Partitions mean nothing until the layout is that of the table which granted them.
	if l := s.inUse; l != nil && s.grant.Ring != nil && l.Source.UID == s.grant.Ring.UID && l.Whole == s.grant.Whole {
		granted = s.grant.Partitions
	}
	s.router.Whole.Expect(s.grant.Written, s.grant.Accounted)
	s.holdings.Assign(holdings.Grant{Partitions: granted, Fenced: s.grant.Fenced, Moving: protocol.HandingOver(s.grant.Ring)})
}

func (s *Shard) layoutChanged(ctx context.Context) error {
	defer s.member.Wake()
	now := s.layouts.Current()
	err := errors.Join(s.router.Follow(ctx), s.selection.follow(ctx, now))
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.inUse
	// What was dropped under the old rules gives no further event.
	if slices.ContainsFunc(s.controllers, func(c *controller) bool { return c.gated && !before.SameRules(now, c.kind) }) {
		s.holdings.Reload()
	}
	s.inUse = now
	s.assignLocked()
	s.checkSortingLocked(now)
	s.countServedLocked()
	return err
}

func (s workload) Busy() partition.Set            { return s.holdings.Busy() }
func (s workload) Abort(partitions partition.Set) { s.holdings.Abort(partitions) }

func (s workload) Progress() membership.Progress {
	s.mu.Lock()
	defer s.mu.Unlock()
	progress := membership.Progress{Loading: s.grant.Partitions.Minus(s.holdings.Loaded()), Step: s.Step(), Serves: s.serves, Health: s.health, Load: s.load}
	progress.Health.Measured, progress.Health.Leader = true, s.election.leadership()
	versions := s.written.versions()
	s.router.Whole.Seen(versions)
	progress.Written = versions.Written()
	return progress
}

func (s workload) Step() int {
	switch ring := s.layouts.Current(); {
	case ring == nil:
		return 0
	case ring.Whole:
		return stepFor(s.StepObjects, s.router.Whole.Density()/float64(ring.Partitions), ring.Partitions)
	default:
		return stepFor(s.StepObjects, s.router.Share.Density(), ring.Partitions)
	}
}

func (s workload) Place(kind schema.GroupKind, obj metav1.Object) (int, bool) {
	ring := s.layouts.Current().Of(kind)
	if ring.LabelOf(obj).Present || !ring.OnlyControlled(kind) {
		return ring.Labelled(kind, obj)
	}
	if p, ok := ring.Unlabelled(kind, obj); ok {
		return p, true
	}
	return shardcache.Everywhere, true
}

func (s workload) KeepsUnlabelled(kind schema.GroupKind) bool {
	ring := s.layouts.Current()
	return ring != nil && ring.Of(kind).OnlyControlled(kind)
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
	case s.inUse == nil || !s.sorted:
		return errors.Join(errors.New("the ring's resources have not been looked up yet"), s.layouts.Problem())
	case len(s.controllers) == 0 && s.election == nil:
		return errors.New("it has no controller: add one with shard.NewControllerManagedBy")
	case len(s.controllers) == 0:
		return membership.StandBy(errors.New("no controller is for a main resource of the ring, so the shard joins only when one is added"))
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
		if !c.synced {
			return errors.Join(fmt.Errorf("the sources of the controller for %s have not synced", c.kind), s.cacheProblem(), c.problem())
		}
	}
	if err := cmp.Or(s.selection.waiting(s.inUse), s.rights.waiting()); err != nil || s.election == nil {
		return err
	}
	return s.election.waiting()
}
