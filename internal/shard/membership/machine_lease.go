package membership

import (
	"slices"
	"time"

	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// Verb is the kind of a Request.
type Verb int

const (
	// Create creates Request.Lease.
	Create Verb = iota
	// Get reads the Lease of that name live.
	Get
	// Update writes Request.Lease, if its UID and version are unchanged.
	Update
	// Claim marks another process's Lease as having a successor, if its version is unchanged.
	Claim
)

func (v Verb) String() string { return [...]string{"create", "get", "update", "claim"}[v] }

// Request is a call to the API server about the shard's Lease.
type Request struct {
	Verb  Verb
	Lease protocol.Lease

	sent time.Time
}

// Result is the answer to a Request. Lease is what was read or written.
type Result struct {
	Outcome protocol.Outcome
	Err     error
	Lease   protocol.Lease
}

// link is the state of the exchange with the API server. At most one request is in flight.
type link struct {
	inFlight bool
	// No request is sent before notBefore. delay is the latest back-off.
	notBefore time.Time
	delay     time.Duration
	err       error
	// stale says that the Lease must be read before it is written.
	stale bool
	// mayHaveJoined says that the outcome of a Create is not known.
	mayHaveJoined bool
	// other is a Lease of this shard's name that is not, or no longer, this process's.
	other        *protocol.Lease
	otherDropped bool
	// giveUp is when a stopping shard exits without having released its Lease.
	giveUp time.Time
}

const (
	firstRetry = 10 * time.Millisecond
	// reportGap bounds the rate of reports while many partitions drain one after another.
	reportGap = 10 * time.Millisecond
	// drainGrace is how long a report waits for short reconciles. Each report that frees partitions
	// can cost their next owner another list.
	drainGrace = 20 * time.Millisecond
	// proofLag covers the difference in how late the sharder hears of a join and of a renewal.
	proofLag = 100 * time.Millisecond
)

func (l *link) hurry() { l.notBefore, l.delay = time.Time{}, 0 }

func (l *link) backOff(now time.Time, limit time.Duration) {
	l.delay = min(max(2*l.delay, firstRetry), limit)
	l.notBefore = now.Add(l.delay)
}

func (m *Machine) request(now time.Time) *Request {
	if m.link.inFlight {
		return nil
	}
	if now.Before(m.link.notBefore) {
		m.wakeAt(m.link.notBefore)
		return nil
	}
	var req *Request
	if m.current != nil {
		req = m.renew(now)
	} else {
		req = m.join(now)
	}
	if req != nil {
		req.sent, m.link.inFlight = now, true
	}
	return req
}

func (m *Machine) join(now time.Time) *Request {
	if m.grant.Ring == nil {
		return nil
	}
	lease := protocol.Lease{
		Namespace: m.grant.Ring.Spec.LeaseNamespace, Name: protocol.LeaseName(m.opts.Ring, m.opts.Name),
	}
	other := m.link.other
	switch {
	case m.link.mayHaveJoined:
		return &Request{Verb: Get, Lease: lease}
	case m.stopping, m.grant.Ring != m.ring, !m.held.Empty(), m.workload.Ready() != nil, m.opts.Locked && !now.Before(m.lockedUntil):
		return nil
	case m.link.stale:
		return &Request{Verb: Get, Lease: lease}
	case other != nil:
		lease = *other
		lease.Ring, lease.Embedded = m.opts.Ring, m.opts.Embedded()
		return &Request{Verb: Claim, Lease: lease}
	}
	m.link.mayHaveJoined = true
	return &Request{Verb: Create, Lease: m.stamp(now, lease)}
}

func (m *Machine) renew(now time.Time) *Request {
	t := m.current
	if m.link.stale {
		return &Request{Verb: Get, Lease: t.lease}
	}
	if t.leaving && m.held.Empty() {
		m.writableUntil.Store(nil)
		lease := m.stamp(now, t.lease)
		lease.Holder = ""
		return &Request{Verb: Update, Lease: lease}
	}

	due := t.renewed.Add(protocol.RenewAfter(m.opts.LeaseDuration))
	// The sharder lets a newcomer take from others only once it has renewed after rebalanceDelay.
	if delay := m.grant.Ring.Spec.RebalanceDelay; delay != nil && delay.Duration > 0 {
		if proof := t.joined.Add(delay.Duration + proofLag); t.renewed.Before(proof) && proof.Before(due) {
			due = proof
		}
	}
	if m.hasNews() {
		soon := t.renewed.Add(reportGap)
		for _, ds := range []drains{m.offers, m.drains} {
			if n := len(ds); n > 0 {
				soon = slices.MaxFunc([]time.Time{soon, ds[n-1].began.Add(drainGrace)}, time.Time.Compare)
			}
		}
		due = slices.MinFunc([]time.Time{due, soon}, time.Time.Compare)
	}
	if !t.renewed.IsZero() && now.Before(due) {
		m.wakeAt(due)
		return nil
	}
	lease := m.stamp(now, t.lease)
	if row := m.row(); row != nil {
		m.letGo, m.letGoSince = m.letGo.Union(lease.Report.Freed(m.table.UID, row)), row.ReleasingSince
	}
	return &Request{Verb: Update, Lease: lease}
}

// hasNews reports whether the sharder may be waiting for a report. A generation that asks nothing of
// this shard can wait for the next renewal, or each change would have every shard write.
func (m *Machine) hasNews() bool {
	report, written := m.report(), m.current.lease.Report
	if row := m.row(); row != nil && written.Generation < max(row.ReleasingSince, m.table.Sides.Due(row.Pool)) {
		return true
	}
	written.Generation, written.Step, written.Pins = report.Generation, report.Step, report.Pins
	written.Written, written.Accounted = report.Written, report.Accounted
	written.Health.Cache, written.Health.Queue, written.Health.Outcomes = report.Health.Cache, report.Health.Queue, report.Health.Outcomes
	written.Weight, written.Pod, written.Load, written.Cached, written.Plan = report.Weight, report.Pod, report.Load, report.Cached, report.Plan
	return written != report
}

// stamp returns the Lease as this process writes it now.
func (m *Machine) stamp(now time.Time, lease protocol.Lease) protocol.Lease {
	lease.Ring, lease.Shard, lease.Holder, lease.Duration = m.opts.Ring, m.opts.Name, m.holder, m.opts.LeaseDuration
	lease.Embedded, lease.Report, lease.Problem = m.opts.Embedded(), m.report(), ""
	lease.Report.Weight, lease.Report.Pod, lease.Report.Load, lease.Report.Cached = int32(m.opts.Weight), m.opts.Pod, m.progress.Load, m.progress.Cached
	lease.Report.Plan = m.progress.Plan[:min(len(m.progress.Plan), protocol.MaxPlan)]
	// The sharder tells a renewal by the change, so a wall clock that is set back must not repeat it.
	lease.Renewal = max(now.UnixMicro(), lease.Renewal+1)
	return lease
}

// Done takes note of the result of the request that Decide returned.
func (m *Machine) Done(now time.Time, req *Request, res Result) {
	// Work that ran into the deadline is cancelled even if the renewal has succeeded after all.
	m.checkFence(now)
	l := &m.link
	l.inFlight, l.err = false, nil
	// After an outage, a shard must be back well within the time that the sharder allows for that.
	longest := min(m.opts.LeaseDuration/15, time.Second)

	switch {
	case res.Outcome == protocol.Failed:
		l.err = res.Err
		l.backOff(now, longest)
	case res.Outcome == protocol.Stale && req.Verb == Get:
		m.lose()
		l.stale, l.mayHaveJoined, l.other = false, false, nil
	case res.Outcome == protocol.Stale:
		l.stale = true
		l.backOff(now, longest)
	case res.Lease.Holder != m.holder:
		if req.Verb == Update {
			m.current = nil // Released.
			m.cutOff.Store(false)
		}
		m.lose()
		m.standBy(now, &res.Lease, longest)
	default:
		m.hold(now, req, &res.Lease)
	}
}

// hold takes note of a Lease that is this process's.
func (m *Machine) hold(now time.Time, req *Request, lease *protocol.Lease) {
	if m.current != nil && m.current.lease.UID != lease.UID {
		// A Create that had been given up has landed. It is taken over once the work has ended.
		m.lose()
		return
	}
	if m.current == nil {
		m.current = &membership{ring: m.grant.Ring, joined: now}
		// The ring may have been replaced while the request was on its way.
		m.current.leaving = lease.Namespace != m.grant.Ring.Spec.LeaseNamespace
	}
	m.current.lease = *lease
	m.link.stale, m.link.mayHaveJoined, m.link.other = false, false, nil
	if req.Verb != Get {
		if req.sent.Sub(m.current.renewed) > protocol.FenceAfter(m.opts.LeaseDuration) {
			m.current.resumed = req.sent
		}
		m.current.renewed = req.sent
		m.link.hurry()
	}
}

// lose gives up a membership whose Lease has ended or is gone.
func (m *Machine) lose() {
	if m.current != nil && !m.held.Empty() {
		m.fence()
	}
	m.current = nil
	m.writableUntil.Store(nil)
}

// standBy takes note of a Lease that is in the way, and sets when to look at it again.
func (m *Machine) standBy(now time.Time, other *protocol.Lease, longest time.Duration) {
	l := &m.link
	if l.other == nil || l.other.UID != other.UID {
		l.otherDropped = false
	}
	if other.Ended() && (l.other == nil || !l.other.Ended()) {
		l.hurry()
	}
	l.other, l.mayHaveJoined = other, false
	// A Lease without the label is one that the sharder would never end. A Claim puts the label back.
	if l.stale = other.Ring == m.opts.Ring && other.Embedded == m.opts.Embedded() && (other.Successor || other.Ended()); l.stale {
		l.backOff(now, longest)
	}
}
