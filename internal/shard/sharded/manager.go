package sharded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/transport"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlconfig "sigs.k8s.io/controller-runtime/pkg/config"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/internal/shard/hidelabel"
	"github.com/ringshard/ringshard/internal/shard/insides"
	"github.com/ringshard/ringshard/internal/shard/membership"
	"github.com/ringshard/ringshard/internal/shard/router"
	"github.com/ringshard/ringshard/internal/shard/shardcache"
)

// Hiding returns a copy of config whose clients do not see the partition label, and sets the same for
// the HTTP clients that opts bring. below wraps the transport underneath.
func Hiding(config *rest.Config, opts *manager.Options, hider *hidelabel.Hider, below transport.WrapperFunc) *rest.Config {
	wrap := transport.Wrappers(below, hider.Wrap)
	opts.Cache.HTTPClient, opts.Client.HTTPClient = wrapped(opts.Cache.HTTPClient, wrap), wrapped(opts.Client.HTTPClient, wrap)
	config = rest.CopyConfig(config)
	config.Wrap(wrap)
	return config
}

// wrapped returns a copy of c, or nil.
func wrapped(c *http.Client, wrap transport.WrapperFunc) *http.Client {
	if c == nil {
		return nil
	}
	copied := *c
	copied.Transport = wrap(cmp.Or(c.Transport, http.DefaultTransport))
	return &copied
}

// shardManager is a manager that is a shard.
type shardManager struct {
	manager.Manager
	shard *Shard
}

// NewManager returns a manager whose only cache and client are a shard's. identity must be complete.
func NewManager(config *rest.Config, opts manager.Options, identity membership.Options) (manager.Manager, *Shard, error) {
	if err := refuseOptions(opts); err != nil {
		return nil, nil, err
	}
	if opts.Logger.GetSink() == nil {
		opts.Logger = logf.Log
	}
	identity.Locked = true
	s, err := newShard(config, identity, opts.Logger)
	if err != nil {
		return nil, nil, err
	}
	s.hider = &hidelabel.Hider{}
	if s.election, err = newElection(s, &opts); err != nil {
		return nil, nil, err
	}
	// The shard's own informers must see the label.
	plain := opts.Cache.HTTPClient
	if plain == nil {
		named := rest.CopyConfig(config)
		named.UserAgent = cmp.Or(named.UserAgent, rest.DefaultKubernetesUserAgent())
		if plain, err = rest.HTTPClientFor(named); err != nil {
			return nil, nil, err
		}
	}

	newCache, newClient := opts.NewCache, opts.NewClient
	opts.NewCache = func(hiding *rest.Config, complete cache.Options) (_ cache.Cache, err error) {
		routed := router.Options{ByContext: true, FailOnMissingInformer: complete.ReaderFailOnMissingInformer}
		complete.ReaderFailOnMissingInformer = false
		own := complete
		own.HTTPClient = plain
		if err := s.makeCaches(shardcache.Options{Config: config, Cache: own, NewCache: newCache}, routed); err != nil {
			return nil, err
		}
		// Last, for a NewCache that keeps what it has made.
		if newCache == nil {
			newCache = cache.New
		}
		s.router.Complete, err = newCache(hiding, complete)
		return s.router, err
	}
	if newClient == nil {
		newClient = client.New
	}
	opts.NewClient = func(config *rest.Config, opts client.Options) (client.Client, error) {
		c, err := newClient(config, opts)
		return &labellingClient{Client: c, shard: s}, err
	}
	if opts.Client.Cache != nil {
		opts.Client.Cache = new(*opts.Client.Cache) // The manager puts its cache there.
	}
	mgr, err := manager.New(Hiding(config, &opts, s.hider, s.Fence), opts)
	if err != nil {
		return nil, nil, err
	}
	return shardManager{mgr, s}, s, s.attach(mgr)
}

// refuseOptions names what a shard cannot honour.
func refuseOptions(opts manager.Options) error {
	refusals := []error{insides.Check()}
	refuse := func(set bool, name, why string) {
		if set {
			refusals = append(refusals, fmt.Errorf("the manager's option %s cannot be honoured on a shard, so leave it unset: %s", name, why))
		}
	}
	refuse(opts.Cache.NewInformer != nil, "Cache.NewInformer", "a shard brings its own informers")
	if c := opts.Client.Cache; c != nil {
		refuse(c.Reader != nil, "Client.Cache.Reader", "another reader may not have what an object's last owner wrote")
		refuse(ptr.Deref(*insides.ReadYourWrites(c), false), "Client.Cache.EnableReadYourWritesConsistency",
			"a shard's cache never sees a write to another shard's object")
	}
	if lock := opts.LeaderElectionResourceLockInterface; opts.LeaderElection && lock != nil {
		_, isLease := lock.(*resourcelock.LeaseLock)
		refuse(!isLease, "LeaderElectionResourceLockInterface", "shards can share only a *resourcelock.LeaseLock")
	}
	return errors.Join(refusals...)
}

func (m shardManager) Add(r manager.Runnable) error {
	// A controller that was made for every replica is left at that, unless all are.
	elected, says := r.(manager.LeaderElectionRunnable)
	everywhere := says && !elected.NeedLeaderElection()
	if insides.Is[reconcile.Request](r) && (!everywhere || noneElected(m.GetControllerOptions())) {
		return Add(m.shard, r, nil, func(req reconcile.Request) client.ObjectKey { return req.NamespacedName })
	}
	if s := m.shard; needsLeader(r) {
		name, isController := insides.NameOf(r)
		s.log.Info("This runs on one shard only. What it keeps in memory, the others do not have", "runnable", name)
		if isController {
			s.mu.Lock()
			s.singletons = append(s.singletons, &controller{name: name, late: s.started})
			s.mu.Unlock()
		}
	}
	return m.shard.addUnsharded(r)
}

// Start returns as soon as the lock is lost, so that the process ends before a leader starts.
func (m shardManager) Start(ctx context.Context) error {
	m.shard.markStarted()
	ended := make(chan error, 1)
	go func() { ended <- m.Manager.Start(ctx) }()
	select {
	case err := <-ended:
		return err
	case <-m.shard.election.abandoned.Done():
		return errLockLost
	}
}

func noneElected(c ctrlconfig.Controller) bool { return !ptr.Deref(c.NeedLeaderElection, true) }

func needsLeader(r manager.Runnable) bool {
	elected, says := r.(manager.LeaderElectionRunnable)
	_, isCache := r.(interface{ GetCache() cache.Cache })
	return !isCache && (!says || elected.NeedLeaderElection())
}

func (s *Shard) addUnsharded(r manager.Runnable) error {
	if needsLeader(r) {
		s.election.singletons.Need()
	}
	return s.mgr.Add(r)
}

func (m shardManager) Elected() <-chan struct{} {
	m.shard.election.asked.Do(func() {
		m.shard.log.Info("The program waits for Elected, which happens on one shard only", "caller", router.Caller())
	})
	m.shard.election.singletons.Need()
	return m.Manager.Elected()
}
