package shard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/shard/membership"
	"github.com/ringshard/ringshard/internal/shard/shardcache"
)

// startableController is what controller-runtime's builder makes, whatever the request type.
type startableController interface {
	manager.Runnable
	// Warmup starts the controller's sources and waits for them to sync.
	Warmup(context.Context) error
	GetLogger() logr.Logger
}

// shardedController is a controller that the shard runs.
type shardedController struct {
	startableController
	gate   *gate
	cache  *controllerCache
	synced atomic.Bool
}

// shard is the manager's runnable and the membership's workload: it runs the controllers for as long
// as the membership lasts.
type shard struct {
	holdings *holdings
	identity membership.Options
	mgr      manager.Manager
	layouts  *layouts
	local    *shardcache.Cache
	router   *router
	member   *membership.Member
	// stepObjects is lowered by tests.
	stepObjects float64

	mu          sync.Mutex
	controllers []*shardedController
	// launch runs a controller. It is nil unless the shard is running.
	launch func(*shardedController)
}

func newShard(mgr manager.Manager, identity membership.Options) *shard {
	log := mgr.GetLogger().WithName("shard").WithValues("ring", identity.Ring, "shard", identity.Name)
	layouts := newLayouts(mgr.GetRESTMapper(), log)
	return &shard{holdings: newHoldings(identity.Ring, layouts, log), identity: identity, mgr: mgr, layouts: layouts, stepObjects: stepObjects}
}

func (s *shard) NeedLeaderElection() bool { return false }

func (s *shard) add(c *shardedController) {
	s.router.reconciles(c.gate.kind)
	s.holdings.addGate(c.gate)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.controllers = append(s.controllers, c)
	if s.launch != nil {
		s.launch(c)
	}
}

func (s *shard) Start(ctx context.Context) error {
	// The controllers outlive ctx, which only begins the drain.
	work, stopWork := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWork()
	membershipCtx, leave := context.WithCancel(ctx)
	defer leave()

	// A manager that loses its leadership stops the cache at once. It is then empty, and asks for no steps.
	defer context.AfterFunc(s.router.life, s.member.Wake)()

	var running sync.WaitGroup
	failure := make(chan error, 1)
	running.Go(func() { s.layouts.run(work, s.layoutChanged) })
	s.setLaunch(func(c *shardedController) {
		running.Go(func() {
			if err := s.run(work, c); err != nil && work.Err() == nil {
				select {
				case failure <- err:
				default:
				}
				leave()
			}
		})
	})

	err := s.member.Run(membershipCtx)
	s.setLaunch(nil)
	if err != nil {
		// A reconcile may be hanging. Waiting for it would keep the process from ending.
		return fmt.Errorf("shard %q of ring %q: %w", s.identity.Name, s.identity.Ring, err)
	}
	stopWork()
	running.Wait()
	select {
	case err := <-failure:
		return err
	default:
		return nil
	}
}

func (s *shard) setLaunch(launch func(*shardedController)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.launch = launch; launch != nil {
		for _, c := range s.controllers {
			launch(c)
		}
	}
}

func (s *shard) run(ctx context.Context, c *shardedController) error {
	if _, err := s.layouts.wait(ctx); err != nil {
		return err
	}
	// Nothing signals when the reason that Ready gives has changed.
	warming, stopWaking := context.WithCancel(ctx)
	go wait.UntilWithContext(warming, func(context.Context) { s.member.Wake() }, time.Second)
	err := c.Warmup(ctx)
	if stopWaking(); err != nil {
		return err
	}
	c.synced.Store(true)
	s.member.Wake()
	return c.Start(ctx)
}

func (s *shard) layoutChanged(ctx context.Context) error {
	s.Advanced()
	return s.router.follow(ctx)
}

// Assign implements membership.Workload.
func (s *shard) Assign(grant membership.Grant) {
	s.layouts.offer(grant.Ring)
	s.holdings.assign(grant)
}

// Busy implements membership.Workload.
func (s *shard) Busy() partition.Set { return s.holdings.busy() }

// Progress implements membership.Workload.
func (s *shard) Progress() membership.Progress {
	loading := s.holdings.unopened()
	return membership.Progress{Loading: loading, Listed: loading.Intersect(s.local.Listed()), Step: s.Step()}
}

// Step implements shardcache.Owner.
func (s *shard) Step() int {
	ring := s.layouts.current()
	if ring == nil {
		return 0
	}
	return stepFor(s.stepObjects, s.local.Density(), ring.Partitions)
}

// Advanced implements shardcache.Owner.
func (s *shard) Advanced() {
	s.holdings.advance()
	s.member.Wake()
}

// Abort implements membership.Workload.
func (s *shard) Abort(partitions partition.Set) { s.holdings.abort(partitions) }

// Ready implements membership.Workload. A shard that cannot work must take no partition from one that can.
func (s *shard) Ready() error {
	s.mu.Lock()
	controllers := slices.Clone(s.controllers)
	s.mu.Unlock()
	ring := s.layouts.current()
	switch {
	case ring == nil:
		return errors.Join(errors.New("the ring's resources have not been looked up yet"), s.layouts.problem())
	case len(controllers) == 0:
		return errors.New("it has no controller: add one with shard.NewControllerManagedBy")
	}
	for _, c := range controllers {
		if kind := ring.Kind(c.gate.kind); kind == nil || !kind.Main {
			return errors.Join(fmt.Errorf(
				"a controller is for %s, which is not a main resource of the ring: "+
					"list it in the ring's spec.resources, and install its CRD if it has one", c.gate.kind,
			), s.layouts.problem())
		}
	}
	for _, c := range controllers {
		if !c.synced.Load() {
			return errors.Join(
				fmt.Errorf("the sources of the controller for %s have not synced", c.gate.kind),
				s.local.Problem(), c.cache.problem(),
			)
		}
	}
	return nil
}
