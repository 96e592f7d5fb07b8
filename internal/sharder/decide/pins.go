package decide

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// pinning is a live shard that has declined to give up some partitions.
type pinning struct {
	shard  string
	count  int
	report *protocol.Report
}

// explainPins ends the Balanced message. It has the causes of one shard only, since all run the same program.
func explainPins(shards []pinning) string {
	if len(shards) == 0 {
		return ""
	}
	slices.SortStableFunc(shards, func(a, b pinning) int { return cmp.Compare(b.count, a.count) })
	total, each := 0, make([]string, len(shards))
	for i, s := range shards {
		total, each[i] = total+s.count, fmt.Sprintf("%d on %s", s.count, s.shard)
	}
	return fmt.Sprintf(" %d partitions are pinned, and are reconciled where they are (%s). On %s: %s. Deleting a shard's pod always frees its partitions.",
		total, list(each), shards[0].shard, shards[0].report.WhyPinned())
}
