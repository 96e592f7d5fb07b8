package sharder

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/sharder/decide"
)

const requestTimeout = 10 * time.Second

// apiClient reads live, and shares no rate limit with the manager's client: a hand-over must not
// wait for the labeller.
type apiClient struct{ client.Client }

func newAPIClient(mgr manager.Manager) (apiClient, error) {
	config := rest.CopyConfig(mgr.GetConfig())
	config.RateLimiter, config.QPS = nil, -1
	c, err := client.New(config, client.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), FieldOwner: fieldOwner,
	})
	return apiClient{c}, err
}

// do sends one request for the named ring.
func (c apiClient) do(parent context.Context, ring string, req *decide.Request) (res decide.Result) {
	ctx, cancel := context.WithTimeout(parent, requestTimeout)
	defer cancel()
	switch req.Verb {
	case decide.Read:
		res.Err = c.read(ctx, ring, req.Leases, &res)
	case decide.Evict:
		res.Leases, res.Err = c.evict(ctx, req.Lease)
	case decide.CreateTable:
		table := req.Table.Object()
		res.Err = c.Create(ctx, table)
		res.Table = protocol.ParseTable(table)
	case decide.UpdateTable:
		table := req.Table.Object()
		res.Err = c.Update(ctx, table)
		res.Table = protocol.ParseTable(table)
	case decide.DeleteTable:
		res.Err = c.Delete(ctx, req.Table.Object(), client.Preconditions{UID: &req.Table.UID})
	case decide.DeleteLease:
		res.Err = c.Delete(ctx, leaseObject(req.Lease), client.Preconditions{UID: &req.Lease.UID})
	}
	if res.Outcome = protocol.OutcomeOf(res.Err); res.Outcome == protocol.Failed && parent.Err() == nil {
		log.FromContext(ctx).Error(res.Err, "A request failed and will be tried again", "request", req.Verb.String())
	}
	return res
}

func leaseObject(lease *protocol.Lease) *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: lease.Namespace, Name: lease.Name}}
}

// read keeps the order that decide.Read requires.
func (c apiClient) read(ctx context.Context, name string, known []decide.LeaseRef, res *decide.Result) error {
	table := &v1alpha1.RingAssignment{}
	if err := c.Get(ctx, client.ObjectKey{Name: name}, table); err == nil {
		res.Table = protocol.ParseTable(table)
	} else if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("reading the RingAssignment: %w", err)
	}

	leases := &coordinationv1.LeaseList{}
	ring := &v1alpha1.ControllerRing{}
	if err := c.Get(ctx, client.ObjectKey{Name: name}, ring); err == nil {
		res.Ring = ring
		if err := c.List(ctx, leases, client.InNamespace(ring.Spec.LeaseNamespace), client.MatchingLabels{v1alpha1.LabelRing: name}); err != nil {
			return fmt.Errorf("listing the Leases: %w", err)
		}
	} else if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("reading the ControllerRing: %w", err)
	}

	listed := make(map[types.NamespacedName]bool, len(leases.Items))
	for i := range leases.Items {
		res.Leases = append(res.Leases, protocol.ParseLease(&leases.Items[i]))
		listed[client.ObjectKeyFromObject(&leases.Items[i])] = true
	}
	for _, ref := range known {
		if listed[ref.NamespacedName] || ref.Namespace == "" {
			continue
		}
		lease := &coordinationv1.Lease{}
		if err := c.Get(ctx, ref.NamespacedName, lease); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("reading Lease %s: %w", ref.NamespacedName, err)
		} else if lease.UID == ref.UID {
			res.Leases = append(res.Leases, protocol.ParseLease(lease))
		}
	}
	return nil
}

func (c apiClient) evict(ctx context.Context, lease *protocol.Lease) ([]protocol.Lease, error) {
	var patch struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     struct {
			HolderIdentity *string `json:"holderIdentity"`
		} `json:"spec"`
	}
	patch.Metadata.ResourceVersion = lease.Version
	patch.Metadata.Annotations = map[string]string{protocol.AnnotationEvicted: string(lease.Evicted)}
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	obj := leaseObject(lease)
	if err := c.Patch(ctx, obj, client.RawPatch(types.MergePatchType, body)); err != nil {
		return nil, err
	}
	return []protocol.Lease{protocol.ParseLease(obj)}, nil
}
