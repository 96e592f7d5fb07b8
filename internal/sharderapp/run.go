// Package sharderapp puts the sharder together, for its binary and for tests that run it in process.
package sharderapp

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	webhookserver "sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/kube/ringlookup"
	"github.com/ringshard/ringshard/internal/labeller"
	"github.com/ringshard/ringshard/internal/webhook"
	"github.com/ringshard/ringshard/internal/webhook/certificate"
)

// replica is what one sharder process has, leader or not.
type replica struct {
	opts         Options
	mgr          manager.Manager
	clients      kubernetes.Interface
	objects      metadata.Interface
	labelling    labeller.Clients
	lookup       ringlookup.Lookup
	certificates *certificate.Keeper
}

// Run runs a sharder until ctx ends. One process can run several.
func Run(ctx context.Context, config *rest.Config, opts Options) error {
	endpoint, err := opts.validate()
	if err != nil {
		return err
	}
	if opts.Manager.Logger.GetSink() != nil {
		ctx = log.IntoContext(ctx, opts.Manager.Logger)
	}
	config = rest.CopyConfig(config)
	// --label-rate and the API server's fairness are the only limits.
	config.QPS, config.RateLimiter = -1, nil

	r := &replica{opts: opts}
	if err := r.setUp(ctx, config, endpoint); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	return r.mgr.Start(ctx)
}

func (r *replica) setUp(ctx context.Context, config *rest.Config, endpoint endpoint) (err error) {
	if r.clients, err = kubernetes.NewForConfig(config); err != nil {
		return err
	}
	if r.objects, err = metadata.NewForConfig(config); err != nil {
		return err
	}
	if r.labelling, err = labeller.NewClients(config, r.objects); err != nil {
		return err
	}
	r.lookup = ringlookup.Lookup{Discovery: r.clients.Discovery().RESTClient()}
	if err := r.ensureNamespace(ctx); err != nil {
		return err
	}
	r.certificates, err = certificate.NewKeeper(ctx, r.clients.CoreV1().Secrets(r.opts.Namespace), endpoint.serverName, r.opts.CertificateLifetime)
	if err != nil {
		return err
	}

	options := r.opts.Manager
	options.Scheme = runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(options.Scheme), v1alpha1.AddToScheme(options.Scheme)); err != nil {
		return err
	}
	options.Cache.DefaultTransform = cache.TransformStripManagedFields()
	options.WebhookServer = webhookserver.NewServer(webhookserver.Options{
		Host: endpoint.bindHost, Port: endpoint.bindPort,
		TLSOpts: []func(*tls.Config){func(c *tls.Config) {
			// Without HTTP/2, no client can flood the server with streams that it resets.
			c.GetCertificate, c.NextProtos = r.certificates.GetCertificate, []string{"http/1.1"}
		}},
	})
	if r.mgr, err = manager.New(config, options); err != nil {
		return err
	}
	return errors.Join(r.addWebhook(ctx), r.mgr.Add(r.certificates), r.mgr.Add(manager.RunnableFunc(r.campaign)))
}

// ensureNamespace creates the namespace of a sharder that runs outside the cluster. In a pod it exists.
func (r *replica) ensureNamespace(ctx context.Context) error {
	namespaces := r.clients.CoreV1().Namespaces()
	_, err := namespaces.Get(ctx, r.opts.Namespace, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.opts.Namespace}}, metav1.CreateOptions{})
		if client.IgnoreAlreadyExists(err) != nil {
			return fmt.Errorf("namespace %s does not exist; create it, or name another with --namespace: %w", r.opts.Namespace, err)
		}
	} else if err != nil {
		return fmt.Errorf("reading namespace %s: %w", r.opts.Namespace, err)
	}
	return nil
}

func (r *replica) addWebhook(ctx context.Context) error {
	rings, err := r.mgr.GetCache().GetInformer(ctx, &v1alpha1.ControllerRing{})
	if meta.IsNoMatchError(err) {
		return fmt.Errorf("install Ringshard's CustomResourceDefinitions first: %w", err)
	} else if err != nil {
		return err
	}
	if _, err := rings.AddEventHandler(toolscache.ResourceEventHandlerFuncs{DeleteFunc: func(ring any) {
		if name, err := toolscache.DeletionHandlingObjectToName(ring); err == nil {
			webhook.ForgetRing(name.Name)
		}
	}}); err != nil {
		return err
	}
	server := r.mgr.GetWebhookServer()
	server.Register(webhook.Pattern, webhook.NewHandler(r.mgr.GetCache(), r.lookup, r.objects))
	return errors.Join(
		r.mgr.AddHealthzCheck("ping", healthz.Ping),
		r.mgr.AddReadyzCheck("webhook", server.StartedChecker()),
		r.mgr.AddReadyzCheck("rings", func(*http.Request) error {
			if !rings.HasSynced() {
				return errors.New("the ControllerRings have not been listed yet")
			}
			return nil
		}),
	)
}
