package checker

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// lookGap is the longest time between two looks that vouch for what lies between them.
const lookGap = time.Second

// CheckGreen reports each user's change that no reconcile had read when all had looked well for
// longer than limit since. It also returns the longest such time that any change waited.
func CheckGreen(records []Record, limit time.Duration) (_ []Violation, longest time.Duration) {
	records = slices.SortedStableFunc(slices.Values(records), func(a, b Record) int { return cmp.Compare(a.At, b.At) })
	type change struct {
		version uint64
		// green is for how long all had looked well when it was made.
		green time.Duration
	}
	var (
		report   Report
		green    time.Duration
		lastLook Record
		// reconciled are the kinds that have reconciles of their own.
		reconciled = map[string]bool{}
		read       = map[string]uint64{}
		waiting    = map[string][]change{}
	)
	for _, rec := range records {
		reconciled[kindOf(rec.Object)] = reconciled[kindOf(rec.Object)] || rec.Op == OpBegin
	}
	for _, rec := range records {
		switch {
		case rec.Op == OpWrite && rec.Process == User && reconciled[kindOf(rec.Object)] && rec.Version > read[rec.Object]:
			waiting[rec.Object] = append(waiting[rec.Object], change{rec.Version, green})
		case rec.Op == OpRead:
			read[rec.Object] = max(read[rec.Object], rec.Version)
			waiting[rec.Object] = slices.DeleteFunc(waiting[rec.Object], func(c change) bool { return c.version <= rec.Version })
		case rec.Op == OpDeleting:
			delete(waiting, rec.Object)
		case rec.Op == OpRed:
			lastLook = rec
		case rec.Op == OpGreen:
			if lastLook.Op == OpGreen && rec.At-lastLook.At <= lookGap {
				green += rec.At - lastLook.At
			}
			lastLook = rec
			for object, changes := range waiting {
				if len(changes) == 0 {
					delete(waiting, object)
				} else if longest = max(longest, green-changes[0].green); green-changes[0].green > limit {
					report.add(WaitedInSilence, object, "no reconcile had read version %d at %s, after more than %s in which all looked well", changes[0].version, rec.At, limit)
					delete(waiting, object)
				}
			}
		}
	}
	return report.Violations, longest
}

func kindOf(object string) string {
	kind, _, _ := strings.Cut(object, "/")
	return kind
}
