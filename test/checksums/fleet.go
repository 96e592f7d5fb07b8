package checksums

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/test/testenv"
)

// The ring of the checksum controller's overlay, and the namespace of its Leases.
const (
	Ring      = "checksum"
	Namespace = "checksum-system"
	// EmbeddedRing is the controller's leader election ID.
	EmbeddedRing = "checksum-controller"
)

// Fleet is the checksum shards that are running, each a process. One that exits to be started again is.
type Fleet struct {
	Cluster    *testenv.Cluster
	Kubeconfig string
	// Ring and Namespace default to the overlay's. Two rings in one namespace would exclude each other.
	Ring, Namespace string
	// Embedded is how the shards are started, and which ring is waited for.
	Embedded bool
	// Args are given to every shard.
	Args   []string
	Shards map[string]*testenv.Manager
}

func (f *Fleet) ring() string { return cmp.Or(f.Ring, Ring) }

// ID names the ring for testenv.
func (f *Fleet) ID() string {
	if f.Embedded {
		return cmp.Or(f.Namespace, Namespace) + "/" + EmbeddedRing
	}
	return f.ring()
}

// Start starts a shard, and waits until it has joined, or stands by for an unsharded leader.
func (f *Fleet) Start(ctx context.Context, name string, environment ...string) error {
	switchOn := "RINGSHARD_RING=" + f.ring()
	if f.Embedded {
		switchOn = "RINGSHARD_EMBEDDED=true"
	}
	return f.start(ctx, name, append(environment, switchOn, "RINGSHARD_SHARD_NAME="+name)...)
}

// StartUnsharded starts a replica with no ring.
func (f *Fleet) StartUnsharded(ctx context.Context, name string) error { return f.start(ctx, name) }

func (f *Fleet) start(ctx context.Context, name string, environment ...string) error {
	shard, err := f.Cluster.Restarting().WithEnv(f.podNamespace()).WithEnv(environment...).
		RunManager(testenv.Binary("checksum-controller"), f.Kubeconfig, f.Args...)
	if err != nil {
		return err
	}
	if f.Shards == nil {
		f.Shards = map[string]*testenv.Manager{}
	}
	f.Shards[name] = shard
	return shard.WaitReady(ctx)
}

func (f *Fleet) podNamespace() string { return "POD_NAMESPACE=" + cmp.Or(f.Namespace, Namespace) }

// Remove takes a shard off the list, for the caller to end.
func (f *Fleet) Remove(name string) *testenv.Manager {
	defer delete(f.Shards, name)
	return f.Shards[name]
}

// Kill ends every shard.
func (f *Fleet) Kill() {
	for name := range f.Shards {
		f.Remove(name).Kill()
	}
}

// Names returns the shards' names in order.
func (f *Fleet) Names() []string { return slices.Sorted(maps.Keys(f.Shards)) }

// State is what one shard says of itself.
type State struct {
	// Partitions is how many it has open. Secrets and ConfigMaps are how many it caches.
	Partitions, Secrets, ConfigMaps int
	// Reconciles counts those that have ended. Pending counts those that are queued or running.
	Reconciles, Pending int
	// Restarts counts how often all of the above has begun anew.
	Restarts int
}

// States scrapes every shard.
func (f *Fleet) States(ctx context.Context) (map[string]State, error) {
	states := map[string]State{}
	for name, shard := range f.Shards {
		m, err := shard.Metrics(ctx)
		if err != nil {
			return nil, fmt.Errorf("scraping %s: %w", name, err)
		}
		states[name] = State{
			Partitions: int(m.Sum("ringshard_shard_partitions_open", "")),
			Secrets:    int(m.Sum("ringshard_shard_cached_objects", "kind=Secret")),
			ConfigMaps: int(m.Sum("ringshard_shard_cached_objects", "kind=ConfigMap")),
			Reconciles: int(m.Sum("controller_runtime_reconcile_total", "")),
			Pending:    int(m.Sum("workqueue_depth", "") + m.Sum("controller_runtime_active_workers", "")),
			Restarts:   shard.Restarts(),
		}
	}
	return states, nil
}

// Unlabelled counts the ConfigMaps that have no label, such as the API server's own. Every shard caches those.
func (f *Fleet) Unlabelled(ctx context.Context) (int, error) {
	list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMapList"}}
	err := f.Cluster.Client.List(ctx, list, &client.ListOptions{Raw: &metav1.ListOptions{LabelSelector: "!" + v1alpha1.PartitionLabel(f.ring())}})
	return len(list.Items), err
}

// Idle returns the shares if the ring is balanced over this fleet, and every shard has opened its
// share and has nothing to do.
func (f *Fleet) Idle(ctx context.Context) (testenv.Shares, error) {
	shares, err := f.Cluster.Settled(ctx, f.ID(), f.Names()...)
	if err != nil {
		return nil, err
	}
	states, err := f.States(ctx)
	for name, state := range states {
		if state.Partitions != shares[name].Len() || state.Pending > 0 {
			return nil, fmt.Errorf("shard %s was granted %d partitions, and is at %+v", name, shares[name].Len(), state)
		}
	}
	return shares, err
}
