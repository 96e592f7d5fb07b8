package checker

import "time"

// retryTime is how long a journal must go on after a failure for its retry to be missed.
const retryTime = 15 * time.Second

// checkMoves finds what was cancelled or dropped by a process that nobody had stopped. Only a run in which no process
// loses its Lease journals these.
func (h *history) checkMoves(report *Report, records []Record) {
	stopped, last := map[string]bool{}, time.Duration(0)
	for _, rec := range records {
		stopped[rec.Process], last = stopped[rec.Process] || rec.Op == OpStop, max(last, rec.At)
	}
	for _, rec := range records {
		switch all := h.byObject[rec.Object]; {
		case rec.Op == OpCancelled:
			report.add(Cancelled, rec.Object, "%s had its context end at %d", rec.Process, rec.At)
		case rec.Op == OpRetry && !stopped[rec.Process] && last > rec.At+retryTime && (len(all) == 0 || all[len(all)-1].from < rec.At):
			report.add(Dropped, rec.Object, "%s failed at %d, and nobody tried again", rec.Process, rec.At)
		}
	}
}
