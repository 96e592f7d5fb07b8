package main

import (
	"context"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/test/testenv"
)

// embeddedFaults leave out those that need a sharder, or a spec that can be edited.
var embeddedFaults = []faultKind{
	sigkill, sigterm, sigstop, scale, cut, blackHole, throttling, lostAnswers, wrongClock, compaction, serverRestart,
	offAndOn, hotKeys, otherWeight, drained, tableLost,
}

// ringID names the ring for testenv.
func (o options) ringID() string {
	if o.embedded {
		return corev1.NamespaceDefault + "/" + ring
	}
	return ring
}

func tableLease() *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceDefault, Name: ring + protocol.TableSuffix}}
}

// victim returns where to begin looking for a fault's shard. In an embedded ring, most go for the planner.
func (w *world) victim(ctx context.Context, f fault) int {
	if !w.embedded || f.pick%4 == 0 {
		return f.pick
	}
	_, table, err := w.cluster.Ring(ctx, w.ringID())
	if err != nil || len(table.Spec.Shards) == 0 {
		return f.pick
	}
	w.log.Printf("The planner is %s", table.Spec.Shards[0].Name)
	return slices.IndexFunc(w.fleet.slots, func(s *slot) bool { return s.name == table.Spec.Shards[0].Name })
}

func (w *world) loseTable(ctx context.Context, f fault, say announce) error {
	say("%s", []string{"deleted", "garbled"}[f.pick%2])
	return testenv.Await(ctx, patience, func(ctx context.Context) error {
		if f.pick%2 == 0 {
			return w.cluster.Client.Delete(ctx, tableLease())
		}
		return w.cluster.Client.Patch(ctx, tableLease(), client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"annotations":{"ringshard.dev/state":"{"}}}`)))
	})
}
