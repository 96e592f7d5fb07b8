package membership

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/fields"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// Read returns the ring as it is now, and the mode that a shard would be told to work in. The ring is nil if it does not exist.
func (m *Member) Read(ctx context.Context) (_ *v1alpha1.ControllerRing, whole bool, _ error) {
	var (
		rings  v1alpha1.ControllerRingList
		tables v1alpha1.RingAssignmentList
	)
	// A shard need not have the right to get.
	named := fields.OneTermEqualSelector("metadata.name", m.opts.Ring).String()
	err := errors.Join(
		m.client.rings.Get().Resource("controllerrings").Param("fieldSelector", named).Do(ctx).Into(&rings),
		m.client.rings.Get().Resource("ringassignments").Param("fieldSelector", named).Do(ctx).Into(&tables),
	)
	if err != nil || len(rings.Items) == 0 {
		return nil, true, err
	}
	ring := &rings.Items[0]
	var table *protocol.Table
	if len(tables.Items) > 0 {
		table = protocol.ParseTable(&tables.Items[0])
	}
	return ring, protocol.CacheInUse(ring, table) == v1alpha1.CacheWhole, nil
}
