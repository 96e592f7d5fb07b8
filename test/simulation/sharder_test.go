package simulation

import (
	"slices"
	"time"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/sharder/decide"
	"github.com/ringshard/ringshard/internal/shardlease/liveness"
)

// sharder is a process with a real decide.Ring and liveness.Tracker. As in their controllers, each has
// its own request under way. Every sharder believes that it leads.
type sharder struct {
	process
	core                              *decide.Ring
	tracker                           *liveness.Tracker
	ringWatch, tableWatch, leaseWatch *stream
	podWatch                          *stream
	pods                              pods
	// ring, table and leases are what its informers hold.
	ring   *v1alpha1.ControllerRing
	table  *protocol.Table
	leases []*protocol.Lease

	busy, trackerBusy, marking bool
	// trackerAlarm is the timer of the tracker. That of the process is for core.
	trackerAlarm time.Time
	status       *decide.Status
}

func (w *world) startSharder() {
	s := &sharder{process: w.newProcess("sharder"), tracker: &liveness.Tracker{}}
	s.core = decide.New(s.tracker)
	s.ringWatch, s.tableWatch, s.leaseWatch = s.watch(s.sendRing), s.watch(s.sendTable), s.watch(s.sendLeases)
	s.podWatch = s.watch(s.sendPods)
	w.sharders = append(w.sharders, s)
}

func (s *sharder) exit() {
	s.dead = true
	s.w.sharders = slices.DeleteFunc(s.w.sharders, func(o *sharder) bool { return o == s })
}

func (s *sharder) sendRing() {
	ring := s.w.api.ring
	s.ringWatch.send(func() {
		if s.ring != nil && (ring == nil || ring.UID != s.ring.UID) {
			s.core.LoseRing(s.ring.UID)
		}
		if s.ring = ring; ring != nil {
			s.core.SeeRing(ring)
		}
		s.decide()
	})
}

func (s *sharder) sendTable() {
	table := s.w.api.table
	s.tableWatch.send(func() {
		if s.table != nil && (table == nil || table.UID != s.table.UID) {
			s.core.LoseTable(s.clock(), s.table.UID)
		}
		if s.table = table; table != nil {
			s.core.SeeTable(s.clock(), table)
		}
		s.decide()
	})
}

func (s *sharder) sendLeases() {
	leases := s.w.api.labelled()
	s.leaseWatch.send(func() {
		for _, old := range slices.Clone(s.leases) {
			if !slices.ContainsFunc(leases, func(l *protocol.Lease) bool { return l.UID == old.UID }) {
				s.seeLease(old, true)
			}
		}
		for _, l := range leases {
			s.seeLease(l, false)
		}
	})
}

func (s *sharder) seeLease(l *protocol.Lease, gone bool) {
	s.leases = slices.DeleteFunc(s.leases, func(o *protocol.Lease) bool { return o.UID == l.UID })
	if gone {
		s.tracker.LoseLease(s.clock(), l)
	} else {
		s.leases = append(s.leases, l)
	}
	if gone || s.tracker.SeeLease(s.clock(), l) {
		s.track()
	}
}

// track is the reconcile of the shardlease controller.
func (s *sharder) track() {
	if s.trackerBusy {
		return
	}
	s.seePods()
	req, wake := s.tracker.Decide(s.clock())
	s.setTimer(&s.trackerAlarm, wake, s.track)
	s.soon(s.decide)
	if req == nil {
		return
	}
	s.trackerBusy = true
	done := func(res leaseResult) {
		if s.w.tracing {
			s.w.logf(s.name, "%s: %s", req.Verb, describe(res.outcome))
		}
		s.trackerBusy = false
		s.tracker.Done(s.clock(), res.outcome, res.leases)
		s.track()
	}
	call(&s.process, 10*time.Second, func() leaseResult { return s.serveLeases(req) }, done,
		func() { done(leaseResult{outcome: protocol.Failed}) })
}

// soon is the way from one controller to the other, on which other events can overtake.
func (s *sharder) soon(reconcile func()) {
	s.w.after(s.w.upTo(time.Millisecond), &s.process, reconcile)
}

// decide is the reconcile of the sharder controller.
func (s *sharder) decide() {
	if s.tracker.Due() {
		s.soon(s.track)
	}
	if s.busy {
		return
	}
	d := s.core.Decide(s.clock())
	s.setAlarm(d.Wake, s.decide)
	for _, e := range d.Events {
		if s.w.count(s.name, string(e.Reason)); e.Lease.Evicted == protocol.EvictionTerminated {
			s.w.count(s.name, "eviction on evidence")
		}
	}
	if d.Status != nil {
		if s.w.tracing && (s.status == nil || s.status.Message != d.Status.Message) {
			s.w.logf(s.name, "%s: %s", d.Status.Reason, d.Status.Message)
		}
		s.status = d.Status
		s.writeStatus()
	}
	if req := d.Request; req != nil {
		s.busy = true
		done := func(res decide.Result) {
			if s.w.tracing {
				s.w.logf(s.name, "%s: %s", req.Verb, describe(res.Outcome))
			}
			s.busy = false
			s.core.Done(s.clock(), req, res)
			s.decide()
		}
		call(&s.process, 10*time.Second, func() decide.Result { return s.serve(req) }, done,
			func() { done(decide.Result{Outcome: protocol.Failed, Err: errNetwork}) })
	}
}

func (s *sharder) writeStatus() {
	if s.marking || hasBalanced(s.core.Object()) {
		return
	}
	s.marking = true
	uid := s.status.RingUID
	again := func() { s.w.after(time.Second, &s.process, func() { s.marking = false; s.decide() }) }
	call(&s.process, 10*time.Second, func() bool { s.w.api.markBalanced(uid); return true }, func(bool) { again() }, again)
}

func (s *sharder) serve(req *decide.Request) (res decide.Result) {
	api := &s.w.api
	switch req.Verb {
	case decide.Read:
		res.Ring, res.Table = api.ring, api.table
	case decide.CreateTable:
		res.Table, res.Outcome = api.createTable(*req.Table)
	case decide.UpdateTable:
		res.Table, res.Outcome = api.updateTable(*req.Table)
	case decide.DeleteTable:
		res.Outcome = api.deleteTable(req.Table.UID)
	}
	return res
}

type leaseResult struct {
	outcome protocol.Outcome
	leases  []protocol.Lease
}

func (s *sharder) serveLeases(req *liveness.Request) (res leaseResult) {
	api := &s.w.api
	switch req.Verb {
	case liveness.Read:
		for _, l := range api.leases {
			if l.Ring != "" && req.Namespace != "" || slices.ContainsFunc(req.Known, func(known protocol.Lease) bool { return known.UID == l.UID }) {
				res.leases = append(res.leases, *l)
			}
		}
	case liveness.Evict:
		res.leases = make([]protocol.Lease, 1)
		res.leases[0], res.outcome = api.updateLease(req.Lease)
	case liveness.Delete:
		res.outcome = api.deleteLease(req.Lease.UID)
	}
	return res
}
