package clientgo

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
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

	// Scheme has the types of the informers. The default is client-go's.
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
	// handlers has a *replaying for each registration of a handler.
	handlers sync.Map
	// life ends when Run has returned.
	life context.Context
	end  context.CancelFunc
}

// New returns a Shard that has not started. It logs through klog.
func New(config *rest.Config, opts Options) (*Shard, error) {
	logf.SetLogger(klog.Background()) // Only the first call counts, so a program's own stands.
	mgr, err := shard.NewManager(config, manager.Options{
		Scheme:         opts.Scheme,
		LeaderElection: opts.Lease != toolscache.ObjectName{}, LeaderElectionReleaseOnCancel: true,
		LeaderElectionID: opts.Lease.Name, LeaderElectionNamespace: opts.Lease.Namespace,
		HealthProbeBindAddress: opts.HealthProbeBindAddress,
		Metrics:                server.Options{BindAddress: cmp.Or(opts.MetricsBindAddress, "0")},
	}, opts.Shard)
	if err != nil {
		return nil, err
	}
	s := &Shard{mgr: mgr}
	s.life, s.end = context.WithCancel(context.Background())
	if s.shard = sharded.Of(mgr.Manager); s.shard != nil {
		s.shard.OnGain(s.replay)
	}
	return s, errors.Join(mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("ping", healthz.Ping))
}

// Config returns the config for every client that the workers write through.
func (s *Shard) Config() *rest.Config { return rest.CopyConfig(s.mgr.GetConfig()) }

// Run runs the informers and takes part in the ring until ctx ends. It then waits for the keys that
// workers have, and shuts the queues down. The process must exit when it returns.
func (s *Shard) Run(ctx context.Context) error {
	defer s.end()
	return s.mgr.Start(ctx)
}
