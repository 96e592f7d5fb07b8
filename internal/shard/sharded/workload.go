package sharded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/shard/membership"
)

const restart = "so this process stops, to be started again"

// workload is a Shard as its membership sees it.
type workload struct{ *Shard }

func (s workload) Assign(grant membership.Grant) {
	if s.fits(grant) {
		s.layouts.Offer(grant.Ring)
	} else if grant.Ring != nil {
		s.fail(fmt.Errorf("the cache of ring %q is now %s, and the manager's was made for the other mode, %s", s.identity.Ring, modes[grant.Whole], restart))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.grant = grant
	s.assignLocked()
}

var modes = map[bool]v1alpha1.Cache{true: v1alpha1.CacheWhole, false: v1alpha1.CacheShare}

// fits reports whether the grant is of a ring in this process's mode.
func (s *Shard) fits(grant membership.Grant) bool {
	return grant.Ring != nil && grant.Whole == (s.share == nil)
}

func (s *Shard) assignLocked() {
	grant := s.grant
	// Partitions mean nothing until the layout is that of the table which granted them.
	if !s.fits(grant) || s.inUse == nil || s.inUse.Source.UID != grant.Ring.UID {
		grant.Partitions = partition.Set{}
	}
	s.holdings.Assign(grant)
}

func (s *Shard) layoutChanged(ctx context.Context) error {
	defer s.member.Wake()
	now := s.layouts.Current()
	err := s.locator.Follow(ctx, now, s.rights.MayWatch, s.reselect)
	s.mu.Lock()
	before := s.inUse
	// What was dropped under the old rules gives no further event.
	if slices.ContainsFunc(s.controllers, func(c *controller) bool { return c.resolved && !before.SamePlaces(now, c.kind) }) {
		s.holdings.Reload()
	}
	s.inUse = now
	s.assignLocked()
	s.checkSortingLocked(now)
	s.countServedLocked()
	s.mu.Unlock()

	if before != nil && before.Source.Generation != now.Source.Generation {
		s.reselect("")
		for _, c := range s.gated() {
			for _, w := range c.views {
				w.widen()
			}
		}
	}
	return err
}

func (s *Shard) reselect(namespace string) {
	for _, c := range s.gated() {
		c.gate.Reselect(namespace)
	}
}

func (s workload) Busy() partition.Set            { return s.holdings.Busy() }
func (s workload) Abort(partitions partition.Set) { s.holdings.Abort(partitions) }

func (s workload) Progress() membership.Progress {
	s.mu.Lock()
	defer s.mu.Unlock()
	progress := s.holdings.Progress(s.grant.Partitions)
	progress.Serves, progress.Health, progress.Load, progress.Cached = s.serves, s.health, s.load, s.cached
	progress.Plan, progress.Pool = s.planText, s.pool.Report()
	progress.Health.Measured, progress.Health.Leader, progress.Health.Lacks = true, s.election.Leadership(), s.rights.Rules()
	versions := s.fence.Written()
	s.informers.Seen(versions)
	progress.Written = versions.Written()
	if s.share != nil {
		progress.Step = s.share.Step()
	}
	return progress
}

// Ready says why the shard cannot work. Such a shard must take no partition from one that can.
func (s workload) Ready() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.inUse == nil || !isClosed(s.sorted):
		return errors.Join(errors.New("the ring's resources have not been looked up yet"), s.layouts.Problem())
	case len(s.controllers) == 0 && !s.identity.Embedded(): // That has none to wait for, and only members report the plan.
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
			return errors.Join(fmt.Errorf("the sources of the controller for %s have not synced", c.kind), s.informers.Problem(s.inRing, true), c.problem())
		}
	}
	return cmp.Or(s.locator.Waiting(s.inUse), s.rights.Waiting(), s.pool.Waiting(s.share == nil), s.informers.Problem(s.inRing, true), s.election.Waiting(), s.planner.Waiting())
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
