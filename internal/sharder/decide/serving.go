package decide

import (
	"fmt"

	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shardlease/liveness"
)

// The reasons of the Serving condition, beside ReasonNoShards. Only the first goes with True.
const (
	ReasonServing           = "Serving"
	ReasonControllerMissing = "ControllerMissing"
	ReasonShardsDiffer      = "ShardsDiffer"
)

const noHolder = "No live shard holds a partition, so nothing is reconciled. The Balanced condition says why."

// server is a live shard.
type server struct {
	name   string
	holds  bool
	serves protocol.Serves
}

func (r *Ring) servers() (servers []server) {
	for _, m := range r.leases.Members() {
		if lease := m.Lease(); m.State == liveness.Alive {
			servers = append(servers, server{lease.Shard, m.Row != nil && !m.Row.Held().Empty(), lease.Report.Serves})
		}
	}
	return servers
}

// serving returns the Serving condition. A shard that does not say what it serves is trusted.
func serving(servers []server) (reason, message string) {
	var holders int
	var missing, differing []string
	for _, s := range servers {
		if !s.holds {
			continue
		}
		holders++
		if s.serves.Missing != "" {
			missing = append(missing, fmt.Sprintf("%s (%.400s)", s.name, s.serves.Missing))
		} else if peer := s.outdoneBy(servers); peer != nil {
			differing = append(differing, fmt.Sprintf("%s (serves %d, and %s %d)", s.name, s.serves.Count, peer.name, peer.serves.Count))
		}
	}
	switch {
	case holders == 0:
		return ReasonNoShards, noHolder
	case len(missing) > 0:
		return ReasonControllerMissing, "These shards hold partitions, and have no controller for some main resources: " + list(missing) +
			". Run those controllers on every shard, or take the resources out of spec.resources."
	case len(differing) > 0:
		return ReasonShardsDiffer, "These shards hold partitions, and lack a controller that another shard has: " + list(differing) +
			". Run the same version, with the same controllers, on every shard. To learn which resources differ, list them by name in spec.resources."
	default:
		return ReasonServing, "No shard that holds partitions lacks a controller for a main resource."
	}
}

// outdoneBy returns a peer that is sure to serve a resource that s does not, or nil.
func (s *server) outdoneBy(peers []server) *server {
	for i := range peers {
		if p := &peers[i].serves; p.Generation == s.serves.Generation && p.Hash != s.serves.Hash && p.Count >= s.serves.Count {
			return &peers[i]
		}
	}
	return nil
}
