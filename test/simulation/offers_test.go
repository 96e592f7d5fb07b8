package simulation

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shard/membership"
	"github.com/ringshard/ringshard/internal/sharder/decide"
)

const (
	cancelled = "cancels a reconcile"
	dropped   = "drops a retry"
	doubled   = "doubles background work"
)

// unrest is what goes on in a shard that can decline a move, beside its jobs.
type unrest struct {
	// retries are waiting. loops are background work, which no shard can stop.
	retries, loops partition.Set
	yielded        partition.Set
	// unforced are the partitions that were last taken from it by a move that nobody forced.
	unforced partition.Set
}

var offerFaults = []fault{
	onShard("long reconciles", func(w *world, s *shard) {
		s.stir(func(p int) { s.runJob(p, w.upTo(longestSpell)) })
	}),
	onShard("retries", func(w *world, s *shard) {
		s.stir(func(p int) {
			s.retries.Add(p)
			w.after(w.upTo(longestSpell), &s.process, func() { s.retries.Remove(p); s.calmDown() })
		})
	}),
	onShard("background work", func(w *world, s *shard) {
		s.stir(func(p int) {
			if s.loops.Add(p); w.chance(0.5) {
				w.after(w.upTo(longestSpell), &s.process, func() { s.loops.Remove(p); s.calmDown() })
			}
		})
	}),
}

// stir starts something in some of the partitions where that is allowed, and often a move to meet it.
func (s *shard) stir(start func(p int)) {
	w := s.w
	if !s.opts.Offers || s.paused || s.grant.Fenced {
		return
	}
	part := pick(w, 0.1, 0.5, 1)
	for p := range s.startable().All() {
		if w.chance(part) {
			start(p)
		}
	}
	if w.chance(0.7) {
		w.startShard(pick(w, shardNames...))
	}
}

func (s *shard) startable() partition.Set {
	return s.grant.Partitions.Minus(s.grant.Offered).Minus(s.yielded).Minus(s.loading)
}

// opened starts the background work that the world's operator has in these partitions.
func (s *shard) opened(set partition.Set) {
	if s.opts.Offers {
		s.loops = s.loops.Union(set.Intersect(s.w.looping))
	}
}

// restless returns the partitions that the workload takes for not quiet.
func (s *shard) restless() (set partition.Set) {
	for broken, part := range map[sabotage]partition.Set{ignoredReconcile: s.running(), ignoredRetry: s.retries, ignoredLoop: s.loops} {
		if s.w.sabotage != broken {
			set = set.Union(part)
		}
	}
	return set
}

func (s *shard) yield() {
	if !s.grant.Offered.Empty() {
		s.yielded = s.yielded.Union(s.grant.Offered.Minus(s.restless()))
	}
}

func (s *shard) calmDown() {
	s.yield()
	s.decide()
}

func (s *shard) answer(progress *membership.Progress) {
	if progress.Yielded = s.yielded; !s.grant.Pinned.Empty() {
		progress.Quiet = s.grant.Pinned.Minus(s.restless())
	}
	if !s.grant.Pinned.Empty() || s.grant.Stopping && !s.loops.Empty() {
		progress.Pins = "a loop at main.go:42\n"
	}
}

// forced reports whether something other than a move may be taking partitions from the shard. It goes by what
// has happened to the shard, and by no word of the planner's.
func (s *shard) forced() bool {
	w := s.w
	// A sharder may act on a change of mode long after it was undone.
	if s.stopping || w.recalled || s.seenRing == nil || s.grant.Ring == nil || s.seenRing.UID != s.grant.Ring.UID || !s.seenTable.Serves(s.seenRing) {
		return true
	}
	mine := slices.IndexFunc(w.api.leases, func(l *protocol.Lease) bool { return l.Holder == s.name })
	// A shard that loses the leader lock fences itself first, and then leaves.
	return mine < 0 || s.seenTable.Row(w.api.leases[mine].UID) == nil || s.opts.Locked && s.grant.Fenced
}

// inspectOffers holds the next grant to the contract, and checks what the partitions that it takes leave behind.
func (s *shard) inspectOffers(grant membership.Grant) {
	w, lost := s.w, s.grant.Partitions.Minus(grant.Partitions)
	switch special := grant.Offered.Union(grant.Pinned); {
	case !special.Minus(s.grant.Partitions.Intersect(grant.Partitions)).Empty(), !grant.Offered.Intersect(grant.Pinned).Empty(),
		!special.Empty() && (grant.Stopping || !s.opts.Offers):
		w.fail("%s is given [%s], with [%s] offered and [%s] pinned", s.name, grant.Partitions, grant.Offered, grant.Pinned)
	case !grant.Pinned.Intersect(s.yielded).Empty():
		w.fail("%s has [%s] pinned, and has yielded [%s]", s.name, grant.Pinned, s.yielded)
	case !grant.Pinned.Minus(s.grant.Pinned).Empty():
		w.count(s.name, "pin")
	case !s.grant.Pinned.Intersect(grant.Partitions).Minus(grant.Pinned).Empty() && !grant.Stopping:
		w.count(s.name, "pin lifted")
	case grant.Fenced && !s.grant.Fenced && !grant.Offered.Empty():
		w.count(s.name, "fence during an offer")
	}
	s.yielded, s.unforced = s.yielded.Minus(lost), s.unforced.Minus(grant.Partitions)
	if s.opts.Offers && !lost.Empty() && !s.forced() {
		if s.unforced = s.unforced.Union(lost); !lost.Intersect(s.retries).Empty() {
			w.fail("a move of [%s] from %s %s", lost, s.name, dropped)
		}
	}
	if s.retries = s.retries.Minus(lost); !s.stopping {
		s.loops = s.loops.Minus(lost.Minus(s.unforced)) // What a forced move leaves running is not judged.
	}
	for _, other := range w.shards {
		if both := grant.Partitions.Intersect(other.loops).Intersect(other.unforced); other != s && !other.dead && !both.Empty() {
			w.fail("a move of [%s] from %s to %s %s", both, other.name, s.name, doubled)
		}
	}
}

func (s *shard) inspectAbort(set partition.Set) {
	if hit := set.Intersect(s.running()).Intersect(s.unforced); !hit.Empty() && !s.grant.Fenced {
		s.w.fail("a move of [%s] from %s %s", hit, s.name, cancelled)
	}
}

func (w *world) pinned() (n int) {
	for _, s := range w.running() {
		n += s.grant.Pinned.Len()
	}
	return n
}

// loopingRing returns three shards that started a second apart, and keep a loop for each object of theirs.
func loopingRing(seed uint64, occupied partition.Set, tracing bool) *world {
	w := emptyRing(seed, tracing)
	w.offers, w.looping = 1, occupied
	for _, name := range shardNames[:3] {
		w.startShard(name)
		w.runFor(time.Second)
	}
	w.runFor(5*lease + w.upTo(lease))
	return w
}

func (w *world) expectLoops(want ...int) {
	var got []int
	for _, s := range w.running() {
		got = append(got, s.loops.Len())
	}
	if err := w.unbalanced(); err != nil || !slices.Equal(got, want) {
		w.fail("the shards have %v loops, want %v; unbalanced: %v", got, want, err)
	}
}

func (w *world) expectStatus(reason string, pinned int, says string) {
	if s := w.sharders[0].status; s.Reason != reason || s.Pinned != pinned || !strings.Contains(s.Message, says) || !s.Serving() || !s.MovingSince.IsZero() {
		w.fail("the status is %+v, want %s with %d pinned and %q", s, reason, pinned, says)
	}
}

func rollOut(w *world, surge bool, gap time.Duration) {
	for _, old := range w.running() {
		next := func() { w.startShard("new-" + old.opts.Name) }
		first, second := old.stop, next
		if surge {
			first, second = next, old.stop
		}
		first()
		w.runFor(gap)
		second()
		w.runFor(3 * time.Second)
	}
	w.runFor(4 * lease)
}

func TestOffers(t *testing.T) {
	for name, story := range map[string]func(w *world, each int){
		"shards that start together get their shares together": func(w *world, each int) {
			w.expectLoops(each, each, each)
			w.expectStatus(decide.ReasonBalanced, 0, "")
		},
		"a new shard gets only what is quiet": func(w *world, each int) {
			w.startShard("new")
			w.runFor(5 * lease)
			if w.expectLoops(each, each, each, 0); each == 20 {
				w.expectStatus(decide.ReasonPinned, 60, "main.go:42. Deleting a shard's pod")
			} else if s := w.sharders[0].status; s.Reason != decide.ReasonBalanced || s.Pinned == 0 {
				w.fail("the status is %+v", s)
			}
		},
		"a drain takes the pinned once they are quiet": func(w *world, each int) {
			w.balancing = true
			w.drain(shardNames[0])
			w.runFor(10 * lease)
			w.expectStatus(decide.ReasonPinned, each, "on "+shardNames[0])
			w.shards[0].loops = partition.Set{}
			if w.runFor(lease / 2); !w.shards[0].grant.Partitions.Empty() {
				w.fail("it still has [%s]", w.shards[0].grant.Partitions)
			}
		},
		"a quick rollout with surge stays even": func(w *world, each int) {
			rollOut(w, true, 2*time.Second)
			w.expectLoops(each, each, each)
		},
		"and a slow one": func(w *world, each int) {
			rollOut(w, true, 40*time.Second)
			w.expectLoops(each, each, each)
		},
		"and one without surge": func(w *world, each int) {
			rollOut(w, false, 10*time.Second)
			w.expectLoops(each, each, each)
		},
		"a replacement is awaited for one lease duration": func(w *world, each int) {
			w.shards[0].stop()
			if w.runFor(lease - time.Second); w.sharders[0].status.Reason != decide.ReasonAwaitingShards {
				w.fail("the status is %+v", w.sharders[0].status)
			}
			w.runFor(2 * time.Second)
			w.expectLoops(each*3/2, each*3/2)
		},
		"but not after a crash": func(w *world, each int) {
			w.shards[0].exit()
			w.runFor(lease + time.Second)
			w.expectLoops(each*3/2, each*3/2)
		},
	} {
		t.Run(name, func(t *testing.T) {
			for _, every := range []int{1, 2, 5} {
				var occupied partition.Set
				for p := 0; p < 60; p += every {
					occupied.Add(p)
				}
				for seed := range uint64(3) {
					w := loopingRing(seed, occupied, false)
					if story(w, 20/every); w.violation != nil {
						w = loopingRing(seed, occupied, true)
						story(w, 20/every)
						t.Fatalf("%s\n\nWith objects in one partition of %d, seed %d: %v", strings.Join(w.trace, "\n"), every, seed, w.violation)
					}
				}
			}
		})
	}
}

func TestALoneFirstShardWaitsLittle(t *testing.T) {
	w := emptyRing(1, true)
	w.offers, w.api.ring.Spec.Cache = 1, v1alpha1.CacheWhole
	w.startShard("alone")
	w.runFor(2600 * time.Millisecond)
	if w.expectRest(60); w.violation != nil {
		report(t, 1, w)
	}
}
