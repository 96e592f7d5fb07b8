package shard

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/ringshard/ringshard/internal/shard/insides"
	"github.com/ringshard/ringshard/internal/shard/membership"
	"github.com/ringshard/ringshard/internal/shard/sharded"
)

// Manager is a manager.Manager whose cache holds this shard's objects, and whose client writes only
// while the shard is a member of its ring. All else is the wrapped manager's.
type Manager struct {
	manager.Manager

	name string
	// shard is nil when no ring is named.
	shard      *sharded.Shard
	config     *rest.Config
	httpClient *http.Client
	cache      cache.Cache
	client     client.Client
}

// New returns a sharded view of mgr. The shard joins its ring once mgr has started and the caches of
// its controllers have synced, and leaves when mgr stops. New adds a readiness check, named
// "shard-<ring>", that says what the shard is waiting for.
func New(mgr manager.Manager, opts Options) (*Manager, error) {
	if _, ok := mgr.(*Manager); ok {
		return nil, errors.New("shard.New was given a *shard.Manager: give it the manager that it wraps")
	}
	m := &Manager{
		Manager: mgr, name: strings.TrimSpace(opts.Name),
		config: mgr.GetConfig(), httpClient: mgr.GetHTTPClient(), cache: mgr.GetCache(), client: mgr.GetClient(),
	}
	if strings.TrimSpace(opts.Ring) == "" {
		host, _ := os.Hostname()
		m.name = cmp.Or(m.name, host)
		return m, nil
	}
	if opts.Client.Cache != nil {
		return nil, errors.New("a shard brings its own cache: leave Options.Client.Cache unset")
	}
	if err := m.shardBy(opts); err != nil {
		return nil, fmt.Errorf("setting up a shard of ring %q: %w", opts.Ring, err)
	}
	return m, nil
}

func (m *Manager) shardBy(opts Options) error {
	mgr := m.Manager
	identity := membership.Options{
		Ring: opts.Ring, Name: opts.Name, LeaseDuration: opts.LeaseDuration, DrainTimeout: opts.DrainTimeout,
	}
	if err := identity.Complete(); err != nil {
		return err
	}
	s, err := sharded.New(mgr, identity, opts.Cache)
	if err != nil {
		return err
	}
	m.shard, m.name, m.cache = s, identity.Name, s.Cache()
	m.config, m.httpClient = rest.CopyConfig(mgr.GetConfig()), s.Fenced(mgr.GetHTTPClient())
	m.config.Wrap(s.Fence)
	m.client, err = s.NewClient(opts.Client)
	return err
}

// Name returns this shard's name: Options.Name, or its default.
func (m *Manager) Name() string { return m.name }

// Holds reports whether requests for obj are this shard's to reconcile. That is so of every object
// when no ring is named, and otherwise of none whose type the ring does not list. The answer can
// change at any time, except for the object of a running reconcile.
func (m *Manager) Holds(obj client.Object) bool { return m.shard == nil || m.shard.Holds(obj) }

// GetClient returns the client for reconcilers. The package comment says how it reads.
func (m *Manager) GetClient() client.Client { return m.client }

// GetCache returns a cache that holds this shard's objects of the ring's types, and reads other
// types from the wrapped manager's cache.
func (m *Manager) GetCache() cache.Cache { return m.cache }

// GetFieldIndexer returns the indexer for Lists through GetClient and GetCache.
func (m *Manager) GetFieldIndexer() client.FieldIndexer { return m.cache }

// GetConfig returns a config whose clients write only while the shard is a member of its ring.
func (m *Manager) GetConfig() *rest.Config { return m.config }

// GetHTTPClient returns a client that writes only while the shard is a member of its ring.
func (m *Manager) GetHTTPClient() *http.Client { return m.httpClient }

// Add adds r to the wrapped manager. It refuses a controller, which would read a shard's cache
// without being confined to that shard's objects.
func (m *Manager) Add(r manager.Runnable) error {
	if _, ok := r.(insides.Startable); ok {
		return errors.New("a controller was added to a *shard.Manager with controller-runtime's builder: " +
			"use shard.NewControllerManagedBy to shard it, or add it to the wrapped manager to keep one instance")
	}
	return m.Manager.Add(r)
}
