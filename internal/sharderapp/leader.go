package sharderapp

import (
	"context"
	"maps"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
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
	retryPeriod = 500 * time.Millisecond
)

// +kubebuilder:rbac:groups=coordination.k8s.io,namespace=ringshard-system,resources=leases,verbs=create
// +kubebuilder:rbac:groups=coordination.k8s.io,namespace=ringshard-system,resources=leases,resourceNames=ringshard-sharder,verbs=get;update
// +kubebuilder:rbac:groups="",namespace=ringshard-system,resources=events,verbs=create;patch

// campaign runs the leader's controllers, in a new manager for each term. A manager that loses its
// Lease stops for good, and an outage of the API server should not take the webhook down with it. An
// old term that lingers does no harm, since every write of the controllers is conditional.
func (r *replica) campaign(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		term, err := r.newTerm()
		if err == nil {
			err = term.Start(ctx)
		}
		if err != nil && ctx.Err() == nil {
			r.mgr.GetLogger().Error(err, "The leader's controllers stopped; starting them again")
		}
	}, time.Second)
	return nil
}

func (r *replica) newTerm() (manager.Manager, error) {
	byObject := ringready.CacheByObject()
	maps.Copy(byObject, sharder.CacheByObject())
	term, err := manager.New(r.mgr.GetConfig(), manager.Options{
		Scheme:         r.mgr.GetScheme(),
		Logger:         r.mgr.GetLogger(),
		MapperProvider: func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return r.mgr.GetRESTMapper(), nil },
		Cache:          cache.Options{ByObject: byObject, DefaultTransform: cache.TransformStripManagedFields()},
		Metrics:        metricsserver.Options{BindAddress: "0"},
		Controller:     config.Controller{SkipNameValidation: new(true)},

		LeaderElection:                r.opts.LeaderElect,
		LeaderElectionID:              LeaseName,
		LeaderElectionNamespace:       r.opts.Namespace,
		LeaderElectionReleaseOnCancel: true,
		RetryPeriod:                   new(retryPeriod),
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
		Labeller: labeller.New(r.objects, term.GetEventRecorder("ringshard.dev/labeller"), labeller.Options{
			Workers: r.opts.LabelWorkers, Rate: r.opts.LabelRate, SkippedNamespaces: webhook.SkippedNamespaces(r.opts.Namespace),
		}),
	}
	if err := ready.AddTo(term); err != nil {
		return nil, err
	}
	return term, sharder.Add(term)
}
