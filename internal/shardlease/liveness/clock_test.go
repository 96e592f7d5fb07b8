package liveness

import (
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/ringshard/ringshard/internal/ring/protocol"
)

const duration = 10 * time.Second

func at(seconds int) time.Time { return time.Unix(int64(1000+seconds), 0) }

func version(v int, renewal int64) *protocol.Lease {
	return &protocol.Lease{Version: strconv.Itoa(v), Renewal: renewal, Holder: "p", Duration: duration}
}

func ended(why protocol.Eviction) *protocol.Lease {
	return &protocol.Lease{Version: "20", Duration: duration, Evicted: why}
}

func TestStates(t *testing.T) {
	// The Lease is first seen at 0. want maps later times to states.
	for name, c := range map[string]struct {
		then func(*Clock)
		want map[int]State
	}{
		"silence":                  {func(*Clock) {}, map[int]State{4: Alive, 5: Late, 9: Late, 10: Expired}},
		"a renewal dated earlier":  {func(c *Clock) { c.Observe(at(3), version(10, -5)) }, map[int]State{7: Alive, 12: Late, 13: Expired}},
		"a change but no renewal":  {func(c *Clock) { c.Observe(at(3), version(10, 1)) }, map[int]State{10: Expired}},
		"an old version":           {func(c *Clock) { c.Observe(at(3), version(8, 7)) }, map[int]State{10: Expired}},
		"a release":                {func(c *Clock) { c.Observe(at(3), ended("")) }, map[int]State{3: Ended}},
		"an eviction on expiry":    {func(c *Clock) { c.Observe(at(3), ended(protocol.EvictionExpired)) }, map[int]State{3: Ended}},
		"an eviction while alive":  {func(c *Clock) { c.Observe(at(3), ended(protocol.EvictionUnresponsive)) }, map[int]State{12: Lingering, 13: Ended}},
		"out of sight":             {func(c *Clock) { c.Lose() }, map[int]State{1: Missing, 999: Missing}},
		"found again":              {func(c *Clock) { c.Lose(); c.Observe(at(3), version(9, 1)) }, map[int]State{4: Alive, 10: Expired}},
		"gone":                     {func(c *Clock) { c.ConfirmGone(at(7)); c.ConfirmGone(at(9)) }, map[int]State{16: Lingering, 17: Ended}},
		"gone, then a stale event": {func(c *Clock) { c.ConfirmGone(at(7)); c.Observe(at(8), version(10, 2)) }, map[int]State{8: Lingering, 17: Ended}},
		"an outage":                {func(c *Clock) { c.Excuse(at(30)) }, map[int]State{34: Late, 35: Expired}},
	} {
		clock := Expect(*version(9, 1))
		clock.Observe(at(0), version(9, 1))
		c.then(&clock)
		for seconds, want := range c.want {
			if got, _ := clock.StateAt(at(seconds)); got != want {
				t.Errorf("%s: at %d s it is %s, want %s", name, seconds, got, want)
			}
		}
	}
}

func TestNeverExpiresEarlyAndAnnouncesEachChange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		clock, now, latest, latestAt := Expect(*version(1, 0)), 0, 0, 0
		for range rapid.IntRange(1, 30).Draw(t, "rounds") {
			if v := rapid.IntRange(0, 20).Draw(t, "version"); v > 0 {
				lease := version(v, int64(v))
				lease.Duration = rapid.SampledFrom([]time.Duration{time.Second, duration}).Draw(t, "edited duration")
				if clock.Observe(at(now), lease); v > latest {
					latest, latestAt = v, now
				}
			}
			now += rapid.IntRange(0, 12).Draw(t, "seconds")
			state, until := clock.StateAt(at(now))
			if (state == Expired) != (latest > 0 && now-latestAt >= 10) {
				t.Fatalf("%s, %d s after the latest version", state, now-latestAt)
			}
			if !until.IsZero() {
				before, _ := clock.StateAt(until.Add(-1))
				if after, _ := clock.StateAt(until); before != state || after == state {
					t.Fatalf("%s is said to end at %s, but is %s before and %s then", state, until, before, after)
				}
			}
		}
	})
}
