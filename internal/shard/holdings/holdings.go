// Package holdings takes each of a shard's partitions through its stay: it loads, opens, drains and
// ends. It knows what work is running in each, and sends no request itself.
package holdings

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/ringshard/ringshard/internal/kube/wakeup"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shard/background"
	"github.com/ringshard/ringshard/internal/shard/membership"
)

var openPartitions = prometheus.NewGaugeVec(prometheus.GaugeOpts{
	Name: "ringshard_shard_partitions_open",
	Help: "Partitions that this shard has loaded and is reconciling.",
}, []string{"ring"})

func init() { metrics.Registry.MustRegister(openPartitions) }

var (
	// ErrShutdown ends a reconcile's context as the manager's would end.
	ErrShutdown = fmt.Errorf("the shard is stopping: %w", context.Canceled)
	// ErrLeft ends what belongs to an object or a partition that is no longer this shard's.
	ErrLeft = errors.New("this shard is giving up the object's partition")

	errDrainTimeout = errors.New("this shard must give up the object's partition, and the work has outlasted --drain-timeout")
	errFenced       = errors.New("this shard must stop work: its Lease was lost, or that or the leader lock was not renewed in time")
)

// Share is a cache that has only some partitions. Its methods must not call the Holdings.
type Share interface {
	Want(*Stays)
	// Loaded returns those of the stays whose objects it has.
	Loaded(*Stays) partition.Set
}

// Gate is the gate of one controller.
type Gate interface {
	// Replay makes the requests for what was gained, and those that it has dropped since then.
	Replay(gained Scope, since time.Time)
	// Obstacles notes all that would be lost if the scope moved now.
	Obstacles(_ Scope, note func(Spot, Obstacle))

	// The other two must not call the Holdings, but for State.

	// Resume says that work may start in more partitions, or that nothing moves any more.
	Resume()
	// Leave says that the scope has drained. It returns what is still to do there.
	Leave(Scope) map[Spot]func(context.Context)
}

// Options are what Holdings are made of.
type Options struct {
	Identity membership.Options
	// Share is nil in a Whole ring.
	Share Share
	// CatchUp is the barrier.
	CatchUp func(_ context.Context, written protocol.Versions, accounted bool)
	// Changed is called when Busy or Progress may have.
	Changed func()
	// Abandon ends the process.
	Abandon func(error)
	Log     logr.Logger
}

// Holdings are the partitions of one shard.
type Holdings struct {
	opts  Options
	gauge prometheus.Gauge
	state atomic.Pointer[State]
	// toLoad and toExamine wake the two goroutines of Run.
	toLoad, toExamine chan struct{}

	// mu guards the fields below, and every stay and site. The locks of the cache and the gates are taken under it.
	mu     sync.Mutex
	grant  membership.Grant
	stays  [partition.Max]*stay
	lastID uint64
	gates  []Gate
	// lives has the context of the reconciles in each partition that has had one. It ends at shutdown, as the
	// manager's does, or to abort them. It outlasts a stay, as what they leave behind may.
	lives [partition.Max]lifetime
	sites sites
	// spaces has the stays of namespaces. One without is open on an ordinary shard, and gone on a pool's.
	spaces  map[string]*stay
	answer  protocol.Namespaces
	doubted time.Time
	// anywhere is for the writes that are not known to be in one partition.
	anywhere lifetime
	offers   offers
}

// New returns Holdings with no partition.
func New(opts Options) *Holdings {
	h := &Holdings{
		opts: opts, gauge: openPartitions.WithLabelValues(opts.Identity.Ring), anywhere: newLifetime(),
		toLoad: make(chan struct{}, 1), toExamine: make(chan struct{}, 1),
		spaces: map[string]*stay{}, sites: sites{at: map[Spot]*site{}, marked: map[background.Labels]Spot{}, limit: fewSites},
	}
	h.state.Store(&State{})
	return h
}

// Run loads partitions and answers offers, until ctx ends.
func (h *Holdings) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { h.load(ctx) })
	running.Go(func() { h.examine(ctx) })
}

// State takes no lock. A gate hears of a change after State shows it.
func (h *Holdings) State() *State { return h.state.Load() }

// AddGate adds a gate for good.
func (h *Holdings) AddGate(g Gate) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.gates = append(h.gates, g)
}

// Assign replaces the grant.
func (h *Holdings) Assign(grant membership.Grant) {
	h.mu.Lock()
	defer h.mu.Unlock()
	before := h.grant
	h.grant, h.offers.yielded = grant, h.offers.yielded.Intersect(grant.Partitions)
	h.offers.declined = h.offers.declined.Intersect(grant.Offered)
	if grant.Offered != before.Offered || grant.Pinned != before.Pinned || grant.Fenced != before.Fenced || grant.Sides != before.Sides {
		h.offers.describe(grant.Pinned)
		wakeup.Send(h.toExamine)
	}
	if grant.Stopping && !before.Stopping {
		if place := h.backgroundLocked(h.where(func(s *stay) bool { return s.running == 0 }), false); place != "" {
			h.offers.parting = "background work that a reconcile started " + place
		}
	}
	h.advanceLocked()
	for p, life := range &h.lives {
		if life.cancel != nil && grant.Stopping && !grant.Partitions.Has(p) {
			life.cancel(ErrShutdown)
		}
	}
}

// Reload ends every stay, so that what is granted is loaded and replayed anew.
func (h *Holdings) Reload() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.drainLocked(partition.Set{})
	h.advanceLocked()
}

func (h *Holdings) advanceLocked() {
	keep := h.grant.Partitions.Minus(h.offers.yielded)
	h.drainLocked(keep)
	h.turnOverLocked(keep)
	h.advanceSpacesLocked(time.Now())
	h.publishLocked()
}

// where returns the partitions whose stays match.
func (h *Holdings) where(match func(*stay) bool) (set partition.Set) {
	for p, s := range &h.stays {
		if s != nil && match(s) {
			set.Add(p)
		}
	}
	return set
}

func (h *Holdings) present() partition.Set { return h.where(func(*stay) bool { return true }) }

// publishLocked brings State up to date, and tells the gates if that lets requests go on.
func (h *Holdings) publishLocked() {
	working := h.where(func(s *stay) bool { return s.phase == open && !h.grant.Fenced })
	now := &State{
		Kept: h.where(func(s *stay) bool { return s.phase < draining }),
		Open: working.Minus(h.grant.Offered), Offered: working.Intersect(h.grant.Offered),
	}
	now.Moving = h.opts.Share != nil && (protocol.HandingOver(h.grant.Ring) || now.Kept != working)
	now.namespaces, now.rest = h.accessLocked()
	before := h.state.Swap(now)
	h.gauge.Add(float64(working.Len() - before.Open.Len() - before.Offered.Len()))
	if !now.Open.Minus(before.Open).Empty() || before.Moving && !now.Moving || !maps.Equal(now.namespaces, before.namespaces) {
		for _, g := range h.gates {
			g.Resume()
		}
	}
}

// drainLocked moves the stays outside keep towards their end.
func (h *Holdings) drainLocked(keep partition.Set) {
	for p := range h.where(func(s *stay) bool { return s.phase < draining }).Minus(keep).All() {
		h.stays[p].phase = draining
		h.stays[p].endless.cancel(ErrLeft)
	}
	drained := h.where(func(s *stay) bool { return s.phase == draining && !s.busy() })
	if drained.Empty() {
		return
	}
	h.publishLocked()
	for p := range drained.All() {
		h.stays[p].phase = leaving
	}
	h.leaveLocked(Scope{Partitions: drained})
}

func (h *Holdings) leaveLocked(drained Scope) {
	for _, g := range h.gates {
		for spot, do := range g.Leave(drained) {
			w := h.beginLocked(spot, h.stays[spot.Partition].grace)
			go func() {
				defer w.End()
				background.Manager.Apply()
				life, cancel := context.WithCancelCause(w.Life())
				defer cancel(nil)
				if len(drained.Namespaces) > 0 { // The membership times only the drains of partitions.
					defer time.AfterFunc(h.opts.Identity.DrainTimeout, func() { cancel(errDrainTimeout) }).Stop()
				}
				do(w.Context(context.Background(), life))
			}()
		}
	}
}

// turnOverLocked ends the stays that have nothing left to do, and starts the newly granted ones.
func (h *Holdings) turnOverLocked(keep partition.Set) {
	freed := h.where(func(s *stay) bool { return s.phase == leaving && !s.busy() })
	for p := range freed.All() {
		h.stays[p] = nil
	}
	gained := keep.Minus(h.present())
	for p := range gained.All() {
		h.lastID++
		h.stays[p] = &stay{id: h.lastID, grace: newLifetime(), endless: newLifetime()}
	}
	if freed.Empty() && gained.Empty() {
		return
	}
	// The requests that the cache's events cause must be kept.
	h.publishLocked()
	if h.opts.Share != nil {
		h.opts.Share.Want(h.staysOf(h.present()))
	}
	wakeup.Send(h.toLoad)
	if !freed.Empty() {
		h.opts.Changed()
	}
}

// Busy returns the partitions in which work still runs although none may start.
func (h *Holdings) Busy() partition.Set {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.where(func(s *stay) bool { return s.busy() && (s.phase >= draining || h.grant.Fenced) })
}

// Progress says how far the given partitions, and the offers, have come.
func (h *Holdings) Progress(granted partition.Set) membership.Progress {
	h.mu.Lock()
	defer h.mu.Unlock()
	return membership.Progress{
		Loading: granted.Minus(h.where(func(s *stay) bool { return s.phase == open })),
		Yielded: h.offers.yielded, Declined: h.offers.declined, Quiet: h.offers.quiet.Intersect(h.grant.Pinned), Pins: cmp.Or(h.offers.text, h.offers.parting),
		Namespaces: h.answer,
	}
}

// Worked returns the partitions in which something has been reconciled.
func (h *Holdings) Worked() partition.Set {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.where(func(s *stay) bool { return s.begun > 0 })
}

// Abort cancels the work that runs in the partitions, and their writes that are on the way.
func (h *Holdings) Abort(partitions partition.Set) {
	h.mu.Lock()
	defer h.mu.Unlock()
	cause := errDrainTimeout
	if h.grant.Fenced {
		cause = errFenced
		// Nothing could stop such work and start it again.
		if place := h.backgroundLocked(h.present(), true); place != "" {
			h.opts.Abandon(fmt.Errorf("%w. It has background work %s, so this process stops, to be started again", errFenced, place))
		}
	}
	for p := range h.present().Intersect(partitions).All() {
		s := h.stays[p]
		if life := &h.lives[p]; life.cancel != nil && s.running > 0 {
			life.cancel(cause)
			*life = newLifetime()
		}
		s.grace.cancel(cause)
		s.endless.cancel(cause)
		if s.grace = newLifetime(); s.phase < draining {
			s.endless = newLifetime() // For when the fence lifts.
		}
	}
	if h.present().Minus(partitions).Empty() {
		h.anywhere.cancel(cause)
		h.anywhere = newLifetime()
	}
}
