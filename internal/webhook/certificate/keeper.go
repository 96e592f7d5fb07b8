package certificate

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/ringshard/ringshard/internal/kube/conflict"
	"github.com/ringshard/ringshard/internal/kube/wakeup"
)

// SecretName names the Secret, in the sharder's namespace, that holds the authorities.
const SecretName = "ringshard-webhook-ca"

const (
	defaultLifetime = 365 * 24 * time.Hour
	syncInterval    = 10 * time.Second
)

var expiry = promauto.With(metrics.Registry).NewGauge(prometheus.GaugeOpts{
	Name: "ringshard_webhook_certificate_expiration_timestamp_seconds",
	Help: "When the certificate that this replica serves expires.",
})

// Keeper keeps one replica's serving certificate in line with the Secret, and the Secret valid.
type Keeper struct {
	secrets  corev1client.SecretInterface
	host     string
	lifetime time.Duration
	current  atomic.Pointer[state]
	changed  chan struct{}
}

type state struct {
	authorities authorities
	serving     *tls.Certificate
}

// +kubebuilder:rbac:groups="",namespace=ringshard-system,resources=secrets,verbs=create
// +kubebuilder:rbac:groups="",namespace=ringshard-system,resources=secrets,resourceNames=ringshard-webhook-ca,verbs=get;update

// NewKeeper returns a Keeper that has a certificate for host. A lifetime of zero means a year.
func NewKeeper(ctx context.Context, secrets corev1client.SecretInterface, host string, lifetime time.Duration) (*Keeper, error) {
	k := &Keeper{secrets: secrets, host: host, lifetime: cmp.Or(lifetime, defaultLifetime), changed: make(chan struct{}, 1)}
	k.current.Store(&state{})
	return k, k.sync(ctx)
}

// GetCertificate is for a tls.Config.
func (k *Keeper) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return k.current.Load().serving, nil
}

// Bundle returns the authorities that the API server should trust, as PEM.
func (k *Keeper) Bundle() []byte { return k.current.Load().authorities.bundle() }

// Changed tells one receiver that Bundle has changed.
func (k *Keeper) Changed() <-chan struct{} { return k.changed }

// NeedLeaderElection is false, since every replica serves the webhook.
func (*Keeper) NeedLeaderElection() bool { return false }

// Start keeps the certificate fresh until ctx ends.
func (k *Keeper) Start(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := k.sync(ctx); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Serving the last certificate")
		}
	}, min(syncInterval, k.lifetime/30))
	return nil
}

func (k *Keeper) sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var shared authorities
	if err := conflict.Retry(func() (err error) {
		shared, err = k.syncSecret(ctx)
		return err
	}); err != nil {
		return fmt.Errorf("keeping the webhook's certificate authority in Secret %s: %w", SecretName, err)
	}
	if bytes.Equal(shared.bundle(), k.Bundle()) {
		return nil
	}
	serving, err := shared.issue(k.host)
	if err != nil {
		return fmt.Errorf("issuing a certificate for %s: %w", k.host, err)
	}
	k.current.Store(&state{shared, serving})
	expiry.Set(float64(shared[0].cert.NotAfter.Unix()))
	log.FromContext(ctx).Info("Issued a webhook certificate", "host", k.host, "expires", shared[0].cert.NotAfter)
	wakeup.Send(k.changed)
	return nil
}

func (k *Keeper) syncSecret(ctx context.Context) (authorities, error) {
	secret, err := k.secrets.Get(ctx, SecretName, metav1.GetOptions{})
	missing := apierrors.IsNotFound(err)
	if missing {
		secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: SecretName}}
	} else if err != nil {
		return nil, err
	}
	shared := decode(secret.Data)
	if len(shared) == 0 {
		// The API server still trusts what a deleted or garbled Secret held.
		shared = k.current.Load().authorities
	}
	if shared, err = shared.rotated(time.Now(), k.lifetime); err != nil {
		return nil, err
	}
	if maps.EqualFunc(secret.Data, shared.encode(), bytes.Equal) {
		return shared, nil
	}
	secret.Data = shared.encode()
	if missing {
		_, err = k.secrets.Create(ctx, secret, metav1.CreateOptions{})
	} else {
		_, err = k.secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
	return shared, err
}
