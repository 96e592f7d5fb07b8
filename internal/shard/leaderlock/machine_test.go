package leaderlock

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/ringshard/ringshard/internal/ring/protocol"
)

const duration = 15 * time.Second

// lease is the API server's, with what an elector of client-go would make of it.
type lease struct {
	record  *Record
	version int
	changed time.Time
	writes  int
}

type process struct {
	*Machine
	version int
}

// exchange sends the process's request, if it has one, and answers at once.
func (l *lease) exchange(p *process, now time.Time) {
	req, _ := p.Decide(now)
	switch {
	case req == nil:
	case req.Verb == Get && l.record != nil:
		p.version = l.version
		p.Done(now, req, protocol.OK, *l.record)
	case req.Verb == Get, req.Verb == Create && l.record != nil, req.Verb == Update && p.version != l.version:
		p.Done(now, req, protocol.Stale, Record{})
	default:
		l.write(req.Record, now)
		p.version = l.version
		p.Done(now, req, protocol.OK, Record{})
	}
}

func (l *lease) write(record Record, now time.Time) {
	if l.record == nil || *l.record != record {
		l.changed = now
	}
	l.record, l.version, l.writes = &record, l.version+1, l.writes+1
}

func TestShardsShareTheRenewals(t *testing.T) {
	l, start := &lease{}, time.Unix(1000, 0)
	var shards []*process
	for range 50 {
		shards = append(shards, &process{Machine: NewMachine("ring", duration)})
	}
	for now := start; now.Before(start.Add(20 * duration)); now = now.Add(10 * time.Millisecond) {
		for i, p := range shards {
			if age := now.Sub(start) - time.Duration(i)*70*time.Millisecond; age >= 0 {
				if l.exchange(p, now); age > time.Second && !now.Before(p.Until()) {
					t.Fatalf("shard %d does not hold the lock after %s", i, age)
				}
			}
		}
	}
	// Each that joins writes once, and one shard alone would renew five times in a duration.
	if limit := len(shards) + 3*5*20; l.writes > limit {
		t.Errorf("%d writes, want at most %d", l.writes, limit)
	}
}

func TestTakingOver(t *testing.T) {
	for holder, want := range map[string]time.Duration{"": 0, "leader": 40 * time.Second, "ring": 0} {
		start := time.Unix(1000, 0)
		l, p := &lease{record: &Record{Holder: holder, Duration: 40 * time.Second}}, &process{Machine: NewMachine("ring", duration)}
		now := start
		for ; !now.Before(p.Until()); now = now.Add(time.Millisecond) {
			l.exchange(p, now)
		}
		if took := now.Sub(start); took < want || took > want+duration/9 {
			t.Errorf("from %q: took %s, want %s", holder, took, want)
		}
	}
}

// An elector can take the Lease as soon as its record has stood for its duration.
func TestNoShardWorksOnceAnElectorCouldTakeOver(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l, now := &lease{}, time.Unix(1000, 0)
		shards := []*process{{Machine: NewMachine("ring", time.Second)}, {Machine: NewMachine("ring", duration)}, {Machine: NewMachine("ring", duration)}}
		t.Repeat(map[string]func(*rapid.T){
			"time passes": func(t *rapid.T) {
				now = now.Add(rapid.SampledFrom([]time.Duration{100 * time.Millisecond, 2 * time.Second, 7 * time.Second}).Draw(t, "for"))
			},
			"a shard acts": func(t *rapid.T) {
				p := rapid.SampledFrom(shards).Draw(t, "shard")
				for range rapid.IntRange(1, 2).Draw(t, "requests") {
					l.exchange(p, now)
				}
			},
			"an elector tries": func(*rapid.T) {
				if l.record == nil || !now.Before(l.changed.Add(l.record.Duration)) {
					l.write(Record{Holder: "leader", Renewed: now.Unix(), Duration: 2 * time.Second}, now)
				}
			},
			"": func(t *rapid.T) {
				for i, p := range shards {
					if now.Before(p.Until()) && (l.record.Holder != "ring" || p.Until().After(l.changed.Add(protocol.FenceAfter(l.record.Duration)))) {
						t.Fatalf("shard %d works until %s, and the Lease has been %+v since %s", i, p.Until(), l.record, l.changed)
					}
				}
			},
		})
	})
}
