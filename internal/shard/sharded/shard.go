// Package sharded puts the parts of a shard together, and runs them on a controller-runtime manager.
package sharded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/ringshard/ringshard/internal/kube/ringlookup"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shard/hidelabel"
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
	router   *router.Router
	holdings *holdings.Holdings
	// hider and election are nil for a shard beside the manager, and set for one that is the manager.
	hider     *hidelabel.Hider
	election  *election
	selection *selection
	written   written
	unsafe    unsafeReads
	rights    *rightsCheck
	// webhooks says that the program serves some, and made is when the shard was.
	webhooks atomic.Bool
	made     time.Time
	// failure takes a reason to stop the manager.
	failure chan error

	// mu guards the fields below. The lock of the holdings is taken under it.
	mu    sync.Mutex
	grant membership.Grant
	// inUse is the layout that the holdings go by.
	inUse   *layout.Layout
	serves  protocol.Serves
	health  protocol.Health
	load    protocol.Load
	started bool
	// added are the controllers that wait for the first layout. launch takes its place then.
	added  []*controller
	launch func(*controller)
	// sorted says that the controllers from before the start are among the two below.
	sorted                  bool
	controllers, singletons []*controller
}

func newShard(config *rest.Config, identity membership.Options, log logr.Logger) (*Shard, error) {
	log = log.WithName("shard")
	s := &Shard{StepObjects: stepObjects, identity: identity, log: log.WithValues("ring", identity.Ring, "shard", identity.Name), failure: make(chan error, 1)}
	identity.Whole = true
	discoverer, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	s.layouts = layout.NewSource(ringlookup.Lookup{Discovery: discoverer.RESTClient()}, s.log)
	if s.rights, err = newRightsCheck(config); err != nil {
		return nil, err
	}
	s.member, err = membership.New(config, identity, workload{s}, log)
	return s, err
}

// makeCaches fills in the shard's own parts of both options.
func (s *Shard) makeCaches(own shardcache.Options, routed router.Options) (err error) {
	own.Ring, own.Owner, own.Hider = s.identity.Ring, workload{s}, s.hider
	if routed.Share, err = shardcache.New(own); err != nil {
		return err
	}
	if routed.Whole, err = shardcache.NewWhole(own); err != nil {
		return err
	}
	s.holdings = holdings.New(s.identity.Ring, bothCaches{routed.Share, routed.Whole}, s.member.Wake, s.log)
	routed.Scheme, routed.Mapper, routed.Layouts, routed.Log = own.Cache.Scheme, own.Cache.Mapper, s.layouts, s.log
	routed.Held = func() partition.Set { return s.holdings.State().Held }
	routed.Listed = s.checkList
	s.router = router.New(routed)
	s.selection, err = newSelection(s, own.Config, own.Cache)
	return err
}

// bothCaches loads partitions in both modes. The cache of the other mode has no informer, and is done at once.
type bothCaches struct {
	share *shardcache.Cache
	whole *shardcache.Whole
}

func (c bothCaches) Want(want *shardcache.Stays) { c.share.Want(want); c.whole.Want(want) }
func (c bothCaches) Loaded() partition.Set       { return c.share.Loaded().Intersect(c.whole.Loaded()) }

func (s *Shard) attach(mgr manager.Manager) error {
	s.mgr, s.made = mgr, time.Now()
	if e := s.election; e != nil && e.lease.Client == s.member.Leases() {
		s.rights.leader = client.ObjectKey{Namespace: e.lease.LeaseMeta.Namespace, Name: e.lease.LeaseMeta.Name}
	}
	return errors.Join(
		mgr.AddReadyzCheck("shard-"+s.identity.Ring, s.ready),
		mgr.Add(foundation{s}),
		mgr.Add(s),
	)
}

func (s *Shard) cacheProblem() error {
	return cmp.Or(s.router.Share.Problem(), s.router.Whole.Problem())
}

// Cache returns the cache to hand out.
func (s *Shard) Cache() cache.Cache { return s.router }

// Holds reports whether requests for obj are this shard's to reconcile.
func (s *Shard) Holds(obj client.Object) bool {
	key, err := shardcache.KeyOf(obj, s.router.Scheme)
	ring := s.layouts.Current()
	if err != nil || ring == nil || ring.Kind(key.GroupKind()) == nil {
		return false
	}
	p, ok := ring.ByName(key.GroupKind(), client.ObjectKeyFromObject(obj))
	switch {
	case ok:
	case ring.Whole:
		placed, err := ring.Place(s.router.Life(), ring.Kind(key.GroupKind()), obj, s.selection)
		p, ok = placed.Partition, err == nil && placed.Excluded == ""
	case s.hider != nil:
		p, ok = s.router.Share.PartitionOf(key, client.ObjectKeyFromObject(obj))
	default:
		p, ok = ring.Labelled(key.GroupKind(), obj)
	}
	return ok && s.holdings.State().Held.Has(p)
}

// foundation is what the controllers rest on. A manager takes it for a cache, and so starts it before
// all other runnables and stops it after them.
type foundation struct{ *Shard }

func (f foundation) GetCache() cache.Cache { return f.router.Share }

func (f foundation) Start(ctx context.Context) error {
	running, ctx := errgroup.WithContext(ctx)
	running.Go(func() error { return f.selection.namespaces.Start(ctx) })
	if f.election != nil {
		running.Go(func() error { return f.election.run(ctx) })
	} else {
		running.Go(func() error { return f.router.Run(ctx) })
	}
	return running.Wait()
}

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
	running.Go(func() error { s.runControllers(work); return nil })
	running.Go(func() error { s.checkRights(work); return nil })
	running.Go(func() error { s.measure(work); return nil })
	running.Go(func() (err error) {
		select {
		case err = <-s.failure:
			leave()
		case <-work.Done():
		}
		return err
	})
	if err := s.member.Run(membershipCtx); err != nil {
		// A reconcile may be hanging. Waiting for it would keep the process from ending.
		return fmt.Errorf("shard %q of ring %q: %w", s.identity.Name, s.identity.Ring, err)
	}
	stopWork()
	return running.Wait()
}

// fail makes the shard drain, and then stops the manager. err may be nil, for nothing.
func (s *Shard) fail(err error) {
	if err != nil {
		select {
		case s.failure <- err:
		default:
		}
	}
}
