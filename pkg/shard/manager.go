package shard

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shard/election"
	"github.com/ringshard/ringshard/internal/shard/hidelabel"
	"github.com/ringshard/ringshard/internal/shard/packed"
	"github.com/ringshard/ringshard/internal/shard/plan"
	"github.com/ringshard/ringshard/internal/shard/printring"
	"github.com/ringshard/ringshard/internal/shard/sharded"
)

// Manager is a manager.Manager that is one shard of a ring.
type Manager struct {
	manager.Manager

	name string
	// planned says that a ring is named, to be joined or printed.
	planned bool
	// shard is nil when no ring is named.
	shard *sharded.Shard
}

// NewManager stands in for ctrl.NewManager. A controller is sharded if its For is a main resource of the
// ring. One that shares memory with another part, and all else that needs leader election, runs on one shard. With no ring
// it is a plain manager that hides partition labels.
//
// It reads the ring, to make the cache for its mode. If that changes, Start returns an error, and the process
// must be started again.
//
// It adds a readiness check, named "shard-<ring>", that says what the shard is waiting for.
func NewManager(config *rest.Config, options manager.Options, opts Options) (*Manager, error) {
	if config == nil {
		return nil, errors.New("must specify Config")
	}
	if err := opts.fromEnvironment(); err != nil {
		return nil, err
	}
	if (opts.PrintRing || opts.Embedded) && opts.Ring == "" {
		opts.Ring = protocol.RingName(cmp.Or(election.LeaderLease(options).Name, filepath.Base(os.Args[0])))
	}
	identity, err := opts.identity(options)
	if err != nil {
		return nil, err
	}
	settings, err := plan.ParseSettings(opts.Controllers)
	if err == nil && identity.Ring != "" {
		err = sharded.Check(options)
	}
	if err != nil {
		return nil, err
	}
	if opts.Pack && !opts.PrintRing {
		packed.Use(&options)
	}
	m := &Manager{name: identity.Name, planned: identity.Ring != ""}
	switch {
	case opts.PrintRing:
		m.Manager, err = printring.NewManager(config, options, identity.Ring, election.LeaseNamespace(options), settings, os.Stdout)
	case identity.Ring == "":
		config = sharded.Wrapping(config, &options, new(hidelabel.Hider).Wrap)
		m.Manager, err = manager.New(config, options)
	default:
		m.Manager, err = sharded.NewManager(config, options, identity, settings)
		m.shard = sharded.Of(m.Manager)
	}
	if err != nil {
		return nil, err
	}
	return m, nil
}

// Name returns this shard's name: Options.Name, or its default.
func (m *Manager) Name() string { return m.name }

// Holds reports whether requests for obj are this shard's to reconcile. That is so of every object
// when no ring is named, and otherwise of none whose type the ring does not list. The answer can
// change at any time, except for the object of a running reconcile.
func (m *Manager) Holds(obj client.Object) bool { return m.shard == nil || m.shard.Holds(obj) }
