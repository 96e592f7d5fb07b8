package sharded

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

// joinTime is how long a shard with webhooks may be unready for no known fault. Most have joined by
// then, so a rollout waits for that.
const joinTime = 3 * time.Second

// ready is the readiness check. A pod that fails it leaves its Service, so the API server cannot reach its
// webhooks, and may then be unable to serve the very list or Lease that the shard waits for. So a
// program with webhooks fails only for a mistake in its set-up, which must stop its rollout.
func (s *Shard) ready(*http.Request) error {
	rights := s.rights.verdict.Load()
	if rights != nil && rights.lacking != nil {
		return rights.lacking
	}
	waiting := cmp.Or(s.member.Ready(), s.cacheProblem())
	// A webhook server that is not the manager's shows only in the API server's error, which has no type.
	if waiting == nil || !s.webhooks.Load() && !strings.Contains(waiting.Error(), "conversion webhook for") || time.Since(s.made) < joinTime {
		return waiting
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// Without a verdict the shard has not started, since the manager waits for a cache.
	if rights != nil && s.grant.Ring == nil || slices.ContainsFunc(s.controllers, func(c *controller) bool { return !c.gated && !c.late }) {
		return waiting
	}
	return nil
}

func (m shardManager) GetWebhookServer() webhook.Server {
	m.shard.webhooks.Store(true)
	return m.Manager.GetWebhookServer()
}
