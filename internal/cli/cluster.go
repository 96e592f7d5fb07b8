package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/cli/ringstatus"
	"github.com/ringshard/ringshard/internal/kube/ringlookup"
	"github.com/ringshard/ringshard/internal/ring/placement"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

const pageSize = 500

var errNoRing = errors.New("there is no ring")

// cluster reads from the API server, always live.
type cluster struct {
	// client knows rings, tables and Leases.
	client    client.Client
	objects   metadata.Interface
	discovery *discovery.DiscoveryClient
	// namespace is that of the flag if scoped is set, and otherwise the kubeconfig's.
	namespace string
	scoped    bool
}

func (a *app) connect() (*cluster, error) {
	silenceLibraries()
	config, err := a.kube.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	// No command has more than a few requests in flight, and the API server has its own fairness.
	config.QPS = -1
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	scheme, mapper := ownKinds()
	c := &cluster{}
	if c.namespace, c.scoped, err = a.kube.ToRawKubeConfigLoader().Namespace(); err != nil {
		return nil, err
	}
	if c.client, err = client.New(config, client.Options{HTTPClient: httpClient, Scheme: scheme, Mapper: mapper}); err != nil {
		return nil, err
	}
	if c.objects, err = metadata.NewForConfigAndClient(config, httpClient); err != nil {
		return nil, err
	}
	c.discovery, err = discovery.NewDiscoveryClientForConfigAndClient(config, httpClient)
	return c, err
}

// ownKinds knows rings, tables and Leases with no discovery.
func ownKinds() (*runtime.Scheme, meta.RESTMapper) {
	scheme, mapper := runtime.NewScheme(), meta.NewDefaultRESTMapper(nil)
	utilruntime.Must(errors.Join(v1alpha1.AddToScheme(scheme), coordinationv1.AddToScheme(scheme)))
	mapper.Add(v1alpha1.GroupVersion.WithKind("ControllerRing"), meta.RESTScopeRoot)
	mapper.Add(v1alpha1.GroupVersion.WithKind("RingAssignment"), meta.RESTScopeRoot)
	mapper.Add(coordinationv1.SchemeGroupVersion.WithKind("Lease"), meta.RESTScopeNamespace)
	return scheme, mapper
}

func parseRingName(arg string) (string, error) {
	name := clean(arg)
	if len(name) > validation.LabelValueMaxLength || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return "", fmt.Errorf("%.80q cannot be the name of a ring: use at most 63 letters, digits, '-' and '.', with a letter or digit at each end", arg)
	}
	return name, nil
}

// installedRings returns the ring that the user named, or all of them if arg is blank.
func (c *cluster) installedRings(ctx context.Context, arg string) ([]v1alpha1.ControllerRing, error) {
	if clean(arg) == "" {
		var list v1alpha1.ControllerRingList
		err := c.client.List(ctx, &list)
		if apierrors.IsNotFound(err) {
			err = fmt.Errorf("%w: Ringshard's CRDs are not installed in this cluster", errNoRing)
		}
		return list.Items, err
	}
	name, err := parseRingName(arg)
	if err != nil {
		return nil, err
	}
	var ring v1alpha1.ControllerRing
	if err := c.client.Get(ctx, client.ObjectKey{Name: name}, &ring); !apierrors.IsNotFound(err) {
		return []v1alpha1.ControllerRing{ring}, err
	}
	switch others, err := c.installedRings(ctx, ""); {
	case errors.Is(err, errNoRing):
		return nil, err
	case len(others) > 0:
		return nil, fmt.Errorf("%w %q; the cluster has: %.300s", errNoRing, name, strings.Join(ringNames(others), ", "))
	default:
		return nil, fmt.Errorf("%w %q", errNoRing, name)
	}
}

func ringNames(rings []v1alpha1.ControllerRing) []string {
	names := make([]string, len(rings))
	for i := range rings {
		names[i] = ringID(&rings[i])
	}
	return names
}

// summarize reads the ring's table and Leases, and returns its state. census may be nil.
func (c *cluster) summarize(ctx context.Context, ring *v1alpha1.ControllerRing, census *ringstatus.Census) (_ ringstatus.Ring, err error) {
	// Taken before the reads, so that a slow answer does not make Leases look overdue.
	now := time.Now()
	reading := ringstatus.Reading{Ring: ring, Census: census}
	if reading.Table, err = c.table(ctx, ring); err != nil {
		return ringstatus.Ring{}, err
	}
	if reading.Leases, err = c.leases(ctx, ring.Spec.LeaseNamespace, protocol.ShardLabel(ring)); protocol.IsEmbedded(ring) {
		reading.Sharder = ringstatus.JudgePlanner(ring, reading.Leases, now)
	} else {
		var sharders coordinationv1.LeaseList
		unread := c.client.List(ctx, &sharders, client.MatchingFields{metav1.ObjectNameField: protocol.SharderLease})
		reading.Sharder = ringstatus.JudgeSharder(sharders.Items, unread, now)
	}
	return ringstatus.Summarize(reading, now), err
}

// table returns nil if the ring has none.
func (c *cluster) table(ctx context.Context, ring *v1alpha1.ControllerRing) (*protocol.Table, error) {
	if protocol.IsEmbedded(ring) {
		lease, err := c.leaseNamed(ctx, client.ObjectKeyFromObject(tableLease(ring)))
		if lease == nil {
			return nil, err
		}
		_, table := protocol.ParseTableLease(lease)
		return table, nil
	}
	var table v1alpha1.RingAssignment
	if err := c.client.Get(ctx, client.ObjectKey{Name: ring.Name}, &table); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return protocol.ParseTable(&table), nil
}

func (c *cluster) leases(ctx context.Context, namespace string, label client.MatchingLabels) ([]protocol.Lease, error) {
	var list coordinationv1.LeaseList
	err := c.client.List(ctx, &list, client.InNamespace(namespace), label)
	leases := make([]protocol.Lease, len(list.Items))
	for i := range list.Items {
		leases[i] = protocol.ParseLease(&list.Items[i])
	}
	return leases, err
}

// resolve looks up the ring's resources as a shard does, in the table's mode. The problems are those of
// the ring's spec.
func (c *cluster) resolve(ctx context.Context, ring *v1alpha1.ControllerRing) (_ *placement.Ring, problems []string, _ error) {
	table, err := c.table(ctx, ring)
	if err != nil {
		return nil, nil, err
	}
	resolved, err := ringlookup.Lookup{Discovery: c.discovery.RESTClient()}.Resolve(ctx, ring)
	if resolved == nil {
		return nil, nil, err
	}
	if err != nil {
		problems = strings.Split(err.Error(), "\n")
	}
	return resolved.InMode(protocol.CacheInUse(ring, table) == v1alpha1.CacheWhole), problems, nil
}

// eachPage lists the metadata of a resource's objects, with one page in memory at a time.
func (c *cluster) eachPage(ctx context.Context, resource schema.GroupVersionResource, selector string, visit func([]metav1.PartialObjectMetadata) error) error {
	opts := metav1.ListOptions{LabelSelector: selector, Limit: pageSize}
	for {
		page, err := c.objects.Resource(resource).List(ctx, opts)
		if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsResourceExpired(err) && status.ErrStatus.Continue != "" {
			// The snapshot has been compacted away. The list can go on in a newer one, which
			// client-go's pager does not do.
			opts.Continue = status.ErrStatus.Continue
			continue
		}
		if err != nil {
			return err
		}
		if err := visit(page.Items); err != nil || page.Continue == "" {
			return err
		}
		opts.Continue = page.Continue
	}
}
