package protocol

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/internal/ring/partition"
)

// Report is one snapshot of a shard: having seen this generation of this table, it holds these
// partitions, and it takes up no other unless a later generation grants it.
type Report struct {
	// Table is empty while the shard sees no table.
	Table      types.UID `json:"table"`
	Generation int64     `json:"generation"`
	// Held includes the partitions that are loading or draining, or have a write in doubt.
	Held partition.Set `json:"held"`
	// Loading are the held partitions in which work cannot start yet.
	Loading partition.Set `json:"loading,omitzero"`
	// Step asks the sharder to revoke at most this many partitions at a time. Zero is for no limit.
	Step int32 `json:"step,omitempty"`
	// DrainSeconds is the shard's drain timeout, rounded up.
	DrainSeconds int32 `json:"drainSeconds"`
	// Leaving asks the sharder to revoke everything.
	Leaving bool `json:"leaving,omitempty"`

	// Offers says that the shard can decline a move. Pinned are the held partitions for which it has, and Pins
	// says why, for people.
	Offers bool          `json:"offers,omitempty"`
	Pinned partition.Set `json:"pinned,omitzero"`
	Pins   string        `json:"pins,omitempty"`

	// Pools says that the shard obeys the table's Sides. Pool is zero for an ordinary shard.
	Pools      bool       `json:"pools,omitempty"`
	Pool       Pool       `json:"pool,omitzero"`
	Namespaces Namespaces `json:"namespaces,omitzero"`

	// Weight scales the shard's share. Zero means DefaultWeight.
	Weight int32 `json:"weight,omitempty"`
	Load   Load  `json:"load,omitzero"`
	// Pod, in the Lease's namespace, has the container with the holder's Mark.
	Pod string `json:"pod,omitempty"`

	// Whole says that the shard can work in a ring whose cache is Whole.
	Whole bool `json:"whole,omitempty"`
	// Written covers all that the shard has written or seen in the Accounted partitions of its row,
	// and all that their earlier owners wrote.
	Written   Written       `json:"written,omitempty"`
	Accounted partition.Set `json:"accounted,omitzero"`

	// Serves is zero for a shard that does not say.
	Serves Serves `json:"serves,omitzero"`
	Health Health `json:"health,omitzero"`
	Cached Cached `json:"cached,omitzero"`
	// Plan is for people: a line "name<TAB>where<TAB>why" for each part of the program, in at most MaxPlan bytes.
	Plan string `json:"plan,omitempty"`
	// Waiting makes the Lease a notice, and says why its shard has not joined.
	Waiting string `json:"waiting,omitempty"`

	// Version is that of Ringshard in the shard. It is for people, and nothing is decided by it.
	Version string `json:"version,omitempty"`
}

// MaxPlan is the most bytes of a Report's Plan.
const MaxPlan = 4000

// Cached is what a shard keeps in memory of the ring's resources. It is for people.
type Cached struct {
	Objects int64 `json:"objects"`
	// Whole has a line, "Kind.group: cause", for each type that a shard of a Share ring holds whole.
	Whole string `json:"whole,omitempty"`
}

// String returns the value of AnnotationReport.
func (r Report) String() string {
	// A sharder that knows no pools then gives a pool's shard nothing.
	r.Whole = r.Whole && r.Pool.Selector == ""
	text, _ := json.Marshal(r) // No field can fail to encode.
	return string(text)
}

// ParseReport reads the value of AnnotationReport. It ignores fields that it does not know.
func ParseReport(text string) (Report, error) {
	// A report that leaves "held" out must not pass for one that holds nothing.
	var parsed struct {
		Report
		Held *partition.Set `json:"held"`
	}
	switch err := json.Unmarshal([]byte(text), &parsed); {
	case err != nil:
		return Report{}, err
	case parsed.Held == nil:
		return Report{}, errors.New(`"held" is missing`)
	case parsed.Generation < 0:
		return Report{}, errors.New(`"generation" is negative`)
	case parsed.Step < 0:
		return Report{}, errors.New(`"step" is negative`)
	case parsed.Weight < 0 || parsed.Weight > MaxWeight:
		return Report{}, errors.New(`"weight" is not from 1 to 10000`)
	case parsed.DrainSeconds < 1 || parsed.DrainSeconds > int32(MaxDrainTimeout/time.Second):
		return Report{}, errors.New(`"drainSeconds" is not from 1 to 3600`)
	case len(parsed.Pool.Selector) > MaxSelector:
		return Report{}, errors.New(`the pool's "selector" is too long`)
	}
	parsed.Report.Held, parsed.Whole = *parsed.Held, parsed.Whole || parsed.Pool.Selector != ""
	return parsed.Report, nil
}

// WeightOrDefault returns the shard's weight.
func (r *Report) WeightOrDefault() int { return int(cmp.Or(r.Weight, DefaultWeight)) }

// Freed returns the partitions that the row is releasing and that the report lets go of.
func (r *Report) Freed(table types.UID, row *Row) partition.Set {
	if r.Table != table || r.Generation < row.ReleasingSince {
		return partition.Set{}
	}
	return row.Releasing.Minus(r.Held)
}

// Declined returns the partitions of the row that the report pins, and that nothing forces to move.
func (r *Report) Declined(table types.UID, row *Row) partition.Set {
	if r.Table != table || r.Leaving {
		return partition.Set{}
	}
	return r.Pinned.Intersect(r.Held).Intersect(row.Granted.Union(row.Offered))
}

// WhyPinned returns Pins as one line of bounded length.
func (r *Report) WhyPinned() string {
	lines := strings.FieldsFunc(r.Pins, func(c rune) bool { return c == '\n' || c == '\r' })
	for i, line := range lines {
		lines[i] = strings.TrimSuffix(strings.TrimSpace(line), ".")
	}
	return fmt.Sprintf("%.1000s", cmp.Or(strings.Join(lines, "; "), "no cause is reported"))
}

// Untaken returns the partitions that the row grants and that the report does not hold yet.
func (r *Report) Untaken(table types.UID, row *Row) partition.Set {
	if r.Table != table {
		return row.Granted
	}
	return row.Granted.Minus(r.Held)
}

// Unopened returns the partitions that the row grants and that are untaken or loading.
func (r *Report) Unopened(table types.UID, row *Row) partition.Set {
	return r.Untaken(table, row).Union(row.Granted.Intersect(r.Loading))
}
