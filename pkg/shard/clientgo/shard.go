package clientgo

import (
	"cmp"
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/ringshard/ringshard/internal/shard/sharded"
	"github.com/ringshard/ringshard/pkg/shard"
)

// Options configures a Shard.
type Options struct {
	// Shard names the ring and the shard. Its empty fields fall back to the RINGSHARD_ variables.
	Shard shard.Options

	// Lease is the one that the program has elected its leader through so far, which keeps such a leader
	// and the shards apart. Leave it empty if the program has no leader election.
	Lease toolscache.ObjectName

	// Scheme has the types of the queues and informers. The default is client-go's.
	Scheme *runtime.Scheme

	// HealthProbeBindAddress is where to serve /healthz and /readyz, and MetricsBindAddress where to serve
	// /metrics, over plain HTTP. Neither is served by default.
	HealthProbeBindAddress, MetricsBindAddress string
}

// Shard is one replica of a controller.
type Shard struct {
	mgr *shard.Manager
	// shard is nil when no ring is named.
	shard *sharded.Shard
	cache *programCache
	// life ends when Run has returned.
	life context.Context
	end  context.CancelFunc
}

// New returns a Shard that has not started. It logs through klog.
func New(config *rest.Config, opts Options) (*Shard, error) {
	logf.SetLogger(klog.Background()) // Only the first call counts, so a program's own stands.
	s := &Shard{cache: &programCache{byKind: map[schema.GroupVersionKind][]toolscache.SharedIndexInformer{}}}
	mgr, err := shard.NewManager(config, manager.Options{
		NewCache: func(config *rest.Config, opts cache.Options) (_ cache.Cache, err error) {
			s.cache.scheme = opts.Scheme
			s.cache.Cache, err = cache.New(config, opts)
			return s.cache, err
		},
		Scheme:         opts.Scheme,
		LeaderElection: opts.Lease != toolscache.ObjectName{}, LeaderElectionReleaseOnCancel: true,
		LeaderElectionID: opts.Lease.Name, LeaderElectionNamespace: opts.Lease.Namespace,
		HealthProbeBindAddress: opts.HealthProbeBindAddress,
		Metrics:                server.Options{BindAddress: cmp.Or(opts.MetricsBindAddress, "0")},
	}, opts.Shard)
	if err != nil {
		return nil, err
	}
	s.mgr, s.shard = mgr, sharded.Of(mgr.Manager)
	s.life, s.end = context.WithCancel(context.Background())
	return s, errors.Join(mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("ping", healthz.Ping))
}

// Config returns the config for every client that the workers write through.
func (s *Shard) Config() *rest.Config { return rest.CopyConfig(s.mgr.GetConfig()) }

// Holds reports whether the keys of obj are this replica's. With no ring they all are. The answer can change at any
// time, except between Get and Done of one of them.
func (s *Shard) Holds(obj runtime.Object) bool {
	object, ok := obj.(client.Object)
	return ok && s.mgr.Holds(object)
}

// OnLeader has one replica call run, with a context that ends when that replica stops. An error ends [Shard.Run].
func (s *Shard) OnLeader(run func(context.Context) error) error {
	return s.mgr.Add(manager.RunnableFunc(run))
}

// Run takes part in the ring until ctx ends. It then waits for the keys that
// workers have, and shuts the queues down. The process must exit when it returns.
func (s *Shard) Run(ctx context.Context) error {
	defer s.end()
	return s.mgr.Start(ctx)
}
