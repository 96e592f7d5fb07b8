package sharded

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/internal/shard/caller"
	"github.com/ringshard/ringshard/internal/shard/informers"
	"github.com/ringshard/ringshard/internal/shard/insides"
	"github.com/ringshard/ringshard/internal/shard/plan"
)

// keyed is a controller that a shard can put a gate around.
type keyed struct {
	plan.Hint
	controller *controller
}

// Keyed returns a controller as it is added to a shard, or to a manager that prints a ring. key returns the object, of
// the hint's kind, that a request is for. foreign says that the program's own handlers and workers use its queue.
func Keyed[R comparable](hint plan.Hint, key func(R) client.ObjectKey, foreign bool) (manager.Runnable, error) {
	opened, err := insides.ControllerOf[R](hint.Runnable)
	if err != nil {
		return nil, err
	}
	return keyed{hint, newController(opened, key, foreign)}, nil
}

// Add keeps a runnable for the plan, which needs them all. Once that is made, it places it at once.
func (m shardManager) Add(r manager.Runnable) (err error) {
	s := m.shard
	hint, _ := r.(plan.Hint)
	if hint.Runnable == nil {
		hint.Runnable = r
	}
	if insides.Is[reconcile.Request](hint.Runnable) {
		if r, err = Keyed(hint, func(req reconcile.Request) client.ObjectKey { return req.NamespacedName }, false); err != nil {
			return err
		}
	}
	if k, ok := r.(keyed); ok {
		k.controller.shard, k.controller.place = s, caller.Here()
	}
	if err := s.follow(plan.CacheOf(hint.Runnable), informers.Cache{Extra: true}); err != nil {
		return err
	}
	s.planning.Lock()
	planned := s.planned
	if !planned {
		s.unplanned = append(s.unplanned, r)
	}
	s.planning.Unlock()
	if !planned {
		return nil
	}
	part, err := plan.PartOf(r, s.mgr)
	if err == nil {
		err = s.settings.Apply(part)
	}
	if err != nil {
		return err
	}
	// An installed ring is the user's word. An embedded one rests on the plan alone.
	if s.identity.Embedded() {
		if err := s.plan.Admit(part); err != nil {
			s.fail(err)
			return err
		}
	}
	return s.put(part, true)
}

func (s *Shard) toPlan() []manager.Runnable {
	s.planning.Lock()
	defer s.planning.Unlock()
	return s.unplanned
}

// makePlan places all that has been added. An embedded ring is made from the plan, so that stays open while all of it
// runs everywhere: many programs add their controllers once such a part has made their webhooks' certificate.
func (s *Shard) makePlan(ctx context.Context) error {
	plan.Settle(ctx, s.toPlan, s.awaitsParts.Load())
	s.planning.Lock()
	defer s.planning.Unlock()
	parts, err := plan.Make(s.unplanned, s.mgr, s.settings)
	if err != nil {
		return err
	}
	s.plan, s.unplanned = append(s.plan, parts...), nil
	for _, part := range parts {
		err = errors.Join(err, s.put(part, false))
	}
	s.planned = !s.identity.Embedded() || s.election.Wanted() ||
		slices.ContainsFunc(parts, func(p *plan.Part) bool { return p.Place != plan.Everywhere })
	if s.awaitsParts.Store(!s.planned); s.planned {
		err = errors.Join(err, s.settings.Check(s.plan))
	}
	return err
}

// finishPlan returns when the plan is no longer open, or ctx ends. What waits for Elected ends it too.
func (s *Shard) finishPlan(ctx context.Context) error {
	if s.awaitsParts.Load() {
		s.log.Info("The ring forms once the program has added a controller")
	}
	err := wait.PollUntilContextCancel(ctx, settleTime, true, func(ctx context.Context) (_ bool, err error) {
		if s.awaitsParts.Load() && (len(s.toPlan()) > 0 || s.election.Wanted()) {
			err = s.makePlan(ctx)
		}
		return !s.awaitsParts.Load(), err
	})
	if ctx.Err() != nil {
		return nil //nolint:nilerr // The manager is stopping.
	}
	return err
}

// put gives a part to the manager, or keeps a controller until the ring says whether it is sharded.
func (s *Shard) put(part *plan.Part, late bool) error {
	k, shardable := part.Added.(keyed)
	switch own := plan.CacheOf(part.Runnable); {
	case part.Place == plan.Everywhere && own != nil:
		return s.mgr.Add(earlyCache{part.Runnable, own})
	case part.Place == plan.Everywhere:
		s.noteUnsharded(part, late)
		return s.mgr.Add(unelected{part.Runnable})
	case !shardable:
		s.noteUnsharded(part, late)
		return s.addToLeader(part.Runnable)
	}
	c := k.controller
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.part, c.late = part, late; s.launch != nil {
		s.launch(c)
	} else {
		s.added = append(s.added, c)
	}
	return nil
}

func (s *Shard) noteUnsharded(part *plan.Part, late bool) {
	if part.Controller {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.unsharded = append(s.unsharded, &controller{name: part.Name, kind: part.Kind, part: part, late: late})
	}
}

func (s *Shard) addToLeader(r manager.Runnable) error {
	s.election.Need()
	if asks, says := r.(manager.LeaderElectionRunnable); says && !asks.NeedLeaderElection() {
		r = elected{r}
	}
	return s.mgr.Add(r)
}

// listen has a leader's controller read its channels on every shard. What feeds them may run here and serve
// sharded controllers too, so it must not block.
func (s *Shard) listen(ctx context.Context, part *plan.Part) {
	if c, ok := insides.Open(part.Runnable); ok {
		go func() {
			if err := c.StartChannels(ctx); err != nil {
				s.fail(fmt.Errorf("starting a source of controller %q: %w", c.Name, err))
			}
		}()
	}
}

type (
	unelected struct{ manager.Runnable }
	elected   struct{ manager.Runnable }
	// earlyCache is started before the controllers that read from it, on every replica.
	earlyCache struct {
		manager.Runnable
		cache cache.Cache
	}
)

func (unelected) NeedLeaderElection() bool { return false }
func (elected) NeedLeaderElection() bool   { return true }
func (c earlyCache) GetCache() cache.Cache { return c.cache }
