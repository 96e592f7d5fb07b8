package embedded

import (
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/kube/livewatch"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/sharder/decide"
)

func (p *Planner) watch(byField, byLabel string) livewatch.Watch[*coordinationv1.Lease] {
	return livewatch.Watch[*coordinationv1.Lease]{
		RequestTimeout: p.identity.RequestTimeout,
		Source: cache.NewFilteredListWatchFromClient(p.leases.RESTClient(), "leases", p.identity.EmbeddedIn, func(opts *metav1.ListOptions) {
			opts.FieldSelector, opts.LabelSelector = byField, byLabel
		}),
	}
}

func (p *Planner) watchShards(ctx context.Context, label labels.Set) {
	// Only the tracker's own read can prove that a Lease has gone. It also reports what fails.
	p.watch("", label.String()).All(ctx, func([]*coordinationv1.Lease, error) {
		p.with(func(time.Time) bool { p.tracker.Relist(); return true })
	}, func(obj *coordinationv1.Lease, gone bool) {
		lease := protocol.ParseLease(obj)
		p.with(func(now time.Time) bool {
			if gone {
				p.tracker.LoseLease(now, &lease)
			}
			return gone || p.tracker.SeeLease(now, &lease)
		})
	})
}

func (p *Planner) watchTable(ctx context.Context, seeRing func(*v1alpha1.ControllerRing, error), seeTable func(*protocol.Table, error)) {
	var watched types.UID
	name := p.identity.Ring + protocol.TableSuffix
	p.watch("metadata.name="+name, "").One(ctx, func(obj *coordinationv1.Lease, err error) {
		if err != nil {
			seeTable(nil, fmt.Errorf("cannot watch Lease %s/%s: %w", p.identity.EmbeddedIn, name, err))
			return
		}
		var ring *v1alpha1.ControllerRing
		var table *protocol.Table
		p.with(func(now time.Time) bool {
			if obj == nil {
				p.decider.LoseTable(now, watched)
			} else {
				table, watched = p.mergeLocked(obj, false), obj.UID
				p.decider.SeeTable(now, table)
			}
			ring = p.ring
			return true
		})
		seeRing(ring, nil)
		seeTable(table, nil)
	})
}

// mergeLocked takes note of the ring in any version of the table Lease, and returns its table for the decider.
func (p *Planner) mergeLocked(obj *coordinationv1.Lease, rewound bool) *protocol.Table {
	ring, table := protocol.ParseTableLease(obj)
	if rewound || protocol.Newer(obj.ResourceVersion, p.ring.ResourceVersion) {
		ring.Spec = p.ring.Spec
		p.stored, p.ring, p.table = obj, ring, table
		p.decider.SeeRing(ring)
	}
	return table
}

// senderLocked prepares a request about the table Lease. A write raises the table's generation by raise, as
// an API server would for a change of spec and not for one of status.
func (p *Planner) senderLocked(parent context.Context, req *decide.Request, ring *v1alpha1.ControllerRing, raise int64) func() {
	obj := &coordinationv1.Lease{}
	if req.Verb == decide.UpdateTable {
		obj = p.stored.DeepCopy()
	}
	if req.Verb != decide.Read {
		table := *req.Table
		table.Generation += raise
		protocol.WriteTableLease(obj, ring, &table)
	}
	return func() {
		ctx, cancel := context.WithTimeout(parent, p.identity.RequestTimeout)
		defer cancel()
		var res decide.Result
		switch req.Verb {
		case decide.Read:
			res.Err = client.IgnoreNotFound(p.api.Get(ctx, client.ObjectKey{Namespace: ring.Namespace, Name: ring.Name + protocol.TableSuffix}, obj))
		case decide.CreateTable:
			res.Err = p.api.Create(ctx, obj)
		case decide.UpdateTable:
			res.Err = p.api.Update(ctx, obj)
		case decide.DeleteTable:
			res.Err = p.api.Delete(ctx, obj, client.Preconditions{UID: &obj.UID})
		}
		if res.Outcome = protocol.OutcomeOf(res.Err); res.Outcome == protocol.Failed && parent.Err() == nil {
			log.FromContext(ctx).Error(res.Err, "A request failed and will be tried again", "request", req.Verb.String())
		}
		p.with(func(now time.Time) bool {
			if res.Err == nil && obj.UID != "" && req.Verb != decide.DeleteTable {
				res.Table = p.mergeLocked(obj, req.Rewound(obj.ResourceVersion))
			}
			res.Ring = p.ring
			p.decider.Done(now, req, res)
			return false
		})
	}
}
