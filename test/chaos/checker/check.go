package checker

import (
	"fmt"
	"slices"
)

// Kind is a kind of Violation.
type Kind string

// The kinds of violation.
const (
	// Overlap: two processes were in a reconcile of one object, and neither was frozen.
	Overlap Kind = "overlap"
	// LateWrite: a reconcile sent a write, and it was accepted, after another process had begun on
	// the object. No pause excuses that.
	LateWrite Kind = "late write"
	// StaleRead: a reconcile did not see what another process had written before it began.
	StaleRead Kind = "stale read"
	// FalseDeletion: a reconcile did not find its object, which existed and nobody had tried to delete.
	FalseDeletion Kind = "false deletion"
	// WaitedInSilence: a user's change was not reconciled, and for too long nothing said so.
	WaitedInSilence Kind = "waited in silence"
	// Cancelled: the context of a reconcile ended in a process that nobody had stopped.
	Cancelled Kind = "cancelled"
	// Dropped: a reconcile failed in such a process, and was never tried again.
	Dropped Kind = "dropped"
	// WrongAtEnd: an object is not as the controller should have left it.
	WrongAtEnd Kind = "wrong at the end"
)

// Violation is a broken promise.
type Violation struct {
	Kind           Kind
	Object, Detail string
}

func (v Violation) String() string { return fmt.Sprintf("%s: %s: %s", v.Kind, v.Object, v.Detail) }

// Report is the verdict on a journal. Its counts tell whether the run put the promises to a test.
type Report struct {
	Violations []Violation
	Reconciles int
	// HandOvers counts the reconciles that followed one of the same object in another process.
	HandOvers int
	// FrozenOverlaps counts the overlaps that a pause excused.
	FrozenOverlaps int
}

func (r *Report) add(kind Kind, object, format string, args ...any) {
	r.Violations = append(r.Violations, Violation{Kind: kind, Object: object, Detail: fmt.Sprintf(format, args...)})
}

// Check judges a journal, whose records may be in any order. It reports only what is certain: a
// reconcile without an end counts as running until its process's last sign of life.
func Check(records []Record) Report {
	h := index(records)
	report := Report{Reconciles: len(h.reconciles)}
	passed := map[string]int{}
	for _, r := range h.reconciles {
		i, all := passed[r.object], h.byObject[r.object]
		passed[r.object]++
		if i > 0 && all[i-1].process != r.process {
			report.HandOvers++
		}
		h.checkExclusive(&report, r, all[i+1:])
		for _, read := range r.reads {
			h.checkRead(&report, r, read)
		}
	}
	h.checkMoves(&report, records)
	return report
}

// checkExclusive compares r with the reconciles of its object that began later.
func (h *history) checkExclusive(report *Report, r *reconcile, later []*reconcile) {
	var successor *reconcile
	for _, next := range later {
		if next.from >= r.to {
			break
		}
		if next.process == r.process {
			continue
		}
		if successor == nil && !h.wokeInto(next) {
			successor = next
		}
		if both := (span{next.from, min(r.to, next.to)}); h.frozenThroughout(r.process, both) || h.frozenThroughout(next.process, both) {
			report.FrozenOverlaps++
		} else {
			report.add(Overlap, r.object, "%s and %s both ran from %d, for %s", r.process, next.process, both.from, both.to-both.from)
		}
	}
	for _, write := range r.writes {
		if successor != nil && write.Sent > successor.from {
			report.add(LateWrite, r.object, "%s sent a write of %s at %d, %s after %s had begun",
				r.process, write.Object, write.Sent, write.Sent-successor.from, successor.process)
		}
	}
}

// wokeInto reports whether r may have been let through just before a pause, and begun only after it.
// It then says nothing of who owns the object.
func (h *history) wokeInto(r *reconcile) bool {
	return h.frozenThroughout(r.process, span{r.from, r.from}) && len(r.writes) == 0
}

func (h *history) checkRead(report *Report, r *reconcile, read Record) {
	doomed, ok := h.doomed[read.Object]
	if read.Version == 0 && ok && doomed < read.At {
		return
	}
	for _, write := range slices.Backward(h.writes[read.Object]) {
		switch {
		case write.At >= r.from || write.Version <= read.Version:
		case read.Version == 0 && read.Object == r.object:
			report.add(FalseDeletion, r.object, "%s did not find it at %d, although %s had written version %d",
				r.process, read.At, write.Process, write.Version)
			return
		case write.Process == r.process || write.Process == User:
			// A cache may lag behind users, and behind its own process.
		case h.onTheWire(write):
		case h.wokeInto(r) && h.frozenThroughout(r.process, span{write.At, r.from}):
		default:
			report.add(StaleRead, r.object, "%s read version %d of %s at %d, although %s had written version %d, %s before the reconcile began",
				r.process, read.Version, read.Object, read.At, write.Process, write.Version, r.from-write.At)
			return
		}
	}
}
