package sharded

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

// joinTime is how long a shard with webhooks may be unready for no known fault. Most have joined by
// then, so a rollout waits for that.
const joinTime = 3 * time.Second

// unconverted matches the API server's errors, which have no type, for a list that may wait for a webhook
// server that is not the manager's. Older servers do not say why their cache cannot start.
var unconverted = regexp.MustCompile(`conversion webhook for|storage is \(re\)initializing`)

// ready is the readiness check. A pod that fails it leaves its Service, so the API server cannot reach its
// webhooks, and may then be unable to serve the very list or Lease that the shard waits for. So a
// program with webhooks fails only for a mistake in its set-up, or for want of a sharder: both must stop its rollout.
func (s *Shard) ready(*http.Request) error { return cmp.Or(s.fit(), s.member.Unanswered()) }

func (s *Shard) fit() error {
	if s.awaitsParts.Load() {
		return nil // All that the program has is running.
	}
	asked, lacking := s.rights.Lacking()
	// An edit of the ring can make every member lack a right at once. The Serving condition names that.
	if lacking != nil && s.member.Ready() != nil {
		return lacking
	}
	waiting := cmp.Or(s.member.Ready(), s.informers.Problem(s.inRing, false))
	if waiting == nil || !s.webhooks.Load() && !unconverted.MatchString(waiting.Error()) || time.Since(s.made) < joinTime {
		return waiting
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// Without a verdict the shard has not started, since the manager waits for a cache.
	if asked && s.grant.Ring == nil || slices.ContainsFunc(s.controllers, func(c *controller) bool { return !c.resolved && !c.late }) {
		return waiting
	}
	return nil
}

func (m shardManager) GetWebhookServer() webhook.Server {
	m.shard.webhooks.Store(true)
	return m.Manager.GetWebhookServer()
}
