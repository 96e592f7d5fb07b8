// Package sharded puts the parts of a shard together, and runs them on a controller-runtime manager.
package sharded

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/ringshard/ringshard/internal/kube/ringlookup"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shard/election"
	"github.com/ringshard/ringshard/internal/shard/embedded"
	"github.com/ringshard/ringshard/internal/shard/fence"
	"github.com/ringshard/ringshard/internal/shard/hidelabel"
	"github.com/ringshard/ringshard/internal/shard/holdings"
	"github.com/ringshard/ringshard/internal/shard/informers"
	"github.com/ringshard/ringshard/internal/shard/layout"
	"github.com/ringshard/ringshard/internal/shard/locate"
	"github.com/ringshard/ringshard/internal/shard/membership"
	"github.com/ringshard/ringshard/internal/shard/plan"
	"github.com/ringshard/ringshard/internal/shard/pool"
	"github.com/ringshard/ringshard/internal/shard/rights"
	"github.com/ringshard/ringshard/internal/shard/shardcache"
)

// Shard runs sharded controllers for as long as its membership lasts.
type Shard struct {
	identity membership.Options
	// host is the API server's.
	host     string
	log      logr.Logger
	mgr      manager.Manager
	member   *membership.Member
	election *election.Election
	rights   *rights.Check
	pool     *pool.Pool
	// planner is nil unless the ring is embedded.
	planner   *embedded.Planner
	layouts   *layout.Source
	holdings  *holdings.Holdings
	fence     *fence.Fence
	locator   *locate.Locator
	informers *informers.Set
	// programCache is what the program's NewCache has made. share is around it, or nil in a Whole ring.
	programCache cache.Cache
	share        *shardcache.Cache

	settings plan.Settings
	// plan is made before the shard joins, and changed once, before sorted is closed.
	plan plan.Plan
	// planning guards planned and unplanned, which is what has been added for the plan.
	planning  sync.Mutex
	planned   bool
	unplanned []manager.Runnable
	// awaitsParts says that the manager has started, and the plan is still open.
	awaitsParts atomic.Bool

	askedElected sync.Once
	// webhooks says that the program serves some, and made is when the shard was.
	webhooks atomic.Bool
	made     time.Time
	// fail makes the shard drain, and then stops the manager with that error.
	fail   context.CancelCauseFunc
	failed context.Context
	// abandon ends abandoned, and with it every runnable of the manager at once.
	abandon   context.CancelCauseFunc
	abandoned context.Context
	// sorted is closed once the controllers from before the start are among the two lists below.
	sorted chan struct{}

	// mu guards the fields below. The lock of the holdings is taken under it.
	mu    sync.Mutex
	grant membership.Grant
	// inUse is the layout that the holdings go by.
	inUse  *layout.Layout
	serves protocol.Serves
	health protocol.Health
	load   protocol.Load
	cached protocol.Cached
	// planText is the plan as it is reported.
	planText string
	// added are the controllers that wait for the first layout. launch takes its place then.
	added                  []*controller
	launch                 func(*controller)
	controllers, unsharded []*controller
}

// newShard changes opts so that the manager elects its leader among the shards.
func newShard(config *rest.Config, identity membership.Options, hider *hidelabel.Hider, opts *manager.Options) (_ *Shard, err error) {
	log := opts.Logger.WithName("shard")
	identity.Locked, identity.Whole, identity.Offers, identity.Pools = true, true, true, true
	s := &Shard{
		identity: identity, host: config.Host, log: log.WithValues("ring", identity.Ring, "shard", identity.Name),
		sorted: make(chan struct{}),
	}
	s.failed, s.fail = context.WithCancelCause(context.Background())
	s.abandoned, s.abandon = context.WithCancelCause(context.Background())
	if s.member, err = membership.New(config, identity, workload{s}, log); err != nil {
		return nil, err
	}
	if s.election, err = election.New(identity, s.member, opts); err != nil {
		return nil, err
	}
	if s.rights, err = rights.New(config); err != nil {
		return nil, err
	}
	if s.pool, err = pool.New(identity.Pool, s.member.Wake); err != nil {
		return nil, err
	}
	discoverer, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	if lookup := (ringlookup.Lookup{Discovery: discoverer.RESTClient()}); !identity.Embedded() {
		s.chooseMode(lookup, hider)
	} else if err := s.embed(lookup); err != nil {
		return nil, err
	}

	s.informers = &informers.Set{Recovered: s.member.Wake}
	s.locator = &locate.Locator{Layouts: s.layouts, Informers: s.informers, Share: s.share}
	parts := holdings.Options{Identity: identity, CatchUp: s.informers.CatchUp, Changed: s.member.Wake, Abandon: s.abandon, Log: s.log}
	if s.share != nil {
		parts.Share = s.share
	}
	s.holdings = holdings.New(parts)
	s.fence = &fence.Fence{
		Member: s.member, Holdings: s.holdings, ListTimeout: identity.DrainTimeout / 2,
		Deposed: func() bool { return s.abandoned.Err() != nil || s.election.Deposed() },
	}
	return s, nil
}

// SetStepObjects is for tests, before the start.
func (s *Shard) SetStepObjects(objects float64) {
	if s.share != nil {
		s.share.StepObjects = objects
	}
}

// Holds reports whether requests for obj are this shard's to reconcile.
func (s *Shard) Holds(obj client.Object) bool {
	key, err := informers.KeyOf(obj, s.mgr.GetScheme())
	p, known := s.locator.PartitionOf(key, obj)
	return err == nil && known && s.holdings.State().Keeps(holdings.Spot{Partition: p, Namespace: obj.GetNamespace()})
}

// ClusterScoped reports whether the kind is known to be the ring's, and to have no namespaces.
func (s *Shard) ClusterScoped(kind schema.GroupKind) bool {
	ring := s.layouts.Current()
	return ring != nil && ring.Kind(kind) != nil && !ring.Kind(kind).Namespaced
}

// Informers returns those that the barrier covers.
func (s *Shard) Informers() *informers.Set { return s.informers }

func (s *Shard) leaseNamespace() string { return s.layouts.Current().Source.Spec.LeaseNamespace }

// foundation is what the controllers rest on. A manager takes it for a cache, and so starts it before
// all other runnables and stops it after them.
type foundation struct{ *Shard }

func (f foundation) GetCache() cache.Cache { return f.locator.Namespaces }

func (f foundation) Start(ctx context.Context) error {
	running, ctx := errgroup.WithContext(ctx)
	running.Go(func() error { return f.locator.Namespaces.Start(ctx) })
	running.Go(func() error {
		err := f.election.Run(ctx, f.leaseNamespace, func(ctx context.Context) { f.informers.CatchUp(ctx, nil, false) })
		if err != nil {
			f.abandon(err) // Like any leader that has lost its Lease, it has no time to stop in good order.
		}
		return err
	})
	return running.Wait()
}

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (s *Shard) NeedLeaderElection() bool { return false }

// Start implements manager.Runnable.
func (s *Shard) Start(ctx context.Context) error {
	if err := s.finishPlan(ctx); err != nil || s.awaitsParts.Load() {
		return err
	}
	// The controllers outlive ctx, which only begins the drain.
	work, stopWork := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWork()
	membershipCtx, leave := context.WithCancel(ctx)
	defer leave()
	defer context.AfterFunc(s.failed, leave)()

	needs := rights.Shard{
		Identity: s.identity, Manager: s.mgr, Cache: s.programCache, Leader: s.election.OwnLease(),
		Elects:            func() bool { return s.election.Leadership() != "" },
		WatchesNamespaces: func() bool { return s.locator.MustWatchNamespaces() || s.pool.WatchesNamespaces() },
		Sorted:            s.sorted, LeaseNamespace: s.leaseNamespace, Unsynced: s.unsynced, Changed: s.member.Wake, Log: s.log,
	}
	var running sync.WaitGroup
	running.Go(func() { s.layouts.Run(work, s.layoutChanged) })
	running.Go(func() { s.runControllers(work) })
	running.Go(func() { s.holdings.Run(work) })
	running.Go(func() { s.rights.Run(work, needs) })
	running.Go(func() { s.measure(work) })
	running.Go(func() { s.pool.Run(work, s.locator.Namespaces, s.locator.Occupied) })
	if err := s.member.Run(membershipCtx); err != nil {
		// A reconcile may be hanging. Waiting for it would keep the process from ending.
		s.abandon(fmt.Errorf("shard %q of ring %q: %w", s.identity.Name, s.identity.Ring, err))
		return context.Cause(s.abandoned)
	}
	stopWork()
	// No reconcile runs any more. controller-runtime 0.24's priority queue can deadlock as it shuts down,
	// and waiting for that must not use up the manager's grace period.
	const patience = 3 * time.Second
	ended := make(chan struct{})
	go func() { running.Wait(); close(ended) }()
	select {
	case <-ended:
	case <-time.After(min(s.identity.DrainTimeout, patience)):
	}
	return context.Cause(s.failed)
}
