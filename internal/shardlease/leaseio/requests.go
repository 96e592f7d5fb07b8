// Package leaseio reads and writes for a liveness.Tracker, in the sharder and in an embedded ring.
package leaseio

import (
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shardlease/liveness"
)

const requestTimeout = 10 * time.Second

// Send carries out one request for the ring whose Leases have the label, and returns those that it read or wrote.
func Send(parent context.Context, api client.Client, label client.MatchingLabels, req *liveness.Request) (leases []protocol.Lease, outcome protocol.Outcome) {
	ctx, cancel := context.WithTimeout(parent, requestTimeout)
	defer cancel()
	obj := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: req.Lease.Namespace, Name: req.Lease.Name}}
	var err error
	switch req.Verb {
	case liveness.Read:
		leases, err = read(ctx, api, label, req)
	case liveness.Evict:
		err = api.Patch(ctx, obj, client.RawPatch(types.MergePatchType, fmt.Appendf(nil,
			`{"metadata":{"resourceVersion":%q,"annotations":{%q:%q}},"spec":{"holderIdentity":null}}`,
			req.Lease.Version, protocol.AnnotationEvicted, req.Lease.Evicted)))
		leases = []protocol.Lease{protocol.ParseLease(obj)}
	case liveness.Delete:
		err = api.Delete(ctx, obj, client.Preconditions{UID: &req.Lease.UID})
	}
	if outcome = protocol.OutcomeOf(err); outcome == protocol.Failed && parent.Err() == nil {
		log.FromContext(ctx).Error(err, "A request failed and will be tried again", "request", req.Verb.String())
	}
	return leases, outcome
}

func read(ctx context.Context, api client.Client, label client.MatchingLabels, req *liveness.Request) (leases []protocol.Lease, _ error) {
	list := &coordinationv1.LeaseList{}
	if req.Namespace != "" {
		if err := api.List(ctx, list, client.InNamespace(req.Namespace), label); err != nil {
			return nil, fmt.Errorf("listing the Leases: %w", err)
		}
	}
	listed := make(map[client.ObjectKey]bool, len(list.Items))
	for i := range list.Items {
		leases = append(leases, protocol.ParseLease(&list.Items[i]))
		listed[client.ObjectKeyFromObject(&list.Items[i])] = true
	}
	for _, known := range req.Known {
		key := client.ObjectKey{Namespace: known.Namespace, Name: known.Name}
		if listed[key] || key.Namespace == "" {
			continue
		}
		obj := &coordinationv1.Lease{}
		if err := api.Get(ctx, key, obj); client.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("reading Lease %s: %w", key, err)
		} else if obj.UID == known.UID {
			leases = append(leases, protocol.ParseLease(obj))
		}
	}
	return leases, nil
}
