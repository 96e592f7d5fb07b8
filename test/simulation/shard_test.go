package simulation

import (
	"errors"
	"slices"
	"time"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shard/leaderlock"
	"github.com/ringshard/ringshard/internal/shard/membership"
)

const (
	gain     = "partition gained"
	loadTime = 375 * time.Millisecond
)

var errNetwork = errors.New("no answer")

// sabotage is a way in which the simulated workload breaks its side of the contract.
type sabotage int

const (
	noSabotage sabotage = iota
	// brokenDrain never says that it is busy.
	brokenDrain
	// brokenFence works on whether or not it may write.
	brokenFence
	// brokenDoubt keeps quiet about writes of unknown outcome.
	brokenDoubt
	// brokenLock counts on the leader lock for a lease duration too long.
	brokenLock
	// brokenAccount does not say what it has written.
	brokenAccount
	// brokenMode takes its mode from the ring, and not from the table.
	brokenMode
	// These three yield a partition in spite of a reconcile, a retry or background work.
	ignoredReconcile
	ignoredRetry
	ignoredLoop
	// trustedDeletion and trustedStatus are the sharder's. It takes a deleted pod, or any terminated
	// container in it, for the end of the shard.
	trustedDeletion
	trustedStatus
)

// shard is a process with a real Machine. It is also that Machine's Workload.
type shard struct {
	process
	opts                  membership.Options
	machine               *membership.Machine
	ringWatch, tableWatch *stream
	stopping              bool

	seenRing  *v1alpha1.ControllerRing
	seenTable *protocol.Table

	unrest
	grant membership.Grant
	jobs  []*job
	// stepSize is the step that it asks for. Only a shard that asks for one takes time to load.
	stepSize int
	loading  partition.Set
	// onTheWire are partitions with a write that has not landed yet. It outlives the process.
	onTheWire []int
	// version is the latest resource version that it has written or seen.
	version int
	// onLoss is a fault that waits for the next loss of partitions.
	onLoss func()

	lock        *leaderlock.Machine
	lockAlarm   time.Time
	lockVersion int
}

// job is a reconcile.
type job struct {
	partition int
	deaf      bool
}

func (w *world) startShard(name string) *shard {
	s := &shard{process: w.newProcess(name)}
	s.opts = membership.Options{Ring: ringName, Name: name, LeaseDuration: lease, DrainTimeout: lease * 2 / 3}
	if w.mixedLeases {
		s.opts.LeaseDuration = pick(w, lease*2/5, lease, lease*4/3)
	}
	if len(w.stepSizes) > 0 {
		s.stepSize = pick(w, w.stepSizes...)
	}
	s.opts.Whole, s.opts.Locked = !w.faulty || !w.chance(w.oldShards), w.locked
	s.opts.Offers = s.opts.Whole && w.offers > 0 && w.chance(w.offers)
	if w.locked {
		s.lock = leaderlock.NewMachine(ringIdentity, s.opts.LeaseDuration)
		w.after(0, &s.process, s.holdLock)
	}
	if s.opts.Weight = w.weights[name]; w.evidence {
		s.containerStarted()
	}
	s.machine = membership.NewMachine(s.opts, s.name, s)
	s.ringWatch, s.tableWatch = s.watch(s.sendRing), s.watch(s.sendTable)
	w.shards = append(w.shards, s)
	return s
}

func (s *shard) sendRing() {
	ring := s.w.api.ring
	s.ringWatch.send(func() { s.seenRing = ring; s.machine.SeeRing(ring); s.decide() })
}

func (s *shard) sendTable() {
	table := s.w.api.table
	s.tableWatch.send(func() { s.seenTable = table; s.machine.SeeTable(table); s.decide() })
}

func (s *shard) decide() {
	d := s.machine.Decide(s.clock())
	if d.Finished {
		s.w.logf(s.name, "exits: %v", d.Err)
		s.exit()
		if d.Err != nil {
			s.w.count(s.name, "exit with work hanging")
			s.w.startShard(s.opts.Name)
		}
		return
	}
	s.setAlarm(d.Wake, s.decide)
	if req := d.Request; req != nil {
		done := func(res membership.Result) {
			if s.w.tracing && (res.Outcome != protocol.OK || req.Verb != membership.Update) {
				s.w.logf(s.name, "%s: %s", req.Verb, describe(res.Outcome))
			}
			s.machine.Done(s.clock(), req, res)
			s.decide()
		}
		call(&s.process, s.opts.LeaseDuration/3, func() membership.Result { return s.serve(req) }, done,
			func() { done(membership.Result{Outcome: protocol.Failed, Err: errNetwork}) })
	}
}

func (s *shard) serve(req *membership.Request) (res membership.Result) {
	api, l := &s.w.api, req.Lease
	switch req.Verb {
	case membership.Create:
		res.Lease, res.Outcome = api.createLease(l)
	case membership.Get:
		res.Lease, res.Outcome = api.getLease(l.Name)
	case membership.Update:
		res.Lease, res.Outcome = api.updateLease(l)
	case membership.Claim:
		l.Successor = true
		res.Lease, res.Outcome = api.updateLease(l)
	}
	return res
}

func (s *shard) stop() {
	s.stopping = true
	s.w.after(0, &s.process, func() { s.machine.Stop(); s.decide() })
}

func (s *shard) exit() {
	if s.dead = true; s.w.evidence {
		s.containerEnded()
	}
	s.w.after(lease, nil, func() { s.w.shards = slices.DeleteFunc(s.w.shards, func(o *shard) bool { return o == s }) })
}

func (s *shard) Ready() error { return nil }

func (s *shard) Assign(grant membership.Grant) {
	w := s.w
	if w.sabotage == brokenMode && grant.Ring != nil {
		grant.Whole = grant.Ring.Spec.Cache == v1alpha1.CacheWhole
	}
	if was := &s.grant; w.tracing && (grant.Partitions != was.Partitions || grant.Fenced != was.Fenced || grant.Offered != was.Offered || grant.Pinned != was.Pinned) {
		w.logf(s.name, "is assigned [%s] offered [%s] pinned [%s] fenced=%t", grant.Partitions, grant.Offered, grant.Pinned, grant.Fenced)
	}
	s.inspect(grant)
	// The worst moment for a reconcile to have started is just before its partition is offered or taken away.
	lost := s.grant.Partitions.Minus(grant.Partitions)
	if grant.Fenced {
		lost = s.grant.Partitions
	}
	if w.faulty && !s.grant.Fenced {
		for p := range lost.Union(grant.Offered).Minus(s.grant.Offered).Minus(s.yielded).All() {
			if len(s.jobs) < 3 && w.chance(0.4) {
				s.runJob(p, w.upTo(pick(w, lease/100, lease/100, lease/5, lease/5, 2*lease)))
			}
		}
	}
	// And the worst for a partition to become quiet is just before its offer ends.
	if ending := s.grant.Offered.Minus(grant.Offered).Minus(s.yielded).Intersect(grant.Partitions); w.faulty && !ending.Empty() && w.chance(0.3) {
		w.count(s.name, "yield at the last moment")
		s.retries, s.loops = s.retries.Minus(ending), s.loops.Minus(ending)
		s.yield()
	}
	s.inspectOffers(grant)
	if fault := s.onLoss; fault != nil && !lost.Empty() {
		s.onLoss = nil
		fault()
	}
	if s.stopping && !grant.Partitions.Empty() && !lost.Empty() && !grant.Fenced {
		w.count(s.name, "step of a leaver")
	}
	gained := grant.Partitions.Minus(s.grant.Partitions)
	w.seen[gain] += gained.Len()
	s.grant = grant
	s.yield()
	s.passBarrier(gained)
	for p := range gained.All() {
		if s.stepSize == 0 && s.machine.Writable(s.clock()) {
			s.version = w.write(p)
		}
	}
	if s.stepSize == 0 {
		s.opened(gained)
	} else if !gained.Empty() {
		s.load(gained)
	}
}

// inspect holds the next grant to the contract of a Workload, and counts the fences.
func (s *shard) inspect(grant membership.Grant) {
	w := s.w
	running := s.running()
	switch {
	case s.grant.Ring != nil && grant.Ring.UID != s.grant.Ring.UID && !running.Union(s.grant.Partitions).Empty() && w.sabotage == noSabotage:
		w.fail("%s is given another ring while it works for the last one", s.name)
	case s.grant.Fenced && !grant.Fenced && !running.Empty() && w.sabotage == noSabotage:
		w.fail("the fence of %s is lifted while work is running", s.name)
	case grant.Whole && !s.opts.Whole && !grant.Partitions.Empty() && w.sabotage == noSabotage:
		w.fail("%s is given partitions in a mode that it cannot serve", s.name)
	case grant.Fenced && !s.grant.Fenced:
		w.count(s.name, "fence")
	case s.grant.Fenced && !grant.Fenced && !grant.Partitions.Empty():
		w.count(s.name, "resumption after a fence")
	}
}

func (s *shard) load(set partition.Set) {
	takes := loadTime
	if s.w.faulty {
		takes = s.w.upTo(pick(s.w, loadTime, loadTime, lease))
	}
	s.loading = s.loading.Union(set)
	s.w.after(takes, &s.process, func() {
		s.loading = s.loading.Minus(set)
		s.opened(set.Intersect(s.startable()))
		for p := range set.Intersect(s.grant.Partitions).All() {
			if s.machine.Writable(s.clock()) {
				s.version = s.w.write(p)
			}
		}
		s.decide()
	})
}

func (s *shard) Progress() membership.Progress {
	progress := membership.Progress{Loading: s.loading.Intersect(s.grant.Partitions), Step: s.stepSize, Written: s.written(), Load: s.sample()}
	s.answer(&progress)
	return progress
}

func (s *shard) runJob(p int, takes time.Duration) {
	w := s.w
	j := &job{partition: p, deaf: w.chance(0.2)}
	s.jobs = append(s.jobs, j)
	w.logf(s.name, "reconciles in %d for %s, deaf=%t", p, takes, j.deaf)
	w.after(takes, &s.process, func() { s.endJob(j) })
}

func (s *shard) endJob(j *job) {
	w, i := s.w, slices.Index(s.jobs, j)
	if i < 0 {
		return
	}
	// A write of unknown outcome lands within the margin that the worst drift leaves after a fence.
	if w.chance(0.2) && s.machine.Writable(s.clock()) {
		w.count(s.name, "write in doubt")
		s.onTheWire = append(s.onTheWire, j.partition)
		w.after(w.upTo(s.opts.LeaseDuration*15/100), nil, func() {
			if k := slices.Index(s.onTheWire, j.partition); k >= 0 {
				w.write(j.partition)
				s.onTheWire = slices.Delete(s.onTheWire, k, k+1)
			}
		})
		if w.sabotage != brokenDoubt {
			s.machine.WriteInDoubt(partition.Of(j.partition))
		}
	} else if s.machine.Writable(s.clock()) {
		s.version = w.write(j.partition)
	}
	s.jobs = slices.Delete(s.jobs, i, i+1)
	w.logf(s.name, "ends a reconcile in %d", j.partition)
	s.calmDown()
}

func (s *shard) running() (set partition.Set) {
	for _, j := range s.jobs {
		set.Add(j.partition)
	}
	return set
}

func (s *shard) Busy() partition.Set {
	switch {
	case s.w.sabotage == brokenDrain:
		return partition.Set{}
	case s.grant.Fenced:
		return s.running()
	default:
		return s.running().Minus(s.grant.Partitions)
	}
}

func (s *shard) Abort(set partition.Set) {
	s.inspectAbort(set)
	for _, j := range s.jobs {
		if set.Has(j.partition) && !j.deaf {
			s.w.after(s.w.latency(), &s.process, func() { s.endJob(j) })
		}
	}
}

// open returns the partitions in which a write of this shard could land right now. A paused process
// counts, since it may continue at any moment.
func (s *shard) open() partition.Set {
	open := partition.Of(s.onTheWire...)
	if s.dead || s.w.sabotage != brokenFence && !s.machine.Writable(s.clock()) {
		return open
	}
	for _, j := range s.jobs {
		open.Add(j.partition)
	}
	return open.Union(s.grant.Partitions)
}
