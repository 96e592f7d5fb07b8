package checker

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// thaw is how long a process that was frozen may take to notice that its work has been cancelled.
const thaw = 2 * time.Second

type span struct{ from, to time.Duration }

func (s span) touches(o span) bool { return s.from <= o.to && o.from <= s.to }

// reconcile spans the time in which it is certain to have been under way.
type reconcile struct {
	span
	process, object string
	ended           bool
	reads, writes   []Record
}

// history is a journal, indexed. All lists are in order of time.
type history struct {
	reconciles []*reconcile
	byObject   map[string][]*reconcile
	writes     map[string][]Record
	// doomed has the time of the first attempt to delete each object.
	doomed map[string]time.Duration
	// frozen has the pauses of each process, with their thaws.
	frozen map[string][]span
}

func index(records []Record) *history {
	type id struct {
		process   string
		reconcile uint64
	}
	h := &history{
		byObject: map[string][]*reconcile{}, writes: map[string][]Record{},
		doomed: map[string]time.Duration{}, frozen: map[string][]span{},
	}
	byID, alive := map[id]*reconcile{}, map[string]time.Duration{}
	for _, rec := range slices.SortedStableFunc(slices.Values(records), func(a, b Record) int { return cmp.Compare(a.At, b.At) }) {
		if rec.Reconcile != 0 || rec.Op == OpKill {
			alive[rec.Process] = rec.At
		}
		r := byID[id{rec.Process, rec.Reconcile}]
		if r == nil {
			r = &reconcile{span: span{from: rec.At}, process: rec.Process, object: rec.Object}
		}
		switch rec.Op {
		case OpBegin:
			byID[id{rec.Process, rec.Reconcile}] = r
			h.reconciles, h.byObject[r.object] = append(h.reconciles, r), append(h.byObject[r.object], r)
		case OpEnd:
			r.to, r.ended = rec.At, true
		case OpRead:
			r.reads = append(r.reads, rec)
		case OpWrite:
			r.writes, h.writes[rec.Object] = append(r.writes, rec), append(h.writes[rec.Object], rec)
		case OpDeleting:
			h.doomed[rec.Object] = cmp.Or(h.doomed[rec.Object], rec.At)
		case OpPause:
			h.frozen[rec.Process] = append(h.frozen[rec.Process], span{rec.At, math.MaxInt64})
		case OpResume:
			if pauses := h.frozen[rec.Process]; len(pauses) > 0 {
				pauses[len(pauses)-1].to = rec.At + thaw
			}
		}
	}
	for _, r := range h.reconciles {
		if !r.ended {
			r.to = alive[r.process]
		}
	}
	return h
}

// frozenThroughout reports whether s lies within the pauses of the process.
func (h *history) frozenThroughout(process string, s span) bool {
	for _, pause := range h.frozen[process] {
		if pause.from <= s.from && s.from <= pause.to {
			if s.to <= pause.to {
				return true
			}
			s.from = pause.to
		}
	}
	return false
}

// onTheWire reports whether a write was under way when its process was frozen, so that nothing in
// the process could stop it from landing late.
func (h *history) onTheWire(write Record) bool {
	return slices.ContainsFunc(h.frozen[write.Process], func(pause span) bool {
		return pause.touches(span{write.Sent, write.At}) && write.Sent <= pause.to-thaw
	})
}
