package informers

import (
	"errors"
	"testing"
	"time"
)

func TestLag(t *testing.T) {
	at := func(seconds int64) time.Time { return time.Unix(seconds, 0) }
	type step func(*lag)
	ask := func(when int64) step { return func(l *lag) { l.asked(at(when)) } }
	open := func(when int64) step { return func(l *lag) { l.opened = at(when) } }
	hear := func(when int64, bookmark bool) step {
		return func(l *lag) { l.heard, l.bookmarks = at(when), bookmark }
	}
	end := func(when int64, err error) step { return func(l *lag) { l.ended(at(when), err) } }
	denied := errors.New("denied")
	for name, tt := range map[string]struct {
		steps []step
		age   time.Duration // At 300.
		why   string
	}{
		"no watch is needed":           {nil, 0, ""},
		"a quiet one":                  {[]step{ask(10), open(10)}, 0, ""},
		"one that does not start":      {[]step{ask(10)}, 290, "its watch does not start"},
		"one that a move has replaced": {[]step{ask(10), open(10), ask(299)}, 1, "its watch does not start"},
		"refusals after a good one":    {[]step{ask(10), open(10), end(200, nil), ask(200), end(201, denied), ask(201)}, 100, "denied"},
		"some that end at once":        {[]step{ask(10), open(10), end(10, nil), ask(10), open(11), end(11, nil), ask(11)}, 290, "it gets no watch that lasts"},
		"a good one after refusals":    {[]step{ask(10), end(10, denied), ask(10), open(290)}, 0, ""},
		"no more bookmarks":            {[]step{ask(10), open(10), hear(70, true)}, 230, "its watch has gone silent"},
		"a server that sends none":     {[]step{ask(10), open(10), hear(70, false)}, 0, ""},
		"none yet on the next watch":   {[]step{ask(10), open(10), hear(70, true), ask(80), open(80)}, 0, ""},
	} {
		var l lag
		for _, do := range tt.steps {
			do(&l)
		}
		if age, why := l.age(at(300)); age != tt.age*time.Second || why != tt.why {
			t.Errorf("%s: got %s, %q", name, age, why)
		}
	}
}
