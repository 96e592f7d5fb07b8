package decide

import (
	"slices"
	"time"

	"github.com/ringshard/ringshard/internal/ring/partition"
)

// handovers are the moving partitions, grouped by when they began to move, oldest first.
type handovers []handover

type handover struct {
	partitions partition.Set
	since      time.Time
}

// update takes the partitions that are moving now, and returns how long each group took that has
// just arrived in full.
func (h *handovers) update(now time.Time, moving partition.Set) (took []time.Duration) {
	for i := range *h {
		group := &(*h)[i]
		group.partitions = group.partitions.Intersect(moving)
		moving = moving.Minus(group.partitions)
		if group.partitions.Empty() {
			took = append(took, now.Sub(group.since))
		}
	}
	*h = slices.DeleteFunc(*h, func(group handover) bool { return group.partitions.Empty() })
	if !moving.Empty() {
		*h = append(*h, handover{partitions: moving, since: now})
	}
	return took
}
