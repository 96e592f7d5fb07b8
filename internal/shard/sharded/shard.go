// Package sharded puts the parts of a shard together, and runs them on a controller-runtime manager.
package sharded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/ringshard/ringshard/internal/shard/holdings"
	"github.com/ringshard/ringshard/internal/shard/layout"
	"github.com/ringshard/ringshard/internal/shard/membership"
	"github.com/ringshard/ringshard/internal/shard/router"
	"github.com/ringshard/ringshard/internal/shard/shardcache"
)

// Shard runs sharded controllers for as long as its membership lasts.
type Shard struct {
	// StepObjects is lowered by tests.
	StepObjects float64

	identity membership.Options
	log      logr.Logger
	mgr      manager.Manager
	member   *membership.Member
	layouts  *layout.Source
	local    *shardcache.Cache
	router   *router.Router
	holdings *holdings.Holdings

	// mu guards the fields below. The lock of the holdings is taken under it.
	mu    sync.Mutex
	grant membership.Grant
	// inUse is the layout that the holdings go by.
	inUse       *layout.Layout
	controllers []*controller
	// launch runs a controller. It is nil unless the shard is running.
	launch func(*controller)
}

// New adds a shard to mgr. Its cache of the ring's types is made with opts. identity must be complete.
func New(mgr manager.Manager, identity membership.Options, opts cache.Options) (_ *Shard, err error) {
	log := mgr.GetLogger().WithName("shard")
	s := &Shard{StepObjects: stepObjects, identity: identity, mgr: mgr, log: log.WithValues("ring", identity.Ring, "shard", identity.Name)}
	s.layouts = layout.NewSource(mgr.GetRESTMapper(), s.log)
	if s.member, err = membership.New(mgr.GetConfig(), identity, workload{s}, log); err != nil {
		return nil, err
	}
	opts.HTTPClient = cmp.Or(opts.HTTPClient, mgr.GetHTTPClient())
	opts.Scheme = cmp.Or(opts.Scheme, mgr.GetScheme())
	opts.Mapper = cmp.Or(opts.Mapper, mgr.GetRESTMapper())
	if s.local, err = shardcache.New(mgr.GetConfig(), opts, identity.Ring, workload{s}); err != nil {
		return nil, err
	}
	s.holdings = holdings.New(identity.Ring, s.local, s.member.Wake, s.log)
	s.router = router.New(mgr.GetScheme(), mgr.GetCache(), s.local, s.layouts)
	return s, errors.Join(
		mgr.AddReadyzCheck("shard-"+identity.Ring, func(*http.Request) error { return cmp.Or(s.member.Ready(), s.local.Problem()) }),
		mgr.Add(cacheRunnable{s}),
		mgr.Add(s),
	)
}

// Cache returns the cache to hand out.
func (s *Shard) Cache() cache.Cache { return s.router }

// Holds reports whether requests for obj are this shard's to reconcile.
func (s *Shard) Holds(obj client.Object) bool {
	gvk, err := apiutil.GVKForObject(obj, s.mgr.GetScheme())
	ring := s.layouts.Current()
	if err != nil || ring == nil || ring.Kind(gvk.GroupKind()) == nil {
		return false
	}
	p, ok := ring.ByName(gvk.GroupKind(), client.ObjectKeyFromObject(obj))
	if !ok {
		p, ok = ring.Labelled(gvk.GroupKind(), obj)
	}
	return ok && s.holdings.State().Held.Has(p)
}

// cacheRunnable puts the sharded cache among a manager's caches, which start before all other
// runnables and stop after them.
type cacheRunnable struct{ shard *Shard }

func (r cacheRunnable) GetCache() cache.Cache           { return r.shard.local }
func (r cacheRunnable) Start(ctx context.Context) error { return r.shard.router.Run(ctx) }

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (s *Shard) NeedLeaderElection() bool { return false }

// Start implements manager.Runnable.
func (s *Shard) Start(ctx context.Context) error {
	// The controllers outlive ctx, which only begins the drain.
	work, stopWork := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWork()
	membershipCtx, leave := context.WithCancel(ctx)
	defer leave()

	// A manager that loses its leadership stops the cache at once. It is then empty, and asks for no steps.
	defer context.AfterFunc(s.router.Life(), s.member.Wake)()

	var running errgroup.Group
	running.Go(func() error { s.layouts.Run(work, s.layoutChanged); return nil })
	s.setLaunch(func(c *controller) {
		running.Go(func() error {
			if err := c.run(work); err != nil && work.Err() == nil {
				leave()
				return err
			}
			return nil
		})
	})

	err := s.member.Run(membershipCtx)
	s.setLaunch(nil)
	if err != nil {
		// A reconcile may be hanging. Waiting for it would keep the process from ending.
		return fmt.Errorf("shard %q of ring %q: %w", s.identity.Name, s.identity.Ring, err)
	}
	stopWork()
	return running.Wait()
}

func (s *Shard) setLaunch(launch func(*controller)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.launch = launch; launch != nil {
		for _, c := range s.controllers {
			launch(c)
		}
	}
}

func (s *Shard) add(c *controller) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.controllers = append(s.controllers, c)
	if s.launch != nil {
		s.launch(c)
	}
}
