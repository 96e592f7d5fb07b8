// Package webhook sees to it that a ring's objects carry their partition label.
//
// The handler, which every replica serves, sets the label as an object is written. It never rejects a
// request, and leaves to the labeller whatever it cannot decide. The controller, which the leader runs,
// keeps each ring's webhook configuration and its CA bundle, starts the ring's labeller, and reports on
// both in the Ready condition. A ring whose shards work with cache Whole has neither.
//
// One more webhook, for all rings, keeps copies of the label out of pod templates and selectors.
package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	webhookserver "sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/kube/ringlookup"
	"github.com/ringshard/ringshard/internal/kube/undone"
	"github.com/ringshard/ringshard/internal/labeller"
	"github.com/ringshard/ringshard/internal/webhook/certificate"
)

// Options say where the webhook listens, and how the API server reaches it.
type Options struct {
	// Namespace is the sharder's.
	Namespace string
	Host      string
	Port      int
	// URL, if set, is the base URL that the API server calls instead of the Service.
	URL string
	// ServerName is the name on the certificate.
	ServerName string
	// CertificateLifetime is that of the certificate authority. Zero means a year.
	CertificateLifetime time.Duration
}

// Add adds the server, its certificates and the controller to mgr, whose cache needs only the webhook
// configurations that have a ring's label.
func Add(ctx context.Context, mgr manager.Manager, labels *labeller.Labeller, opts Options) error {
	clients, clientsErr := kubernetes.NewForConfig(mgr.GetConfig())
	objects, objectsErr := metadata.NewForConfig(mgr.GetConfig())
	if err := errors.Join(clientsErr, objectsErr); err != nil {
		return err
	}
	certificates, err := certificate.NewKeeper(ctx, clients.CoreV1().Secrets(opts.Namespace), opts.ServerName, opts.CertificateLifetime)
	if err != nil {
		return err
	}
	lookup := ringlookup.Lookup{Discovery: clients.Discovery().RESTClient()}

	server := webhookserver.NewServer(webhookserver.Options{
		Host: opts.Host, Port: opts.Port,
		TLSOpts: []func(*tls.Config){func(c *tls.Config) {
			// Without HTTP/2, no client can flood the server with streams that it resets.
			c.GetCertificate, c.NextProtos = certificates.GetCertificate, []string{"http/1.1"}
		}},
	})
	server.Register(Pattern, shortLived(NewHandler(mgr.GetCache(), lookup, objects), clock.RealClock{}))
	server.Register(copiesPath, shortLived(http.HandlerFunc(serveCopies), clock.RealClock{}))
	c := &reconciler{
		client: mgr.GetClient(), live: mgr.GetAPIReader(), lookup: lookup, labeller: labels,
		certificates: certificates, namespace: opts.Namespace, url: opts.URL, runs: map[string]*labelling{},
		writes: undone.New(clock.RealClock{}),
	}
	return errors.Join(
		watchRings(ctx, mgr), mgr.Add(server), mgr.AddReadyzCheck("webhook", server.StartedChecker()),
		mgr.Add(certificates), c.addTo(mgr),
	)
}

// watchRings makes every replica cache the rings, which the handler needs before it is ready.
func watchRings(ctx context.Context, mgr manager.Manager) error {
	rings, err := mgr.GetCache().GetInformer(ctx, &v1alpha1.ControllerRing{})
	if meta.IsNoMatchError(err) {
		return fmt.Errorf("install Ringshard's CustomResourceDefinitions first: %w", err)
	} else if err != nil {
		return err
	}
	if _, err := rings.AddEventHandler(toolscache.ResourceEventHandlerFuncs{DeleteFunc: func(ring any) {
		if name, err := toolscache.DeletionHandlingObjectToName(ring); err == nil {
			forgetRing(name.Name)
		}
	}}); err != nil {
		return err
	}
	return mgr.AddReadyzCheck("rings", func(*http.Request) error {
		if !rings.HasSynced() {
			return errors.New("the ControllerRings have not been listed yet")
		}
		return nil
	})
}
