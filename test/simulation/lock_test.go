package simulation

import (
	"slices"
	"time"

	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shard/leaderlock"
)

const (
	ringIdentity = "ringshard:" + ringName
	besideLeader = "works beside the leader"
)

// leaderLease is a version of the program's leader Lease. The zero value is no Lease.
type leaderLease struct {
	record  leaderlock.Record
	version int
}

type lockResult struct {
	lease   leaderLease
	outcome protocol.Outcome
}

func (a *apiServer) getLock() lockResult {
	if a.lock.version == 0 {
		return lockResult{outcome: protocol.Stale}
	}
	return lockResult{lease: a.lock}
}

// writeLock creates the Lease if version is 0.
func (a *apiServer) writeLock(version int, record leaderlock.Record) lockResult {
	if version != a.lock.version {
		return lockResult{outcome: protocol.Stale}
	}
	if record.Holder != a.lock.record.Holder {
		a.w.logf("api", "the leader Lease goes to %q", record.Holder)
		if record.Holder == ringIdentity && a.lock.version > 0 {
			a.w.count("api", "lock taken from a leader")
		} else if a.lock.record.Holder == ringIdentity {
			a.w.count("api", "lock taken from the ring")
		}
	}
	a.lock = leaderLease{record, version + 1}
	return lockResult{lease: a.lock}
}

// holdLock is leaderlock.Lock.Run.
func (s *shard) holdLock() {
	req, wake := s.lock.Decide(s.clock())
	if req == nil {
		s.setTimer(&s.lockAlarm, wake, s.holdLock)
		return
	}
	version := s.lockVersion
	if req.Verb == leaderlock.Create {
		version = 0
	}
	serve := func() lockResult {
		if req.Verb == leaderlock.Get {
			return s.w.api.getLock()
		}
		return s.w.api.writeLock(version, req.Record)
	}
	done := func(res lockResult) {
		if res.outcome == protocol.OK {
			s.lockVersion = res.lease.version
		}
		s.lock.Done(s.clock(), req, res.outcome, res.lease.record)
		until := s.lock.Until()
		if s.w.sabotage == brokenLock {
			until = until.Add(s.opts.LeaseDuration)
		}
		s.machine.SeeLock(s.clock(), until)
		if s.decide(); !s.dead {
			s.holdLock()
		}
	}
	if s.w.now < s.w.lockRefusedUntil {
		serve = func() lockResult { return lockResult{outcome: protocol.Failed} }
	}
	call(&s.process, s.opts.LeaseDuration/5, serve, done, func() { done(lockResult{outcome: protocol.Failed}) })
}

// The defaults of controller-runtime.
const (
	renewDeadline = lease * 2 / 3
	retryPeriod   = lease * 2 / 15
)

// leader is an unsharded process, with a model of client-go's elector.
type leader struct {
	process
	// seen is the Lease as last read or written. Its record has not changed since since.
	seen  leaderLease
	since time.Time
	// until is the renew deadline, and zero until it has been elected.
	until time.Time
}

func (w *world) startLeader() {
	l := &leader{process: w.newProcess("leader")}
	w.leaders = append(w.leaders, l)
	w.after(0, &l.process, l.try)
}

func (l *leader) working() bool { return l.clock().Before(l.until) }

func (l *leader) exit() {
	l.dead = true
	l.w.leaders = slices.DeleteFunc(l.w.leaders, func(o *leader) bool { return o == l })
}

// stop releases the Lease, as LeaderElectionReleaseOnCancel does once the work has ended.
func (l *leader) stop() {
	if l.exit(); l.seen.record.Holder == l.name {
		record := leaderlock.Record{Renewed: l.clock().Unix(), Duration: time.Second}
		call(&l.process, renewDeadline/2, func() lockResult { return l.w.api.writeLock(l.seen.version, record) }, func(lockResult) {}, func() {})
	}
}

// expired ends a leader that has missed its deadline. Its pod starts it again.
func (l *leader) expired() bool {
	if l.until.IsZero() || l.working() {
		return false
	}
	l.exit()
	l.w.startLeader()
	return true
}

func (l *leader) see(lease leaderLease) {
	if lease.record != l.seen.record {
		l.since = l.clock()
	}
	l.seen = lease
}

func (l *leader) again() { l.w.after(retryPeriod+l.w.upTo(retryPeriod/5), &l.process, l.try) }

func (l *leader) try() {
	if l.expired() {
		return
	}
	began := l.clock()
	call(&l.process, renewDeadline/2, l.w.api.getLock, func(res lockResult) {
		l.see(res.lease)
		if held := res.lease.record; held.Holder != "" && held.Holder != l.name && l.clock().Before(l.since.Add(held.Duration)) {
			l.again()
			return
		}
		record := leaderlock.Record{Holder: l.name, Renewed: began.Unix(), Duration: lease}
		call(&l.process, renewDeadline/2, func() lockResult { return l.w.api.writeLock(res.lease.version, record) }, func(res lockResult) {
			if l.expired() {
				return
			}
			if res.outcome == protocol.OK {
				l.see(res.lease)
				l.until = began.Add(renewDeadline)
			}
			l.again()
		}, l.again)
	}, l.again)
}

func onLeader(name string, inject func(w *world, l *leader)) fault {
	return fault{name, func(w *world) {
		if len(w.leaders) > 0 {
			l := pick(w, w.leaders...)
			w.count(l.name, name)
			inject(w, l)
		}
	}}
}

// rollout replaces processes in a random order, with or without a surge.
func (w *world) rollout(stops []func(), start func()) {
	for _, stop := range stops {
		w.after(w.upTo(lease), nil, stop)
	}
	for range 1 + w.rand.IntN(2) {
		w.after(w.upTo(lease), nil, start)
	}
}

var lockFaults = []fault{
	onWorld("sharding turned off", func(w *world) {
		var stops []func()
		for _, s := range w.running() {
			stops = append(stops, s.stop)
		}
		w.rollout(stops, w.startLeader)
	}),
	onWorld("sharding turned on", func(w *world) {
		var stops []func()
		for _, l := range w.leaders {
			stops = append(stops, pick(w, l.stop, l.exit))
		}
		w.rollout(stops, func() { w.startShard(pick(w, shardNames...)) })
	}),
	// The shards' own Leases are renewed meanwhile, so nothing but the lock stops them.
	onWorld("leader Lease refused to shards", func(w *world) { w.lockRefusedUntil = w.now + w.spell() }),
	onWorld("leader started", (*world).startLeader),
	onLeader("leader stopped", func(w *world, l *leader) { pick(w, l.stop, l.exit)() }),
	onLeader("leader paused", func(w *world, l *leader) { l.pause(w.spell()) }),
	onLeader("leader cut off", func(w *world, l *leader) { l.cutUntil = w.now + w.spell() }),
}

// activeLeader returns the unsharded process that works now, or nil.
func (w *world) activeLeader() *leader {
	if i := slices.IndexFunc(w.leaders, (*leader).working); i >= 0 {
		return w.leaders[i]
	}
	return nil
}
