package gate

import (
	"time"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// Load is what a controller did in some time. Replays and resyncs are left out: a move causes them, so
// they would make the shard that it has relieved another of look the busiest.
type Load struct {
	// Busy is the time of the reconciles in each partition, and Waiting that of all requests which were due.
	Busy    [partition.Max]time.Duration
	Waiting time.Duration
	// Peak is the most reconciles that have ever run at once.
	Peak int
}

// meter adds up a Load. A reconcile that outlasts a sample counts in each for its part.
type meter[R comparable] struct {
	// since is when the present sample began.
	since   time.Time
	load    Load
	running map[R]run
	// used has the same as load, for each request.
	used map[R]usage
}

type usage struct {
	partition     int
	busy, longest time.Duration
}

func (m *meter[R]) use(req R, p int, busy, waited time.Duration) {
	if m.used == nil {
		m.used = map[R]usage{}
	}
	before := m.used[req]
	m.used[req] = usage{partition: p, busy: before.busy + busy, longest: max(before.longest, waited)}
}

type run struct {
	began     time.Time
	partition int
	replay    bool
}

// part returns how much of the time from then to now is in the present sample.
func (m *meter[R]) part(then, now time.Time) time.Duration {
	return max(min(now.Sub(then), now.Sub(m.since)), 0)
}

func (m *meter[R]) waited(due, now time.Time) { m.load.Waiting += m.part(due, now) }

func (m *meter[R]) begin(now time.Time, req R, p int, replay bool) {
	m.running[req] = run{began: now, partition: p, replay: replay}
	m.load.Peak = max(m.load.Peak, len(m.running))
}

func (m *meter[R]) count(now time.Time, req R) {
	if r := m.running[req]; !r.replay {
		busy := m.part(r.began, now)
		m.load.Busy[r.partition] += busy
		m.use(req, r.partition, busy, 0)
	}
}

func (m *meter[R]) end(now time.Time, req R) {
	m.count(now, req)
	delete(m.running, req)
}

func (m *meter[R]) take(now time.Time) Load {
	for req := range m.running {
		m.count(now, req)
	}
	load := m.load
	m.since, m.load = now, Load{Peak: load.Peak}
	return load
}

// Measure returns the load since the last call, each object's part of it, and how long the oldest request in an
// open partition has waited. It looks at every request.
func (g *Gate[R]) Measure() (_ Load, _ []protocol.Usage, longestWait time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now, open := time.Now(), g.Holdings.State().Open
	for due := range g.waits.forWorkers(open) {
		g.meter.waited(due, now)
	}
	g.forgetOldLocked(now)
	longestWait = g.waits.longest(now, open)
	g.queue.oldest.Set(longestWait.Seconds())
	period := now.Sub(g.meter.since)
	load := g.meter.take(now)
	return load, g.takeUsagesLocked(now, max(period, 1), open), longestWait
}

func (g *Gate[R]) takeUsagesLocked(now time.Time, period time.Duration, open partition.Set) (usages []protocol.Usage) {
	used := g.meter.used
	g.meter.used = nil
	add := func(req R, u usage, waiting int) {
		key := g.Key(req)
		usages = append(usages, protocol.Usage{
			Namespace: key.Namespace, Name: key.Name, Controller: g.Name, Partition: u.partition,
			Busy: float64(u.busy) / float64(period), Waiting: waiting, Longest: u.longest,
		})
	}
	at := now.Sub(g.waits.epoch)
	for req, w := range g.waits.requests {
		if p := int(w.partition); !w.replay && w.due < at && open.Has(p) {
			add(req, usage{partition: p, busy: used[req].busy, longest: max(used[req].longest, at-w.due)}, 1)
			delete(used, req)
		}
	}
	for req, u := range used {
		add(req, u, 0)
	}
	return usages
}

// startWork ends a request's wait. endWork must follow.
func (g *Gate[R]) startWork(req R, p int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	delete(g.retries, req)
	delete(g.owed, req)
	due, replay := g.waits.end(now, req)
	if !replay {
		g.meter.waited(due, now)
		g.meter.use(req, p, 0, now.Sub(due))
	}
	g.meter.begin(now, req, p, replay)
}

func (g *Gate[R]) endWork(req R) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.meter.end(time.Now(), req)
}
