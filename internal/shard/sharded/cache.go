package sharded

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/ringshard/ringshard/internal/kube/ringlookup"
	"github.com/ringshard/ringshard/internal/shard/childlabel"
	"github.com/ringshard/ringshard/internal/shard/hidelabel"
	"github.com/ringshard/ringshard/internal/shard/informers"
	"github.com/ringshard/ringshard/internal/shard/insides"
	"github.com/ringshard/ringshard/internal/shard/layout"
	"github.com/ringshard/ringshard/internal/shard/shardcache"
)

// readTimeout is how long making a manager waits for the ring.
const readTimeout = 10 * time.Second

// chooseMode reads the ring, since the cache is made for one mode. Whole needs nothing of the ring, and so is
// also for one that cannot be read yet. A shard whose choice turns out wrong stops, to be started again.
func (s *Shard) chooseMode(lookup ringlookup.Lookup, hider *hidelabel.Hider) {
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	if ring, whole, _ := s.member.Read(ctx); !whole { // The membership reports what keeps it from reading.
		if s.layouts = layout.NewSource(lookup, false, s.log); s.layouts.Prime(ctx, ring) == nil {
			s.share = shardcache.New(shardcache.Options{Layouts: s.layouts, Hider: hider, Log: s.log, Advanced: func() { s.holdings.Advance() }})
			return
		}
	}
	s.layouts = layout.NewSource(lookup, true, s.log)
}

// useCache changes opts so that the shard follows the informers of the program's cache. In Whole, that cache
// and the client are what the program and controller-runtime make them.
func (s *Shard) useCache(opts *manager.Options) {
	newCache, newClient := opts.NewCache, opts.NewClient
	if newCache == nil {
		newCache = cache.New
	}
	opts.NewCache = func(config *rest.Config, opts cache.Options) (_ cache.Cache, err error) {
		// The program's selectors do not apply to it.
		if s.locator.Namespaces, err = cache.New(config, cache.Options{
			HTTPClient: opts.HTTPClient, Scheme: opts.Scheme, Mapper: opts.Mapper, DefaultTransform: cache.TransformStripManagedFields(),
		}); err != nil {
			return nil, err
		}
		followed := informers.Cache{Scheme: opts.Scheme, Mapper: opts.Mapper}
		if s.share != nil {
			followed.Replace, s.share.Scheme = s.share.Replace, opts.Scheme
			if s.share.Metadata, err = metadata.NewForConfigAndClient(config, opts.HTTPClient); err != nil {
				return nil, err
			}
		}
		// The option reaches the informers that NewCache itself starts, and follow those of one that drops it.
		opts.NewInformer = s.informers.Hook(followed, opts.NewInformer)
		if s.programCache, err = newCache(config, opts); err != nil {
			return nil, err
		}
		if err := s.follow(s.programCache, followed); err != nil || s.share == nil {
			return s.programCache, err
		}
		s.share.Cache = s.programCache
		return s.share, nil
	}
	if s.share == nil {
		return
	}
	if newClient == nil {
		newClient = client.New
	}
	opts.NewClient = func(config *rest.Config, opts client.Options) (client.Client, error) {
		c, err := newClient(config, opts)
		return childlabel.Wrap(c, childlabel.Options{Layouts: s.layouts, Informers: s.informers, Live: func() client.Reader { return s.mgr.GetAPIReader() }}), err
	}
}

// follow has the barrier cover the informers that a cache makes from now on, if it is of the ring's cluster.
func (s *Shard) follow(reader client.Reader, as informers.Cache) error {
	factories, err := insides.FactoriesOf(reader)
	for _, f := range factories {
		if as.Scheme, as.Mapper = f.Scheme, f.Mapper; err == nil && (!as.Extra || f.Config.Host == s.host) {
			s.informers.Install(as, f.NewInformer)
		}
	}
	return err
}

// inRing is an informers.Matters.
func (s *Shard) inRing(kind schema.GroupKind) bool {
	ring := s.layouts.Current()
	return ring != nil && ring.Kind(kind) != nil
}
