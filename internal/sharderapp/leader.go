package sharderapp

import (
	"context"
	"maps"
	"net/http"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/ringshard/ringshard/internal/labeller"
	"github.com/ringshard/ringshard/internal/ringready"
	"github.com/ringshard/ringshard/internal/sharder"
	"github.com/ringshard/ringshard/internal/webhook"
)

const (
	// LeaseName names the leader's Lease in the sharder's namespace.
	LeaseName = "ringshard-sharder"
	// retryPeriod is short so that a standby takes over a released Lease within about a second.
	retryPeriod   = 500 * time.Millisecond
	renewDeadline = 10 * time.Second
)

// +kubebuilder:rbac:groups=coordination.k8s.io,namespace=ringshard-system,resources=leases,verbs=create
// +kubebuilder:rbac:groups=coordination.k8s.io,namespace=ringshard-system,resources=leases,resourceNames=ringshard-sharder,verbs=get;update

// campaign runs the leader's controllers, in a new manager for each term. A manager that loses its
// Lease stops for good, and an outage of the API server should not take the webhook down with it. An
// old term that lingers does no harm, since every write of the controllers is conditional.
func (r *replica) campaign(ctx context.Context) error {
	// One identity for all terms, so that after an outage the leader need not wait out its own Lease.
	host, _ := os.Hostname()
	identity := resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())}
	lock, err := resourcelock.NewFromKubeconfig(resourcelock.LeasesResourceLock, r.opts.Namespace, LeaseName, identity, r.mgr.GetConfig(), renewDeadline)
	if err != nil {
		return err
	}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		term, err := r.newTerm(lock)
		if err == nil {
			err = term.Start(ctx)
		}
		if err != nil && ctx.Err() == nil {
			r.mgr.GetLogger().Error(err, "The leader's controllers stopped; starting them again")
		}
	}, time.Second)
	return nil
}

func (r *replica) newTerm(lock resourcelock.Interface) (manager.Manager, error) {
	byObject := ringready.CacheByObject()
	maps.Copy(byObject, sharder.CacheByObject())
	term, err := manager.New(r.mgr.GetConfig(), manager.Options{
		Scheme:         r.mgr.GetScheme(),
		Logger:         r.mgr.GetLogger(),
		MapperProvider: func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return r.mgr.GetRESTMapper(), nil },
		Cache:          cache.Options{ByObject: byObject, DefaultTransform: cache.TransformStripManagedFields()},
		Metrics:        metricsserver.Options{BindAddress: "0"},
		Controller:     config.Controller{SkipNameValidation: new(true)},

		LeaderElection:                      r.opts.LeaderElect,
		LeaderElectionID:                    LeaseName,
		LeaderElectionResourceLockInterface: lock,
		RenewDeadline:                       new(renewDeadline),
		LeaderElectionReleaseOnCancel:       true,
		RetryPeriod:                         new(retryPeriod),
	})
	if err != nil {
		return nil, err
	}
	ready := &ringready.Controller{
		Lookup: r.lookup,
		Access: r.clients.AuthorizationV1().SelfSubjectAccessReviews(),
		Configurations: &webhook.Configurations{
			Client:    r.clients.AdmissionregistrationV1().MutatingWebhookConfigurations(),
			Namespace: r.opts.Namespace, URL: r.opts.WebhookURL, CABundle: r.certificates.Bundle,
		},
		BundleChanged: r.certificates.Changed(),
		Labeller: labeller.New(r.labelling, term.GetEventRecorder("ringshard.dev/labeller"), labeller.Options{
			Workers: r.opts.LabelWorkers, Rate: r.opts.LabelRate, SkippedNamespaces: webhook.SkippedNamespaces(r.opts.Namespace),
		}),
	}
	if err := ready.AddTo(term); err != nil {
		return nil, err
	}
	return term, sharder.Add(term)
}
