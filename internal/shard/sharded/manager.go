package sharded

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/ringshard/ringshard/internal/shard/background"
	"github.com/ringshard/ringshard/internal/shard/caller"
	"github.com/ringshard/ringshard/internal/shard/election"
	"github.com/ringshard/ringshard/internal/shard/hidelabel"
	"github.com/ringshard/ringshard/internal/shard/informers"
	"github.com/ringshard/ringshard/internal/shard/insides"
	"github.com/ringshard/ringshard/internal/shard/membership"
	"github.com/ringshard/ringshard/internal/shard/plan"
	"github.com/ringshard/ringshard/internal/shard/shardcache"
)

// Wrapping returns a copy of config whose transport is wrapped, and does the same to the HTTP clients that opts bring.
func Wrapping(config *rest.Config, opts *manager.Options, wrap transport.WrapperFunc) *rest.Config {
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

// Check returns why a manager with these options cannot be a shard, or nil.
func Check(opts manager.Options) error {
	return errors.Join(insides.Check(), informers.Check(), election.Check(opts))
}

// NewManager returns a manager that is a shard. identity must be complete, and opts must pass Check.
func NewManager(config *rest.Config, opts manager.Options, identity membership.Options, settings plan.Settings) (manager.Manager, error) {
	if opts.Logger.GetSink() == nil {
		opts.Logger = logf.Log
	}
	hider := &hidelabel.Hider{}
	s, err := newShard(config, identity, hider, &opts)
	if err != nil {
		return nil, err
	}
	s.settings = settings
	s.useCache(&opts)
	base := opts.BaseContext
	if base == nil {
		base = context.Background
	}
	opts.BaseContext = func() context.Context {
		ctx, cancel := context.WithCancel(base())
		context.AfterFunc(s.abandoned, cancel)
		return ctx
	}
	if c := opts.Client.Cache; c != nil {
		opts.Client.Cache = new(*c) // The manager puts its cache there.
		if err := s.follow(c.Reader, informers.Cache{Extra: true}); err != nil {
			return nil, err
		}
	}
	config = Wrapping(config, &opts, transport.Wrappers(s.fence.Wrap, hider.Wrap, shardcache.Narrowing))
	if s.mgr, err = manager.New(config, opts); err != nil {
		return nil, err
	}
	s.made = time.Now()
	// Started by the first event, they would pass for the background work of the reconcile that records it.
	before := background.Manager.Apply()
	err = insides.StartBroadcasters(s.mgr)
	if before.Apply(); err != nil {
		return nil, err
	}
	return shardManager{s.mgr, s}, errors.Join(s.mgr.AddReadyzCheck("shard-"+identity.Ring, s.ready), s.mgr.Add(foundation{s}), s.mgr.Add(s))
}

// Of returns the shard of a manager from NewManager, or nil for any other.
func Of(mgr manager.Manager) *Shard {
	m, _ := mgr.(shardManager)
	return m.shard
}

// Start returns as soon as the shard is abandoned, so that the process ends before another takes over.
func (m shardManager) Start(ctx context.Context) error {
	if err := m.shard.makePlan(ctx); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() {
		background.Manager.Apply()
		ended <- m.Manager.Start(ctx)
	}()
	select {
	case err := <-ended:
		return cmp.Or(context.Cause(m.shard.abandoned), err)
	case <-m.shard.abandoned.Done():
		return context.Cause(m.shard.abandoned)
	}
}

func (m shardManager) Elected() <-chan struct{} {
	m.shard.askedElected.Do(func() {
		m.shard.log.Info("The program waits for Elected, which happens on one shard only", "caller", caller.Here())
	})
	m.shard.election.Need()
	return m.Manager.Elected()
}
