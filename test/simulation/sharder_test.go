package simulation

import (
	"slices"
	"time"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/sharder/decide"
)

// sharder is a process with a real decide.Ring. Every one believes that it leads.
type sharder struct {
	process
	core                              *decide.Ring
	ringWatch, tableWatch, leaseWatch *stream
	// ring, table and leases are what its informers hold.
	ring   *v1alpha1.ControllerRing
	table  *protocol.Table
	leases []*protocol.Lease

	busy, marking bool
	status        *decide.Status
}

func (w *world) startSharder() {
	s := &sharder{process: w.newProcess("sharder"), core: decide.New()}
	s.ringWatch, s.tableWatch, s.leaseWatch = s.watch(s.sendRing), s.watch(s.sendTable), s.watch(s.sendLeases)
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
		s.step()
	})
}

func (s *sharder) sendTable() {
	table := s.w.api.table
	s.tableWatch.send(func() {
		if s.table != nil && (table == nil || table.UID != s.table.UID) {
			s.core.LoseTable(s.table.UID)
		}
		if s.table = table; table != nil {
			s.core.SeeTable(s.clock(), table)
		}
		s.step()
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
		s.core.LoseLease(s.clock(), l)
	} else {
		s.leases = append(s.leases, l)
	}
	if gone || s.core.SeeLease(s.clock(), l) {
		s.step()
	}
}

func (s *sharder) step() {
	if s.busy {
		return
	}
	d := s.core.Step(s.clock())
	s.setAlarm(d.Wake, s.step)
	for _, e := range d.Events {
		s.w.count(s.name, string(e.Reason))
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
			s.step()
		}
		call(&s.process, 10*time.Second, func() decide.Result { return s.serve(req) }, done,
			func() { done(decide.Result{Outcome: protocol.Failed, Err: errNetwork}) })
	}
}

func (s *sharder) writeStatus() {
	if s.marking || len(s.core.Object().Status.Conditions) > 0 {
		return
	}
	s.marking = true
	uid := s.status.RingUID
	again := func() { s.w.after(time.Second, &s.process, func() { s.marking = false; s.step() }) }
	call(&s.process, 10*time.Second, func() bool { s.w.api.markBalanced(uid); return true }, func(bool) { again() }, again)
}

func (s *sharder) serve(req *decide.Request) (res decide.Result) {
	api := &s.w.api
	switch req.Verb {
	case decide.Read:
		res.Ring, res.Table = api.ring, api.table
		for _, l := range api.leases {
			if l.Ring != "" && api.ring != nil || slices.ContainsFunc(req.Leases, func(ref decide.LeaseRef) bool { return ref.UID == l.UID }) {
				res.Leases = append(res.Leases, *l)
			}
		}
	case decide.Evict:
		res.Leases = make([]protocol.Lease, 1)
		res.Leases[0], res.Outcome = api.updateLease(*req.Lease)
	case decide.CreateTable:
		res.Table, res.Outcome = api.createTable(*req.Table)
	case decide.UpdateTable:
		res.Table, res.Outcome = api.updateTable(*req.Table)
	case decide.DeleteTable:
		res.Outcome = api.deleteTable(req.Table.UID)
	case decide.DeleteLease:
		res.Outcome = api.deleteLease(req.Lease.UID)
	}
	return res
}
