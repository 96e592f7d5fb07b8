// Package holdings takes each of a shard's partitions through its stay: it loads, opens, drains and
// ends. It knows what work is running in each, and does no I/O.
package holdings

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/shard/shardcache"
)

var openPartitions = prometheus.NewGaugeVec(prometheus.GaugeOpts{
	Name: "ringshard_shard_partitions_open",
	Help: "Partitions that this shard has loaded and is reconciling.",
}, []string{"ring"})

func init() { metrics.Registry.MustRegister(openPartitions) }

var (
	errPartitionLost = errors.New("this shard is giving up the object's partition")
	errAborted       = errors.New("this shard must stop work on the object's partition")
	errDrainTimeout  = fmt.Errorf("%w: it was taken away, and the work has outlasted --drain-timeout", errAborted)
	errFenced        = fmt.Errorf("%w: its Lease was lost, or that or the leader lock was not renewed in time", errAborted)
)

// phase is the stage that a stay is in. A stay only ever moves forward.
type phase int

const (
	// loading: the caches are being filled. Requests wait.
	loading phase = iota
	// open: requests are reconciled, unless the shard is fenced.
	open
	// draining: no work starts, and the running work is awaited.
	draining
	// leaving: the controllers are being told which objects have left.
	leaving
	// ended: the objects have been dropped from the cache.
	ended
)

// Cache holds the objects of the partitions. Its methods must not call the Holdings.
type Cache interface {
	Want(*shardcache.Stays)
	Loaded() partition.Set
}

// Gate is the gate of one controller. Its methods must not call the Holdings, but for State.
type Gate interface {
	// Gain says that stays of the partitions have begun.
	Gain(partition.Set)
	// Resume says that work may start in more partitions, or that nothing moves any more.
	Resume()
	// Leave says that the partitions have drained. It returns what is still to do in each.
	Leave(partition.Set) map[int]func(context.Context)
}

// State says what becomes of a request.
type State struct {
	// Held are the partitions whose requests are kept, and Open those of them in which work may start.
	Held, Open partition.Set
	// Moving says that partitions are waiting for a list, here or on another shard.
	Moving bool
}

// Grant is what the shard is to hold.
type Grant struct {
	Partitions partition.Set
	// Fenced keeps work from starting. Moving says that the ring is handing over.
	Fenced, Moving bool
}

// Holdings are the partitions of one shard.
type Holdings struct {
	cache Cache
	// freed is called when Busy may have shrunk.
	freed func()
	log   logr.Logger
	gauge prometheus.Gauge
	state atomic.Pointer[State]

	// mu guards the fields below and every stay. The locks of the cache and the gates are taken under it.
	mu     sync.Mutex
	grant  Grant
	stays  [partition.Max]*stay
	lastID uint64
	gates  []Gate
	// anywhere is for the writes that are not known to be in one partition.
	anywhere lifetime
}

// New returns Holdings with no partition.
func New(ring string, cache Cache, freed func(), log logr.Logger) *Holdings {
	h := &Holdings{cache: cache, freed: freed, log: log, gauge: openPartitions.WithLabelValues(ring), anywhere: newLifetime(context.Background())}
	h.state.Store(&State{})
	return h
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
func (h *Holdings) Assign(grant Grant) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.grant = grant
	h.advanceLocked()
}

// Advance is called when the cache has loaded something.
func (h *Holdings) Advance() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.advanceLocked()
}

// Reload ends every stay, so that what is granted is loaded and replayed anew.
func (h *Holdings) Reload() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.drainLocked(partition.Set{})
	h.advanceLocked()
}

func (h *Holdings) advanceLocked() {
	h.drainLocked(h.grant.Partitions)
	h.turnOverLocked()
	h.openLocked()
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

// publishLocked brings State up to date, and tells the gates if that lets requests go on.
func (h *Holdings) publishLocked() {
	now := &State{
		Held: h.where(func(s *stay) bool { return s.phase < draining }),
		Open: h.where(func(s *stay) bool { return s.phase == open && !h.grant.Fenced }),
	}
	now.Moving = h.grant.Moving || now.Held != now.Open
	before := h.state.Swap(now)
	h.gauge.Add(float64(now.Open.Len() - before.Open.Len()))
	if !now.Open.Minus(before.Open).Empty() || before.Moving && !now.Moving {
		for _, g := range h.gates {
			g.Resume()
		}
	}
}

// drainLocked moves the stays outside keep towards their end.
func (h *Holdings) drainLocked(keep partition.Set) {
	for p := range h.where(func(s *stay) bool { return s.phase < draining }).Minus(keep).All() {
		h.stays[p].phase = draining
		h.stays[p].endless.cancel(errPartitionLost)
	}
	drained := h.where(func(s *stay) bool { return s.phase == draining && s.running == 0 })
	if drained.Empty() {
		return
	}
	h.publishLocked()
	for p := range drained.All() {
		h.stays[p].phase = leaving
	}
	for _, g := range h.gates {
		for p, do := range g.Leave(drained) {
			w := h.beginLocked(h.stays[p], h.stays[p].work)
			go func() {
				defer w.End()
				do(w.Context(context.Background()))
			}()
		}
	}
}

// turnOverLocked ends the stays that have nothing left to do, and starts the newly granted ones.
func (h *Holdings) turnOverLocked() {
	freed := h.where(func(s *stay) bool { return s.phase == leaving && s.running == 0 })
	for p := range freed.All() {
		h.stays[p].work.cancel(errPartitionLost)
		h.stays[p].phase, h.stays[p] = ended, nil
	}
	gained := h.grant.Partitions.Minus(h.where(func(*stay) bool { return true }))
	for p := range gained.All() {
		h.lastID++
		h.stays[p] = &stay{partition: p, id: h.lastID}
		h.stays[p].renew()
	}
	if freed.Empty() && gained.Empty() {
		return
	}
	// The requests that the cache's events cause must be kept.
	h.publishLocked()
	for _, g := range h.gates {
		g.Gain(gained)
	}
	want := new(shardcache.Stays)
	for p, s := range &h.stays {
		if s != nil {
			want[p] = s.id
		}
	}
	h.cache.Want(want)
	if !freed.Empty() {
		h.freed()
	}
}

// openLocked lets work start in the partitions that are loaded.
func (h *Holdings) openLocked() {
	opened := h.cache.Loaded().Intersect(h.where(func(s *stay) bool { return s.phase == loading }))
	for p := range opened.All() {
		h.stays[p].phase = open
	}
	if !opened.Empty() {
		h.log.Info("Opened partitions", "partitions", opened.String())
	}
	h.publishLocked()
}

// Busy returns the partitions in which work still runs although none may start.
func (h *Holdings) Busy() partition.Set {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.where(func(s *stay) bool { return s.running > 0 && (s.phase >= draining || h.grant.Fenced) })
}

// Loaded returns the partitions that are open, or would be but for the fence.
func (h *Holdings) Loaded() partition.Set {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.where(func(s *stay) bool { return s.phase == open })
}

// Abort cancels the work and the writes in the partitions.
func (h *Holdings) Abort(partitions partition.Set) {
	h.mu.Lock()
	defer h.mu.Unlock()
	cause := errDrainTimeout
	if h.grant.Fenced {
		cause = errFenced
	}
	present := h.where(func(*stay) bool { return true })
	for p := range present.Intersect(partitions).All() {
		s := h.stays[p]
		if s.work.cancel(cause); s.phase < draining {
			s.renew() // For when the fence lifts.
		}
	}
	if present.Minus(partitions).Empty() {
		h.anywhere.cancel(cause)
		h.anywhere = newLifetime(context.Background())
	}
}
