// Package simulation runs the real cores of shard and sharder against a model of the API server,
// through random schedules of faults in virtual time. A seed decides everything.
package simulation

import (
	"container/heap"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

const (
	ringName  = "ring"
	namespace = "shards"
	// lease is the usual lease duration, and the unit of the schedule.
	lease = 15 * time.Second
	// maxEvents ends a schedule in which something spins.
	maxEvents = 300_000
)

// world is one schedule.
type world struct {
	setup
	rand *rand.Rand
	now  time.Duration

	events    eventHeap
	scheduled int

	api      apiServer
	shards   []*shard
	sharders []*sharder
	leaders  []*leader
	started  int
	pods     pods
	// hot are the partitions that each keep a worker busy.
	hot partition.Set

	// revision is the resource version of the latest write by a reconcile, and lastWrite that in each partition.
	revision  int
	lastWrite [partition.Max]int

	// recalled says that the ring's cache has been changed.
	recalled bool

	// faulty is true until the faults stop. downUntil is when the API server is back.
	faulty    bool
	downUntil time.Duration
	// lockRefusedUntil is when the shards may use the leader Lease again.
	lockRefusedUntil time.Duration

	tracing bool
	trace   []string
	// seen counts what has happened, to show that the schedules reach it.
	seen      map[string]int
	violation error
}

type event struct {
	at    time.Duration
	order int
	// on is the process that the event happens in, or nil.
	on  *process
	run func()
}

type eventHeap []*event

func (h eventHeap) Len() int      { return len(h) }
func (h eventHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h eventHeap) Less(i, j int) bool {
	return h[i].at < h[j].at || h[i].at == h[j].at && h[i].order < h[j].order
}
func (h *eventHeap) Push(e any) { *h = append(*h, e.(*event)) }
func (h *eventHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

func (w *world) after(d time.Duration, on *process, run func()) {
	w.scheduled++
	heap.Push(&w.events, &event{at: w.now + d, order: w.scheduled, on: on, run: run})
}

// runFor lets time pass, and checks exclusivity after every event.
func (w *world) runFor(d time.Duration) {
	end := w.now + d
	for w.violation == nil && len(w.events) > 0 && w.events[0].at <= end {
		e := heap.Pop(&w.events).(*event)
		w.now = e.at
		switch {
		case e.on != nil && e.on.dead:
		case e.on != nil && e.on.paused:
			e.on.backlog = append(e.on.backlog, e.run)
		default:
			e.run()
			w.checkExclusive()
		}
		if w.scheduled > maxEvents {
			w.fail("more than %d events: something spins", maxEvents)
		}
	}
	if w.violation == nil {
		w.now = end
	}
}

func (w *world) fail(format string, args ...any) {
	if w.violation == nil {
		w.violation = fmt.Errorf(format, args...)
		w.logf("checker", "VIOLATION: %v", w.violation)
	}
}

func (w *world) logf(who, format string, args ...any) {
	if w.tracing {
		w.trace = append(w.trace, fmt.Sprintf("%9.3fs  %-10s %s", w.now.Seconds(), who, fmt.Sprintf(format, args...)))
	}
}

func (w *world) chance(p float64) bool { return w.rand.Float64() < p }

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.rand.Int64N(int64(d))) }

// latency is that of one message on a healthy network.
func (w *world) latency() time.Duration { return time.Millisecond + w.upTo(4*time.Millisecond) }

func pick[T any](w *world, items ...T) T { return items[w.rand.IntN(len(items))] }

// process is what a shard and a sharder have in common: a clock, a timer and a network.
type process struct {
	w    *world
	name string
	// The process's clock starts at epoch and runs at rate.
	epoch time.Time
	rate  float64

	dead, paused bool
	backlog      []func()
	cutUntil     time.Duration
	alarm        time.Time
	streams      []*stream
}

func (w *world) newProcess(name string) process {
	w.started++
	p := process{w: w, name: fmt.Sprintf("%s#%d", name, w.started), rate: 1, epoch: time.Unix(1e9, 0).Add(w.upTo(48 * time.Hour))}
	if w.drift {
		p.rate = pick(w, 0.9, 1.1, 0.9+0.2*w.rand.Float64())
	}
	w.logf(p.name, "starts, with its clock at %.0f%%", 100*p.rate)
	return p
}

func (p *process) clock() time.Time { return p.epoch.Add(time.Duration(float64(p.w.now) * p.rate)) }

// setAlarm replaces the process's timer.
func (p *process) setAlarm(at time.Time, ring func()) { p.setTimer(&p.alarm, at, ring) }

func (p *process) setTimer(timer *time.Time, at time.Time, ring func()) {
	if at.IsZero() || !timer.IsZero() && !timer.After(at) {
		return // An alarm that is early only costs a decision.
	}
	*timer = at
	p.w.after(max(0, time.Duration(float64(at.Sub(p.clock()))/p.rate))+time.Microsecond, p, func() {
		if timer.Equal(at) {
			*timer = time.Time{}
			ring()
		}
	})
}

func (p *process) pause(d time.Duration) {
	if p.paused {
		return
	}
	p.paused = true
	p.w.after(d, nil, func() {
		p.w.logf(p.name, "continues")
		backlog := p.backlog
		p.paused, p.backlog = false, nil
		for _, run := range backlog {
			if !p.dead {
				run()
				p.w.checkExclusive()
			}
		}
	})
}

func (p *process) unreachableUntil() time.Duration { return max(p.cutUntil, p.w.downUntil) }

// call sends a request over a network that may lose, delay or repeat it, or lose the answer. serve
// runs in the API server each time that the request arrives. Exactly one of the others runs, once.
func call[R any](p *process, timeout time.Duration, serve func() R, answer func(R), fail func()) {
	w := p.w
	there, back := w.latency(), w.latency()
	late := func() {
		w.after(w.upTo(3*lease), nil, func() {
			w.logf(p.name, "an old request arrives")
			serve()
		})
	}
	if w.now < p.unreachableUntil() {
		w.after(pick(w, there, timeout), p, fail)
		return
	}
	if w.faulty && w.chance(w.lossRate) {
		switch fault := pick(w, "request lost", "answer lost", "request delayed", "request repeated", "request slow"); w.count(p.name, fault) {
		case "request lost":
			w.after(pick(w, there, timeout), p, fail)
			return
		case "answer lost":
			w.after(there, nil, func() { serve() })
			w.after(pick(w, there+back, timeout), p, fail)
			return
		case "request delayed":
			late()
			w.after(timeout, p, fail)
			return
		case "request repeated":
			late()
		default:
			there, back = w.upTo(timeout/2), w.upTo(timeout/2)
		}
	}
	w.after(there, nil, func() {
		result := serve()
		w.after(back, p, func() { answer(result) })
	})
}

func (w *world) count(who, what string) string {
	w.seen[what]++
	if w.tracing {
		w.logf(who, "** %s", what)
	}
	return what
}

// stream is a watch. It keeps its order, but may lag, or break and skip to the present.
type stream struct {
	p *process
	// relist sends the present state.
	relist func()
	last   time.Duration
	broken bool
}

func (p *process) watch(relist func()) *stream {
	s := &stream{p: p, relist: relist}
	p.streams = append(p.streams, s)
	s.interrupt(0)
	return s
}

func (s *stream) send(deliver func()) {
	w := s.p.w
	if w.now < s.p.unreachableUntil() {
		s.interrupt(0)
	}
	if !s.broken {
		s.last = max(s.last, w.now+w.latency())
		w.after(s.last-w.now, s.p, deliver)
	}
}

func (s *stream) lag(d time.Duration) { s.last = max(s.last, s.p.w.now+d) }

func (s *stream) interrupt(d time.Duration) {
	if s.broken {
		return
	}
	s.broken = true
	w := s.p.w
	w.after(max(d, s.p.unreachableUntil()-w.now)+w.upTo(500*time.Millisecond), s.p, func() {
		s.broken = false
		s.relist()
	})
}

func describe(outcome protocol.Outcome) string { return [...]string{"ok", "stale", "failed"}[outcome] }
