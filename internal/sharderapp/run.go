// Package sharderapp puts the sharder's controllers into one manager, for its binary and for tests that
// run it in process.
package sharderapp

import (
	"context"
	"errors"
	"os"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/labeller"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/sharder"
	"github.com/ringshard/ringshard/internal/shardlease"
	"github.com/ringshard/ringshard/internal/webhook"
)

const (
	// LeaseName names the leader's Lease in the sharder's namespace.
	LeaseName = protocol.SharderLease
	// retryPeriod is short so that a standby takes over a released Lease within about a second.
	retryPeriod   = 500 * time.Millisecond
	renewDeadline = 10 * time.Second
)

// +kubebuilder:rbac:groups=coordination.k8s.io,namespace=ringshard-system,resources=leases,verbs=create
// +kubebuilder:rbac:groups=coordination.k8s.io,namespace=ringshard-system,resources=leases,resourceNames=ringshard-sharder,verbs=get;update

// Run runs a sharder until ctx ends, or it loses its leadership. One process can run several.
func Run(ctx context.Context, config *rest.Config, opts Options) error {
	hook, err := opts.validate()
	if err != nil {
		return err
	}
	if opts.Manager.Logger.GetSink() != nil {
		ctx = log.IntoContext(ctx, opts.Manager.Logger)
	}
	config = rest.CopyConfig(config)
	// --label-rate and the API server's fairness are the only limits: a hand-over must not wait for
	// the labeller.
	config.QPS, config.RateLimiter = -1, nil

	var mgr manager.Manager
	if err = ensureNamespace(ctx, config, opts.Namespace); err == nil {
		mgr, err = newManager(config, opts)
	}
	if err == nil {
		err = addControllers(ctx, mgr, opts, hook)
	}
	switch {
	case ctx.Err() != nil:
		return nil
	case err != nil:
		return err
	}
	return mgr.Start(ctx)
}

func newManager(config *rest.Config, opts Options) (manager.Manager, error) {
	options := opts.Manager
	options.Scheme = runtime.NewScheme()
	hasRing, err := labels.Parse(v1alpha1.LabelRing)
	if err := errors.Join(err, clientgoscheme.AddToScheme(options.Scheme), v1alpha1.AddToScheme(options.Scheme)); err != nil {
		return nil, err
	}
	options.Cache.DefaultTransform = cache.TransformStripManagedFields()
	options.Cache.ByObject = map[client.Object]cache.ByObject{
		&coordinationv1.Lease{}:                                 {Label: hasRing},
		&admissionregistrationv1.MutatingWebhookConfiguration{}: {Label: hasRing},
	}
	options.Controller.SkipNameValidation = new(true) // The names would clash with another Run's.
	// controller-runtime 0.24's priority queue can deadlock as it shuts down, and a leader would then keep
	// its Lease for the 30 s of the manager's grace. No request here has a priority.
	options.Controller.UsePriorityQueue = new(false)

	// The manager's own lock would record Events in the core group, to which the sharder has no right.
	host, _ := os.Hostname()
	identity := resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())}
	if !opts.LeaderElect {
		identity.Identity = unelected
	}
	options.LeaderElectionResourceLockInterface, err = resourcelock.NewFromKubeconfig(
		resourcelock.LeasesResourceLock, opts.Namespace, LeaseName, identity, config, renewDeadline)
	if err != nil {
		return nil, err
	}
	options.LeaderElection, options.LeaderElectionID, options.LeaderElectionReleaseOnCancel = opts.LeaderElect, LeaseName, true
	options.RetryPeriod, options.RenewDeadline = new(retryPeriod), new(renewDeadline)
	mgr, err := manager.New(config, options)
	if err != nil || opts.LeaderElect {
		return mgr, err
	}
	beat, err := heartbeat(options.LeaderElectionResourceLockInterface)
	return mgr, errors.Join(err, mgr.Add(beat))
}

func addControllers(ctx context.Context, mgr manager.Manager, opts Options, hook webhook.Options) error {
	live, err := client.New(mgr.GetConfig(), client.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), FieldOwner: sharder.FieldOwner,
	})
	if err != nil {
		return err
	}
	leases, err := shardlease.Add(mgr, live)
	if err != nil {
		return err
	}
	labels, err := labeller.New(mgr.GetConfig(), mgr.GetEventRecorder("ringshard.dev/labeller"), labeller.Options{
		Workers: opts.LabelWorkers, Rate: opts.LabelRate, SkippedNamespaces: webhook.SkippedNamespaces(opts.Namespace),
	})
	if err != nil {
		return err
	}
	return errors.Join(sharder.Add(mgr, live, leases), webhook.Add(ctx, mgr, labels, hook), mgr.AddHealthzCheck("ping", healthz.Ping))
}
