package cli

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/cli/ringstatus"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// ringID is the ring's name, and for an embedded one NAMESPACE/NAME.
func ringID(ring *v1alpha1.ControllerRing) string { return path.Join(ring.Namespace, ring.Name) }

func tableLease(ring *v1alpha1.ControllerRing) *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: ring.Namespace, Name: ring.Name + protocol.TableSuffix}}
}

// rings returns the installed and the embedded rings that arg names, or all if it is blank. Whoever
// has only embedded ones needs no CRD, and no right outside their namespace.
func (c *cluster) rings(ctx context.Context, arg string) ([]v1alpha1.ControllerRing, error) {
	if namespace, name, qualified := strings.Cut(clean(arg), "/"); qualified {
		rings, err := c.embeddedRings(ctx, namespace, name)
		if err == nil && len(rings) == 0 {
			err = fmt.Errorf("%w %.80q in namespace %.80q", errNoRing, name, namespace)
		}
		return rings, err
	}
	installed, err := c.installedRings(ctx, arg)
	if err != nil {
		installed = nil
	}
	var embedded []v1alpha1.ControllerRing
	var unread error
	if !c.scoped {
		embedded, unread = c.embeddedRings(ctx, metav1.NamespaceAll, arg)
	}
	if c.scoped || apierrors.IsForbidden(unread) {
		embedded, unread = c.embeddedRings(ctx, c.namespace, arg)
	}
	switch {
	case len(embedded) > 0:
		return append(embedded, installed...), nil
	case unread == nil && apierrors.IsForbidden(err):
		return nil, fmt.Errorf("no such ring is embedded in namespace %s, and the installed ones cannot be read: %w", c.namespace, err)
	case unread != nil && errors.Is(err, errNoRing):
		return nil, fmt.Errorf("%w, and the embedded ones cannot be read: %w", err, unread)
	default:
		return installed, err
	}
}

// embeddedRings also takes the leader election ID that a ring's name was made from.
func (c *cluster) embeddedRings(ctx context.Context, namespace, name string) (rings []v1alpha1.ControllerRing, _ error) {
	var which client.ListOption = client.HasLabels{protocol.LabelTable}
	if clean(name) != "" {
		which = client.MatchingFields{metav1.ObjectNameField: protocol.RingName(name) + protocol.TableSuffix}
	}
	var list coordinationv1.LeaseList
	err := c.client.List(ctx, &list, client.InNamespace(namespace), which)
	for i := range list.Items {
		ring, _ := protocol.ParseTableLease(&list.Items[i])
		if clean(name) != "" || !c.replaced(ctx, ring) {
			rings = append(rings, *ring)
		}
	}
	return rings, err
}

// replaced reports whether the table is only left over: no shard works, and the leader Lease that the
// ring is named after has gone to an unsharded leader or another ring.
func (c *cluster) replaced(ctx context.Context, ring *v1alpha1.ControllerRing) bool {
	now := time.Now()
	leader, _ := c.leaseNamed(ctx, client.ObjectKeyFromObject(ring))
	if leader == nil {
		return false
	}
	if holder := ptr.Deref(leader.Spec.HolderIdentity, ""); holder == "" || strings.HasPrefix(holder, "ringshard:"+ring.Name+":embedded-") {
		return false
	}
	shards, err := c.leases(ctx, ring.Namespace, protocol.ShardLabel(ring))
	return err == nil && ringstatus.JudgePlanner(ring, shards, now).State == ringstatus.SharderDown
}

// leaseNamed returns nil if there is none. It lists, since a viewer has no other right.
func (c *cluster) leaseNamed(ctx context.Context, key client.ObjectKey) (*coordinationv1.Lease, error) {
	var list coordinationv1.LeaseList
	err := c.client.List(ctx, &list, client.InNamespace(key.Namespace), client.MatchingFields{metav1.ObjectNameField: key.Name})
	if len(list.Items) == 0 {
		return nil, err
	}
	return &list.Items[0], err
}
