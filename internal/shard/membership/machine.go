package membership

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/kube/buildinfo"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// Machine makes a shard's decisions. It does no I/O and is told the time: the caller passes in what
// it sees, asks Decide what to do, does it, and passes in the result. Only Writable, CutOff and WriteInDoubt
// may be called concurrently with other methods.
type Machine struct {
	opts     Options
	holder   string
	workload Workload

	// ring and table are the latest seen, or nil.
	ring     *v1alpha1.ControllerRing
	table    *protocol.Table
	stopping bool

	// current is the present membership, or nil.
	current *membership
	link    link

	// grant is what the workload was last assigned. held adds what is draining or in doubt.
	grant    Grant
	held     partition.Set
	progress Progress
	offers   drains
	drains   drains
	doubts   doubts
	fences   int
	// accounted are the partitions of the row that have been loaded, and doubted those with a write in doubt since.
	accounted, doubted partition.Set
	// letGo are those of them that a report has freed, from a row that was releasing since letGoSince.
	letGo      partition.Set
	letGoSince int64
	// lockedUntil is how long the ring is known to hold the leader lock.
	lockedUntil time.Time

	// writableUntil is the fence deadline, or nil while the shard may not write.
	writableUntil atomic.Pointer[time.Time]
	// cutOff is set from a fence until the shard may write again, or has left in good order.
	cutOff  atomic.Bool
	wake    time.Time
	failure error
}

// membership lasts as long as one Lease.
type membership struct {
	// lease is the latest version known. A write is based on it.
	lease protocol.Lease
	// ring is the one that was joined, and joined when that was known.
	ring   *v1alpha1.ControllerRing
	joined time.Time
	// renewed is when the latest good renewal was sent. It is zero until there has been one.
	renewed time.Time
	// resumed is when the first good renewal after an outage was sent. The leader lock needs time from then.
	resumed time.Time
	// leaving is final. A release of unknown outcome may land at any time, so there is no way back.
	leaving bool
	// lingerUntil is when a leaving shard stops waiting for the sharder to revoke its partitions.
	lingerUntil time.Time
}

// Decision is the outcome of Decide.
type Decision struct {
	// Request is what to send now, or nil. No other follows until its result has gone to Done, but
	// Decide must still be called meanwhile.
	Request *Request
	// Wake is when the next Decide is due if nothing happens until then. It is zero for never.
	Wake time.Time
	// Finished says that the shard has stopped. Err is set if that is because work does not end.
	Finished bool
	Err      error
}

// NewMachine returns the Machine of a process. The options must be complete, and no other process
// may ever use the same holder.
func NewMachine(opts Options, holder string, workload Workload) *Machine {
	return &Machine{opts: opts, holder: holder, workload: workload}
}

// SeeRing takes the present ControllerRing, or nil. Versions must come in order.
func (m *Machine) SeeRing(ring *v1alpha1.ControllerRing) {
	if m.ring = ring; ring != nil && ring.DeletionTimestamp != nil {
		m.ring = nil
	}
}

// SeeTable takes the present table, or nil. Versions must come in order.
func (m *Machine) SeeTable(table *protocol.Table) {
	m.table = table
	// The Lease that is in the way goes right after its row.
	if other := m.link.other; other != nil && table != nil && !m.link.otherDropped && table.Row(other.UID) == nil {
		m.link.otherDropped = true
		m.link.hurry()
	}
}

// SeeLock takes the time until which nobody else can take the leader lock.
func (m *Machine) SeeLock(now, until time.Time) {
	m.checkFence(now) // Work that ran into the deadline is cancelled even if the lock was kept after all.
	m.lockedUntil = until
}

// Stop makes the shard drain and leave.
func (m *Machine) Stop() { m.stopping = true }

// Writable reports whether the shard may write at now.
func (m *Machine) Writable(now time.Time) bool {
	until := m.writableUntil.Load()
	return until != nil && now.Before(*until)
}

// CutOff reports whether the shard has lost the right to write, as opposed to not having asked for it.
func (m *Machine) CutOff(now time.Time) bool {
	until := m.writableUntil.Load()
	return until != nil && !now.Before(*until) || m.cutOff.Load()
}

// WriteInDoubt keeps partitions held for a while after the next Decide.
func (m *Machine) WriteInDoubt(set partition.Set) { m.doubts.post(set) }

// Decide brings the workload in line with what has been seen, and decides what to do next.
func (m *Machine) Decide(now time.Time) Decision {
	if m.failure != nil {
		return Decision{Finished: true, Err: m.failure}
	}
	m.wake = time.Time{}
	m.checkFence(now)
	m.checkLeaving(now)
	m.follow(now)
	if m.failure != nil {
		m.cutOff.Store(true)
		m.writableUntil.Store(nil)
		return Decision{Finished: true, Err: m.failure}
	}
	if m.stopped(now) {
		m.writableUntil.Store(nil)
		return Decision{Finished: true}
	}
	req := m.request(now)
	return Decision{Request: req, Wake: m.wake}
}

func (m *Machine) deadline() time.Time {
	deadline := m.current.renewed.Add(protocol.FenceAfter(m.opts.LeaseDuration))
	if m.opts.Locked && m.lockedUntil.Before(deadline) {
		return m.lockedUntil
	}
	return deadline
}

// covered reports whether there is a Lease that nobody can have taken for expired.
func (m *Machine) covered(now time.Time) bool {
	return m.current != nil && !m.current.renewed.IsZero() && now.Before(m.deadline())
}

func (m *Machine) checkFence(now time.Time) {
	if m.covered(now) {
		m.wakeAt(m.deadline())
	} else if m.current != nil && !m.current.renewed.IsZero() {
		m.fence()
	}
}

// fence stops all work at once.
func (m *Machine) fence() {
	m.cutOff.Store(true)
	m.writableUntil.Store(nil)
	if !m.grant.Fenced {
		m.fences++
		fenced := m.grant
		fenced.Fenced = true
		m.assign(fenced)
		m.workload.Abort(partition.First(partition.Max))
	}
}

// checkLeaving begins the end of the membership. A shard whose partitions take long to list keeps
// working in each until it is revoked, for two drain timeouts at most. In a rollout it waits for the other
// leavers' steps, and the third timeout of a pod's grace period is for the last drain.
func (m *Machine) checkLeaving(now time.Time) {
	t := m.current
	switch {
	case t == nil:
	case m.ring == nil, m.ring.UID != t.ring.UID:
		t.leaving, t.lingerUntil = true, time.Time{}
	case m.opts.Locked && t.renewed.After(m.lockedUntil.Add(m.opts.LeaseDuration)) && t.renewed.After(t.resumed.Add(m.opts.LeaseDuration)):
		// The API server answers, and still the lock is not the ring's. Others may be able to work.
		t.leaving, t.lingerUntil = true, time.Time{}
	case !m.stopping:
	case m.grant.Fenced, m.workload.Progress().Step == 0, t.lease.Successor:
		// A successor can join only after this membership, so steps would go to the others and come back.
		t.leaving, t.lingerUntil = true, time.Time{}
	case !t.leaving:
		t.leaving, t.lingerUntil = true, now.Add(2*m.opts.DrainTimeout)
	}
}

// granted returns the partitions that the shard should have.
func (m *Machine) granted(now time.Time) partition.Set {
	switch row := m.row(); {
	case row == nil, m.inOtherMode():
		return partition.Set{}
	case !m.current.leaving:
		return row.Granted
	case now.Before(m.current.lingerUntil):
		m.wakeAt(m.current.lingerUntil)
		return row.Granted.Intersect(m.grant.Partitions).Minus(m.workload.Progress().Loading)
	default:
		return partition.Set{}
	}
}

// inOtherMode reports whether work is left from a mode that is not the table's, as when a table was lost.
// The mode decides an object's partition, so it must not change under that work.
func (m *Machine) inOtherMode() bool {
	return m.table != nil && m.table.Whole != m.grant.Whole && !m.held.Empty()
}

// follow assigns what the table grants, and works out what is held. Busy is read after Assign, and
// the doubts after Busy, so no work can slip between them.
func (m *Machine) follow(now time.Time) {
	granted, otherMode := m.granted(now), m.inOtherMode()
	m.narrow(now, granted)
	next := m.grant

	busy := m.workload.Busy()
	doubted := m.doubts.collect(now, m.held, protocol.DoubtWait(m.opts.LeaseDuration))
	m.wakeAt(m.doubts.next())
	m.drain(now, busy)

	// Without a Lease there is nothing left for a fence to guard, once the work has ended.
	if next.Fenced && busy.Empty() && (m.current == nil || m.covered(now)) {
		next.Fenced = false
	}
	if !next.Fenced && m.covered(now) {
		if !m.current.leaving {
			next.Partitions = next.Partitions.Union(granted)
		}
		if until, deadline := m.writableUntil.Load(), m.deadline(); until == nil || !until.Equal(deadline) {
			m.writableUntil.Store(new(deadline))
		}
		m.cutOff.Store(false)
	}
	m.held = next.Partitions.Union(busy).Union(doubted)
	if m.ring != nil && (next.Ring != nil && next.Ring.UID == m.ring.UID || m.current == nil && m.held.Empty()) {
		next.Ring = m.ring
	}
	if m.table.Serves(next.Ring) {
		next.Sides = m.table.Sides
	}
	if m.table.Serves(next.Ring) && (!otherMode || m.held.Empty()) {
		if next.Whole, next.Written = m.table.Whole, m.table.Written; m.opts.Pool == "" {
			next.Accounted = m.table.Accounted
		}
	} else if next.Ring != nil && m.held.Empty() {
		next.Whole = protocol.CacheOf(next.Ring, m.table) == v1alpha1.CacheWhole
	}
	m.assign(next)
	m.progress = m.workload.Progress()
	m.account(doubted)
}

// account works out for which partitions the next owner can rely on what this shard reports as written.
// One that was not loaded here may have been left by a crash, which only its barrier makes up for.
func (m *Machine) account(doubted partition.Set) {
	var ours, stillReleasing partition.Set
	if row := m.row(); row != nil {
		ours = row.Held()
		if row.ReleasingSince == m.letGoSince && (!m.current.leaving || !m.held.Empty()) {
			stillReleasing = row.Releasing
		}
	}
	// A watch can skip tables, so what a report has freed may have had another owner and be in the row
	// again. Only a report on that same revocation may account for it once more, and a release may not.
	m.accounted = m.accounted.Minus(m.letGo.Minus(stillReleasing))
	m.letGo = m.letGo.Intersect(stillReleasing)
	m.doubted = m.doubted.Union(doubted).Intersect(ours)
	m.accounted = m.accounted.Union(m.grant.Partitions.Minus(m.progress.Loading)).Intersect(ours).Minus(m.doubted)
}

func (m *Machine) assign(grant Grant) {
	if grant != m.grant {
		m.grant = grant
		m.workload.Assign(grant)
	}
}

// row returns the row that the shard must obey, or nil.
func (m *Machine) row() *protocol.Row {
	if m.current == nil || !m.table.Serves(m.current.ring) {
		return nil
	}
	if row := m.table.Row(m.current.lease.UID); row != nil && row.Pool == m.opts.Pool {
		return row
	}
	return nil
}

func (m *Machine) report() protocol.Report {
	report := protocol.Report{
		Held:         m.held,
		Loading:      m.progress.Loading,
		Step:         int32(m.progress.Step),
		DrainSeconds: int32((m.opts.DrainTimeout + time.Second - 1) / time.Second),
		Leaving:      m.current != nil && m.current.leaving,
		Offers:       m.opts.Offers,
		Pinned:       m.grant.Pinned,
		Pins:         m.progress.Pins,
		Pools:        m.opts.Pools,
		Pool:         m.progress.Pool,
		Namespaces:   m.progress.Namespaces,
		Whole:        m.opts.Whole,
		Serves:       m.progress.Serves,
		Health:       m.progress.Health,
		Version:      buildinfo.Version(),
	}
	report.Health.Fenced, report.Pool.Selector = m.grant.Fenced, m.opts.Pool
	if m.opts.Whole && len(m.progress.Written) <= protocol.MaxWritten {
		report.Written, report.Accounted = m.progress.Written, m.accounted
	}
	if m.table.Serves(m.grant.Ring) {
		report.Table, report.Generation = m.table.UID, m.table.Generation
	}
	return report
}

// stopped reports whether a shard that was told to stop has nothing more to do. It tries to release
// its Lease only for as long as it could have worked: after that, the Lease is about to expire.
func (m *Machine) stopped(now time.Time) bool {
	if !m.stopping || !m.held.Empty() {
		return false
	}
	if m.link.giveUp.IsZero() {
		m.link.giveUp = now.Add(protocol.FenceAfter(m.opts.LeaseDuration))
	}
	m.wakeAt(m.link.giveUp)
	return m.current == nil && !m.link.mayHaveJoined || m.grant.Fenced && m.link.err != nil || !now.Before(m.link.giveUp)
}

// Waiting returns why the shard is not ready, or nil if it is. standby says that the
// only cause is the Lease of another process of the same name, or a Standby of the workload's.
func (m *Machine) Waiting() (standby bool, why error) {
	other := m.link.other
	switch {
	case m.failure != nil:
		return false, m.failure
	case m.stopping:
		return false, errors.New("the shard is stopping")
	case m.ring == nil:
		return false, fmt.Errorf("ControllerRing %s does not exist: create it, or check the name in RINGSHARD_RING or --ring", m.opts.Ring)
	case m.grant.Fenced && m.link.err != nil:
		return false, fmt.Errorf("the shard has fenced itself: %w", m.link.err)
	case m.grant.Fenced:
		return false, errors.New("the shard has fenced itself: its Lease was lost, or that or the leader lock was not renewed in time")
	case m.current != nil && !m.current.leaving:
		return false, nil
	case m.current != nil || !m.held.Empty():
		return false, errors.New("the shard is ending its earlier membership")
	}
	if err := m.workload.Ready(); err != nil {
		return errors.As(err, &Standby{}), err
	}
	switch {
	case m.link.err != nil:
		return false, m.link.err
	case other == nil:
		return false, errors.New("the shard is joining")
	case other.Ended():
		return true, fmt.Errorf("the ended Lease %s/%s has yet to be removed: if this lasts, check that the sharder runs", other.Namespace, other.Name)
	default:
		return true, fmt.Errorf("another process (%.300q) holds Lease %s/%s: this one takes over when that has stopped or expired", other.Holder, other.Namespace, other.Name)
	}
}

// wakeAt asks for a Decide at t, unless t is zero.
func (m *Machine) wakeAt(t time.Time) {
	if !t.IsZero() && (m.wake.IsZero() || t.Before(m.wake)) {
		m.wake = t
	}
}
