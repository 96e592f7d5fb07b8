package restart

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/ringshard/ringshard/internal/ring/partition"
)

const (
	delay = 10 * time.Second
	drain = 100 * time.Second
)

// world runs a Policy as the supervisor does: it decides only after an event, or when asked to.
type world struct {
	Policy
	now, wake time.Time
	uncovered bool
	observe   func(Decision)
}

var epoch = time.Unix(1e9, 0)

func newWorld(observe func(Decision)) *world {
	return &world{Policy: Policy{Delay: delay, DrainTimeout: drain}, now: epoch, observe: observe}
}

func (w *world) decide() {
	d := w.Decide(w.now, !w.uncovered)
	for ; d.Action != Wait; d = w.Decide(w.now, !w.uncovered) {
		w.observe(d)
	}
	w.wake = d.Wake
}

func (w *world) advance(to time.Time) {
	for !w.wake.IsZero() && !w.wake.After(to) {
		w.now = w.wake
		w.decide()
	}
	w.now = to
}

func TestStories(t *testing.T) {
	// Each story is "second event" in turn. A child has run on 0-3 since second 0.
	for name, c := range map[string]struct{ story, want string }{
		"nothing changes":               {"", ""},
		"no partitions, no child":       {"1 grant, 2 gone", "1 term"},
		"a loss stops it at once":       {"1 grant 0-1, 2 gone", "1 term, 11 start 0-1"},
		"a gain waits":                  {"1 grant 0-4, 12 gone", "11 term, 12 start 0-4"},
		"close changes cost one":        {"1 grant 0-4, 5 grant 0-5, 9 grant 1-5, 10 gone", "9 term, 19 start 1-5"},
		"a gain taken back costs none":  {"1 grant 0-4, 5 grant 0-3", ""},
		"and leaves no deadline behind": {"1 grant 0-4, 5 grant 0-3, 200 grant 0-5, 211 gone", "210 term, 211 start 0-5"},
		"changes that keep coming": {
			"1 grant 0-4, 10 grant 0-5, 19 grant 0-6, 28 grant 0-7, 37 grant 0-8, 46 grant 0-9, 52 grant 0-10, 53 gone", "51 term, 53 start 0-10"},
		"it ignores SIGTERM":             {"1 grant 0-4, 112 gone", "11 term, 111 kill, 112 start 0-4"},
		"a loss does not extend a drain": {"1 grant 0-4, 50 grant 0, 112 gone", "11 term, 111 kill, 112 start 0"},
		"it survives SIGKILL":            {"1 grant 0, 300 gone", "1 term, 101 kill, 201 give up"},
		"a fence kills at once":          {"1 fence, 2 gone, 30 grant 0-3", "1 fence, 40 start 0-3"},
		"a fence cuts a drain short":     {"1 grant 0, 2 fence, 3 gone", "1 term, 2 fence"},
		"an abort":                       {"1 grant 0, 2 abort 7, 3 abort 3, 4 gone", "1 term, 3 kill, 11 start 0"},
		"it ends by itself":              {"1 gone, 2 grant 0-7", "1 by itself"},
		"it ends before its restart":     {"1 grant 0-4, 2 gone", "2 by itself"},
		"a paused shard starts nothing":  {"1 grant 0, 2 gone, 3 uncovered, 20 covered", "1 term, 20 start 0"},
	} {
		var got []string
		var w *world
		note := func(what string) { got = append(got, fmt.Sprint(w.now.Sub(epoch).Seconds(), " ", what)) }
		w = newWorld(func(d Decision) {
			note(strings.TrimSpace([]string{Start: "start ", Terminate: "term", KillFenced: "fence", KillOverdue: "kill", GiveUp: "give up"}[d.Action] + d.Partitions.String()))
		})
		w.now = epoch.Add(-delay)
		w.Assign(partition.First(4), false)
		w.decide()
		for event := range strings.SplitSeq(c.story, ", ") {
			var second time.Duration
			var verb, arg string
			_, _ = fmt.Sscan(event, &second, &verb, &arg)
			set, _ := partition.Parse(arg)
			w.advance(epoch.Add(second * time.Second))
			switch verb {
			case "grant":
				w.Assign(set, false)
			case "fence":
				w.Assign(partition.First(4), true)
			case "abort":
				w.Abort(set)
			case "covered", "uncovered":
				w.uncovered = verb == "uncovered"
			case "gone":
				if w.Gone() {
					note("by itself")
				}
			}
			w.decide()
		}
		w.advance(epoch.Add(time.Hour))
		if got[0] != "0 start 0-3" || strings.Join(got[1:], ", ") != c.want {
			t.Errorf("%s: got %q, want %q after the first start", name, got, c.want)
		}
	}
}

func TestAFenceThatIsLiftedBeforeTheNextStepStillKills(t *testing.T) {
	p := Policy{DrainTimeout: drain}
	p.Assign(partition.Of(0), false)
	p.Decide(epoch, true)
	p.Assign(partition.Of(0), true)
	p.Assign(partition.Of(0), false)
	if d := p.Decide(epoch, true); d.Action != KillFenced {
		t.Errorf("got %+v", d)
	}
}

func TestInvariants(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var (
			w                *world
			allowed, running partition.Set
			actions          []Action
			// unserved is since when the child, or its absence, has not matched the grant.
			unserved, signalled time.Time
		)
		w = newWorld(func(d Decision) {
			if d.Action == Start {
				if !running.Empty() || d.Partitions != allowed || allowed.Empty() {
					t.Fatalf("started on %v beside %v, with %v allowed", d.Partitions, running, allowed)
				}
				running, actions, unserved = d.Partitions, nil, time.Time{}
				return
			}
			if running.Empty() || slices.Contains(actions, d.Action) || d.Action == KillOverdue && w.now.Sub(signalled) != drain {
				t.Fatalf("action %v after %v, on %v", d.Action, actions, running)
			}
			actions, signalled = append(actions, d.Action), w.now
		})
		for range rapid.IntRange(1, 60).Draw(t, "events") {
			w.advance(w.now.Add(time.Duration(rapid.IntRange(0, 12).Draw(t, "seconds")) * time.Second))
			if slices.Contains(actions, GiveUp) {
				return
			}
			fenced := false
			if len(actions) > 0 && rapid.Bool().Draw(t, "gone") {
				if w.Gone() {
					t.Fatal("a child that was stopped counts as having ended by itself")
				}
				running, actions = partition.Set{}, nil
			} else {
				allowed = partition.Of(rapid.SliceOf(rapid.IntRange(0, 3)).Draw(t, "grant")...)
				fenced = rapid.IntRange(0, 9).Draw(t, "fence") == 9
				if w.Assign(allowed, fenced); fenced {
					allowed = partition.Set{}
				}
			}
			w.decide()

			if running == allowed {
				unserved = time.Time{}
			} else if unserved.IsZero() {
				unserved = w.now
			}
			switch killed := slices.Contains(actions, KillFenced) || slices.Contains(actions, KillOverdue); {
			case w.Busy() != running.Minus(allowed):
				t.Fatalf("busy in %v, with a child on %v and %v allowed", w.Busy(), running, allowed)
			case !w.Busy().Empty() && len(actions) == 0, fenced && !running.Empty() && !killed:
				t.Fatalf("the child works on in %v after %v", w.Busy(), actions)
			case !unserved.IsZero() && len(actions) == 0 && (w.wake.IsZero() || w.wake.Sub(unserved) > MostDelays*delay):
				t.Fatalf("a change of %v waits until %v", unserved, w.wake)
			}
		}
	})
}
