package shard

import (
	"context"
	"errors"
	"sync"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shard/membership"
	"github.com/ringshard/ringshard/internal/shard/shardcache"
)

var (
	errPartitionLost = errors.New("this shard is giving up the object's partition")
	errAborted       = errors.New("this shard must stop work on the object's partition: its drain timed out, or its Lease was not renewed in time")
)

// phase is the stage that a tenure is in. A tenure only ever moves forward.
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

// tenure is one unbroken stay of a partition on this shard.
type tenure struct {
	partition int
	id        uint64
	phase     phase
	// overdue: the drain has been cut short.
	overdue bool
	running map[*work]struct{}
}

// work is something that runs in a partition, and keeps it from being reported free.
type work struct {
	holdings *holdings
	tenure   *tenure
	cancel   context.CancelCauseFunc
	// namespace is that of the work's object, or the object itself. It is set before the work runs.
	namespace string
	// endless work runs until it is cancelled, so a drain does not give it time to finish.
	endless bool
	aborted bool
}

type workKey struct{}

// workOf returns the work that ctx was made for, or nil.
func workOf(ctx context.Context) *work {
	w, _ := ctx.Value(workKey{}).(*work)
	return w
}

// holdings takes each partition through its phases. It does no I/O.
type holdings struct {
	layouts *layouts
	log     logr.Logger
	gauge   prometheus.Gauge
	member  interface{ Wake() }
	cache   interface {
		Want(*shardcache.Tenures)
		Loaded() partition.Set
	}

	// mu guards the fields below, every tenure and work, and the state of every gate. Only the locks
	// of the cache and of the queues are taken under it.
	mu      sync.Mutex
	grant   membership.Grant
	tenures [partition.Max]*tenure
	lastID  uint64
	gates   []*gate
	writes  map[*write]struct{}
	// workable are the partitions in which work may start.
	workable partition.Set
	// moving says that partitions are waiting for a list, here or on another shard.
	moving bool
}

func newHoldings(ring string, layouts *layouts, log logr.Logger) *holdings {
	return &holdings{layouts: layouts, log: log, gauge: openPartitions.WithLabelValues(ring), writes: map[*write]struct{}{}}
}

func (h *holdings) addGate(g *gate) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.gates = append(h.gates, g)
}

func (h *holdings) assign(grant membership.Grant) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.grant = grant
	h.advanceLocked()
}

// advance is called when the cache has loaded something, or the layout has changed. The caller then
// wakes the member.
func (h *holdings) advance() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.advanceLocked()
}

func (h *holdings) advanceLocked() {
	var granted partition.Set
	// Partitions mean nothing until the layout is that of the ring which granted them.
	if ring := h.layouts.current(); ring != nil && h.grant.Ring != nil && ring.uid == h.grant.Ring.UID {
		granted = h.grant.Partitions
	}
	h.drainLocked(granted)
	h.turnOverLocked(granted)
	h.openLocked()
}

// drainLocked moves the tenures outside granted towards their end.
func (h *holdings) drainLocked(granted partition.Set) {
	var drained partition.Set
	for p, t := range &h.tenures {
		if t == nil {
			continue
		}
		if t.phase < draining && !granted.Has(p) {
			t.phase = draining
			for w := range t.running {
				if w.endless {
					w.cancel(errPartitionLost)
				}
			}
		}
		if t.phase == draining && len(t.running) == 0 {
			t.phase = leaving
			drained.Add(p)
		}
	}
	if !drained.Empty() {
		for _, g := range h.gates {
			g.leaveLocked(drained)
		}
	}
}

// turnOverLocked ends the tenures that have nothing left to do, and starts the newly granted ones.
func (h *holdings) turnOverLocked(granted partition.Set) {
	var freed, gained partition.Set
	for p, t := range &h.tenures {
		if t != nil && t.phase == leaving && len(t.running) == 0 {
			t.phase, h.tenures[p] = ended, nil
			freed.Add(p)
		}
		if h.tenures[p] == nil && granted.Has(p) {
			h.lastID++
			h.tenures[p] = &tenure{partition: p, id: h.lastID}
			gained.Add(p)
		}
	}
	if freed.Empty() && gained.Empty() {
		return
	}
	want := new(shardcache.Tenures)
	for p, t := range &h.tenures {
		if t != nil {
			want[p] = t.id
		}
	}
	h.cache.Want(want)
	if !freed.Empty() {
		h.member.Wake()
	}
}

// openLocked lets work start in the partitions that are loaded.
func (h *holdings) openLocked() {
	var opened, workable partition.Set
	loaded := h.cache.Loaded()
	h.moving = protocol.HandingOver(h.grant.Ring)
	for p, t := range &h.tenures {
		if t != nil && t.phase == loading && loaded.Has(p) {
			t.phase = open
			opened.Add(p)
		}
		h.moving = h.moving || t != nil && t.phase == loading
		if t != nil && t.phase == open && !h.grant.Fenced {
			workable.Add(p)
		}
	}
	resumed := workable.Minus(h.workable)
	h.gauge.Add(float64(workable.Len() - h.workable.Len()))
	h.workable = workable
	if !opened.Empty() {
		h.log.Info("Opened partitions", "partitions", opened.String())
	}
	if !resumed.Empty() {
		for _, g := range h.gates {
			g.resumeLocked()
		}
	}
}

// busy returns the partitions in which work still runs although none may start.
func (h *holdings) busy() partition.Set {
	h.mu.Lock()
	defer h.mu.Unlock()
	var busy partition.Set
	for p, t := range &h.tenures {
		if t != nil && len(t.running) > 0 && (t.phase >= draining || h.grant.Fenced) {
			busy.Add(p)
		}
	}
	return busy
}

// unopened returns the granted partitions that are still to be loaded.
func (h *holdings) unopened() partition.Set {
	h.mu.Lock()
	defer h.mu.Unlock()
	unopened := h.grant.Partitions
	for p, t := range &h.tenures {
		if t != nil && t.phase == open {
			unopened.Remove(p)
		}
	}
	return unopened
}

// abort cancels the work and the writes in the partitions.
func (h *holdings) abort(partitions partition.Set) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for p := range partitions.All() {
		if t := h.tenures[p]; t != nil {
			t.overdue = t.phase >= draining
			for w := range t.running {
				w.abortLocked()
			}
		}
	}
	for w := range h.writes {
		if w.partitions.Minus(partitions).Empty() {
			w.cancel(errAborted)
		}
	}
}

func (w *work) abortLocked() {
	w.aborted = true
	w.cancel(errAborted)
}

// holds reports whether requests in the partition are kept.
func (h *holdings) holds(p int) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.holdsLocked(p)
}

func (h *holdings) holdsLocked(p int) bool {
	return h.tenures[p] != nil && h.tenures[p].phase < draining
}

func (h *holdings) beginLocked(ctx context.Context, t *tenure) (context.Context, *work) {
	w := &work{holdings: h, tenure: t}
	ctx, w.cancel = context.WithCancelCause(ctx)
	if t.running == nil {
		t.running = map[*work]struct{}{}
	}
	t.running[w] = struct{}{}
	return context.WithValue(ctx, workKey{}, w), w
}

func (w *work) end() {
	w.holdings.mu.Lock()
	defer w.holdings.mu.Unlock()
	w.endLocked()
}

func (w *work) endLocked() {
	w.cancel(nil)
	delete(w.tenure.running, w)
	if len(w.tenure.running) == 0 && (w.tenure.phase >= draining || w.holdings.grant.Fenced) {
		w.holdings.advanceLocked()
		w.holdings.member.Wake()
	}
}

// spawn begins endless work in the partition of w, which must still be running.
func (w *work) spawn(ctx context.Context) (context.Context, *work) {
	w.holdings.mu.Lock()
	defer w.holdings.mu.Unlock()
	ctx, child := w.holdings.beginLocked(ctx, w.tenure)
	child.endless, child.aborted = true, w.aborted
	if w.aborted || !w.holdings.workable.Has(w.tenure.partition) {
		child.cancel(errPartitionLost)
	}
	return ctx, child
}
