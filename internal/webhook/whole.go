package webhook

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/placement"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// +kubebuilder:rbac:groups=ringshard.dev,resources=ringassignments,verbs=get;list;watch

// tableMatters passes a change of mode, and the first and last shard, which come and go with the leaseNamespace.
func tableMatters(e event.UpdateEvent) bool {
	old, table := e.ObjectOld.(*v1alpha1.RingAssignment), e.ObjectNew.(*v1alpha1.RingAssignment)
	return old.UID != table.UID || old.Spec.Cache != table.Spec.Cache || (len(old.Spec.Shards) == 0) != (len(table.Spec.Shards) == 0)
}

// findMode sets found.cache and found.whole.
func (c *reconciler) findMode(ctx context.Context, ring *v1alpha1.ControllerRing, found *findings) error {
	obj := &v1alpha1.RingAssignment{}
	if err := c.live.Get(ctx, client.ObjectKeyFromObject(ring), obj); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("reading the RingAssignment: %w", err)
	}
	table := protocol.ParseTable(obj)
	found.cache = protocol.CacheInUse(ring, table)
	found.whole = found.cache == v1alpha1.CacheWhole && protocol.CacheOf(ring, table) == v1alpha1.CacheWhole
	return nil
}

// bringUpWhole looks the ring's resources up, and removes whatever is left from Share.
func (c *reconciler) bringUpWhole(ctx context.Context, ring *v1alpha1.ControllerRing, found findings) findings {
	var resolved *placement.Ring
	if resolved, found.resolveErr = c.lookup.Resolve(ctx, ring); resolved != nil {
		found.emptyGroups = resolved.EmptyGroups
	}
	found.webhookErr = c.unconfigure(ctx, ring.Name)

	if run := c.run(ring.Name); run != nil {
		if started, running := run.Ring(); !running.Whole || started.UID != ring.UID || len(found.labelled) == 0 {
			c.setRun(ring.Name, nil)
		}
	}
	if len(found.labelled) == 0 || found.webhookErr != nil {
		return found
	}
	if c.run(ring.Name) == nil {
		// To the labeller, every resource has left the ring.
		empty := &placement.Ring{Name: ring.Name, Label: v1alpha1.PartitionLabel(ring.Name), Whole: true, NamespaceSelector: labels.Everything()}
		c.setRun(ring.Name, &labelling{Run: c.start(ring.DeepCopy(), empty, found.labelled)})
	}
	found.labelling = c.run(ring.Name).Status()
	found.labelled = sets.List(sets.New(found.labelled...).Delete(found.labelling.Unlabelled...))
	return found
}
