package membership

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// apiClient has a connection and a rate limit of its own, so that a renewal never queues behind the
// workload's requests.
type apiClient struct {
	leases coordinationclient.LeasesGetter
	rings  rest.Interface
	dialer *connrotation.Dialer
	config *rest.Config
	http   *http.Client

	holder  string
	timeout time.Duration
	// latest is the Lease last read or written. Updates keep what others have put on it. Only the
	// request in flight uses it.
	latest *coordinationv1.Lease
}

func newAPIClient(config *rest.Config, opts Options, holder string) (*apiClient, error) {
	config = rest.CopyConfig(config)
	if config.Dial == nil {
		config.Dial = (&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}).DialContext
	}
	c := &apiClient{dialer: connrotation.NewDialer(config.Dial), holder: holder, timeout: opts.RequestTimeout}
	if config.Transport == nil {
		config.Dial = c.dialer.DialContext
	}
	config.RateLimiter, config.QPS, config.Timeout = nil, -1, 0
	if config.UserAgent == "" {
		config.UserAgent = rest.DefaultKubernetesUserAgent()
	}
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	if c.leases, err = coordinationclient.NewForConfigAndClient(config, httpClient); err != nil {
		return nil, err
	}
	c.config, c.http = config, httpClient
	c.rings, err = ringClient(rest.CopyConfig(config), httpClient)
	return c, err
}

func ringClient(config *rest.Config, httpClient *http.Client) (rest.Interface, error) {
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config.APIPath = "/apis"
	config.ContentConfig = rest.ContentConfig{
		GroupVersion:         &v1alpha1.GroupVersion,
		NegotiatedSerializer: serializer.NewCodecFactory(scheme).WithoutConversion(),
	}
	return rest.RESTClientForConfigAndClient(config, httpClient)
}

// do sends one request.
func (c *apiClient) do(ctx context.Context, req *Request) Result {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	leases := c.leases.Leases(req.Lease.Namespace)
	obj := &coordinationv1.Lease{}
	if req.Verb == Update || req.Verb == Claim {
		obj = c.latest.DeepCopy()
	}

	var err error
	switch req.Verb {
	case Create:
		req.Lease.WriteTo(obj)
		obj.Spec.AcquireTime = obj.Spec.RenewTime
		obj, err = leases.Create(ctx, obj, metav1.CreateOptions{})
	case Get:
		obj, err = leases.Get(ctx, req.Lease.Name, metav1.GetOptions{})
	case Update:
		req.Lease.WriteTo(obj)
		obj, err = leases.Update(ctx, obj, metav1.UpdateOptions{})
	case Claim:
		req.Lease.Label(obj)
		metav1.SetMetaDataAnnotation(&obj.ObjectMeta, protocol.AnnotationSuccessor, c.holder)
		obj, err = leases.Update(ctx, obj, metav1.UpdateOptions{})
	}
	if err == nil {
		c.latest = obj
		return Result{Lease: protocol.ParseLease(obj)}
	}

	res := Result{Outcome: protocol.OutcomeOf(err)}
	fix := ""
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		// HTTP/2 would go on using a connection that has gone dead for most of a minute.
		c.dialer.CloseAll()
	case req.Verb == Create && apierrors.IsNotFound(err):
		res.Outcome, fix = protocol.Failed, " (create the ring's leaseNamespace)"
	case apierrors.IsForbidden(err):
		fix = " (a shard needs get, create and update on leases in that namespace)"
	}
	res.Err = fmt.Errorf("cannot %s Lease %s/%s%s: %w", req.Verb, req.Lease.Namespace, req.Lease.Name, fix, err)
	return res
}
