package decide

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// comparison is what a ring remembers to compare its shards' outcomes.
type comparison struct {
	// shared are the channels that a shard beside the leader has heard, while it has led.
	leader types.UID
	shared map[protocol.Part]bool
	// since is when each difference was first seen. Shards report at different moments, so it must outlast the grace.
	since map[difference]time.Time
}

type difference struct {
	shard types.UID
	part  protocol.Part
}

// compareOutcomes sets what each server fails at, or drops, unlike a peer.
func (r *Ring) compareOutcomes(now time.Time, servers []server, grace time.Duration) {
	c := &r.service.comparison
	for i := range servers {
		if s := &servers[i]; s.health.Leader == protocol.Elected && s.lease != c.leader {
			c.leader, c.shared = s.lease, map[protocol.Part]bool{}
		}
	}
	before := c.since
	c.since = map[difference]time.Time{}
	for i := range servers {
		s := &servers[i]
		for _, f := range s.health.Outcomes.Failures() {
			key := difference{s.lease, f.Part}
			if _, done := c.since[key]; done {
				continue
			}
			found, detail := &s.failing, ""
			if f.Resource != "" {
				detail = s.failsAlone(&f, servers)
			} else if s.lease == c.leader {
				found, detail = &s.dropping, c.hearsAlone(&f, servers)
			}
			if detail == "" {
				continue
			}
			if c.since[key] = before[key]; c.since[key].IsZero() {
				c.since[key] = now
			}
			if r.alarm.Reached(now, c.since[key].Add(grace)) && *found == "" {
				*found = protocol.OneLine(detail, 400)
			}
		}
	}
}

func (s *server) failsAlone(f *protocol.Failure, peers []server) string {
	own := s.tallies[f.Part]
	for i := range peers {
		if peer := peers[i].tallies[f.Part]; failsMore(own, peer) {
			return fmt.Sprintf("controller %s fails in %d of %d partitions with work, and in %d of %d on %s; the last error, for %s: %s",
				f.Controller, own.Bad, own.Good+own.Bad, peer.Bad, peer.Good+peer.Bad, peers[i].name, f.Object, f.Error)
		}
	}
	return ""
}

// failsMore reports whether chance is a poor explanation. Broken objects fall on all shards alike, so the peer should fail at the
// same rate. A shard whose work mostly succeeds, or did before it broke, needs more failures to show it.
func failsMore(own, peer protocol.Tally) bool {
	if own.Bad < 3 || peer.Good == 0 {
		return false
	}
	expected := float64(own.Bad*(peer.Good+peer.Bad)) / float64(own.Good+own.Bad)
	return 4*float64(peer.Bad) < expected && (own.Bad >= own.Good || expected >= 16)
}

// hearsAlone is for a channel whose requests the leader has dropped.
func (c *comparison) hearsAlone(f *protocol.Failure, peers []server) string {
	var silent []string
	for i := range peers {
		if tally, has := peers[i].tallies[f.Part]; peers[i].lease == c.leader || !has {
			continue
		} else if tally.Good > 0 {
			c.shared[f.Part] = true
		} else if peers[i].holds {
			silent = append(silent, peers[i].name)
		}
	}
	if c.shared[f.Part] || len(silent) == 0 {
		return ""
	}
	return fmt.Sprintf("a channel of controller %s, which has been silent on %s", f.Controller, list(silent))
}

// partsAtWork returns Status.Parts.
func partsAtWork(servers []server) string {
	parts := map[string]bool{}
	for i := range servers {
		for part, tally := range servers[i].tallies {
			if tally != (protocol.Tally{}) {
				parts[string(part)] = true
			}
		}
	}
	return strings.Join(slices.Sorted(maps.Keys(parts)), " ")
}
