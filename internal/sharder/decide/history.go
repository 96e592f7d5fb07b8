package decide

import (
	"slices"
	"time"
)

const (
	// heirWait is how long a share is kept for a successor. It must leave a crash made good within
	// a second of the Lease's expiry if the successor never comes.
	heirWait = 700 * time.Millisecond
	// shortLife is the number of lease durations within which the end of a membership is a strike.
	shortLife = 4
	// maxStrikes short memberships in a row put a shard's name on probation.
	maxStrikes = 2
	// memory outlasts the kubelet's longest back-off, which is five minutes.
	memory = 10 * time.Minute
)

// history is how the memberships that held partitions have lately ended, by shard name. It only
// saves moves: a sharder that has lost it is as safe.
type history []past

type past struct {
	shard     string
	ended     time.Time
	strikes   int
	probation time.Duration
	heirUntil time.Time
}

func (h history) find(shard string) int {
	return slices.IndexFunc(h, func(p past) bool { return p.shard == shard })
}

func (h *history) record(now time.Time, m *member) {
	i := h.find(m.row.Shard)
	if i < 0 {
		i, *h = len(*h), append(*h, past{shard: m.row.Shard})
	}
	p := &(*h)[i]
	p.ended = now
	if life, short := m.clock.Renewed().Sub(m.joined), shortLife*m.clock.Duration(); life < short {
		p.strikes++
		p.probation = min(max(p.probation, 2*life, m.clock.Duration()), short)
	} else {
		p.strikes, p.probation = 0, 0
	}
	if m.clock.Lease().Successor && p.strikes < maxStrikes {
		p.heirUntil = now.Add(heirWait)
	}
}

// probation returns how long a new membership of this name must last before it gets partitions.
func (h history) probation(shard string) time.Duration {
	if i := h.find(shard); i >= 0 && h[i].strikes >= maxStrikes {
		return h[i].probation
	}
	return 0
}

func (h *history) expire(now time.Time) {
	*h = slices.DeleteFunc(*h, func(p past) bool { return now.Sub(p.ended) > memory })
}
