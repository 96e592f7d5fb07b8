package shard

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/ringshard/ringshard/internal/shard/hidelabel"
	"github.com/ringshard/ringshard/internal/shard/insides"
	"github.com/ringshard/ringshard/internal/shard/printring"
	"github.com/ringshard/ringshard/internal/shard/sharded"
)

// Manager is a manager.Manager that is one shard of a ring.
type Manager struct {
	manager.Manager

	name string
	// shard is nil when no ring is named.
	shard *sharded.Shard
	// beside says that the manager was made by New, so that the embedded one has its own cache and client.
	beside     bool
	config     *rest.Config
	httpClient *http.Client
	cache      cache.Cache
	client     client.Client
}

// NewManager stands in for ctrl.NewManager. Controllers whose For is a main resource of the ring are
// sharded, whenever they are added. All else that needs leader election runs on one shard. An option
// that a shard cannot honour is an error. With no ring it is a plain manager that hides partition labels.
//
// It adds a readiness check, named "shard-<ring>", that says what the shard is waiting for.
func NewManager(config *rest.Config, options manager.Options, opts Options) (*Manager, error) {
	if config == nil {
		return nil, errors.New("must specify Config")
	}
	if !reflect.ValueOf(opts.Cache).IsZero() || !reflect.ValueOf(opts.Client).IsZero() {
		return nil, errors.New("shard.NewManager goes by the manager's options: move Options.Cache and Options.Client there")
	}
	if err := opts.fromEnvironment(); err != nil {
		return nil, err
	}
	if opts.PrintRing && opts.Ring == "" {
		opts.Ring = cmp.Or(options.LeaderElectionID, filepath.Base(os.Args[0]))
	}
	identity, err := opts.identity()
	if err != nil {
		return nil, err
	}
	m := &Manager{name: identity.Name}
	switch {
	case opts.PrintRing:
		m.Manager, err = printring.NewManager(config, options, identity.Ring, sharded.LeaseNamespace(options), os.Stdout)
	case identity.Ring == "":
		config = sharded.Hiding(config, &options, &hidelabel.Hider{}, nil)
		m.Manager, err = manager.New(config, options)
	default:
		m.Manager, m.shard, err = sharded.NewManager(config, options, identity)
	}
	if err != nil {
		return nil, err
	}
	return m.inherit(), nil
}

// New returns a sharded view of a manager that keeps its complete cache and its leader election. Only
// controllers from [NewControllerManagedBy] or [For] are sharded, and every read through the view is a
// sharded reconcile's. It does not hide the label, nor wait for an unsharded leader: prefer [NewManager].
func New(mgr manager.Manager, opts Options) (*Manager, error) {
	if _, ok := mgr.(*Manager); ok {
		return nil, errors.New("shard.New was given a *shard.Manager: give it the manager that it wraps")
	}
	if err := opts.fromEnvironment(); err != nil {
		return nil, err
	}
	identity, err := opts.identity()
	m := (&Manager{Manager: mgr, name: identity.Name, beside: true}).inherit()
	switch {
	case err != nil:
		return nil, err
	case opts.PrintRing:
		return nil, errors.New("--print-ring needs shard.NewManager, and this program uses shard.New")
	case identity.Ring == "":
		return m, nil
	case opts.Client.Cache != nil:
		return nil, errors.New("a shard brings its own cache: leave Options.Client.Cache unset")
	}
	if m.shard, err = sharded.Beside(mgr, identity, opts.Cache); err == nil {
		m.client, err = m.shard.NewClient(opts.Client)
	}
	if err != nil {
		return nil, fmt.Errorf("setting up a shard of ring %q: %w", opts.Ring, err)
	}
	m.cache, m.config, m.httpClient = m.shard.Cache(), rest.CopyConfig(m.config), m.shard.Fenced(m.httpClient)
	m.config.Wrap(m.shard.Fence)
	return m, nil
}

func (m *Manager) inherit() *Manager {
	mgr := m.Manager
	m.config, m.httpClient, m.cache, m.client = mgr.GetConfig(), mgr.GetHTTPClient(), mgr.GetCache(), mgr.GetClient()
	return m
}

// Name returns this shard's name: Options.Name, or its default.
func (m *Manager) Name() string { return m.name }

// Holds reports whether requests for obj are this shard's to reconcile. That is so of every object
// when no ring is named, and otherwise of none whose type the ring does not list. The answer can
// change at any time, except for the object of a running reconcile.
func (m *Manager) Holds(obj client.Object) bool { return m.shard == nil || m.shard.Holds(obj) }

// GetClient returns the client for reconcilers. The package comment says how it reads.
func (m *Manager) GetClient() client.Client { return m.client }

// GetCache returns the cache behind GetClient.
func (m *Manager) GetCache() cache.Cache { return m.cache }

// GetFieldIndexer returns the indexer for Lists through GetClient and GetCache.
func (m *Manager) GetFieldIndexer() client.FieldIndexer { return m.cache }

// GetConfig returns a config whose clients are fenced as GetClient is.
func (m *Manager) GetConfig() *rest.Config { return m.config }

// GetHTTPClient returns a client that is fenced as GetClient is.
func (m *Manager) GetHTTPClient() *http.Client { return m.httpClient }

// Add adds a runnable. A manager from [New] refuses a controller, which would read a shard's cache
// without being confined to that shard's objects.
func (m *Manager) Add(r manager.Runnable) error {
	if _, ok := r.(insides.Startable); ok && m.beside {
		return errors.New("a controller was added to a manager from shard.New with controller-runtime's builder: " +
			"use shard.NewControllerManagedBy to shard it, or add it to the wrapped manager to keep one instance")
	}
	return m.Manager.Add(r)
}
