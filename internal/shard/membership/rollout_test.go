package membership

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

func (b *bench) seeBalanced(reason string) {
	ring := testRing.DeepCopy()
	ring.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionBalanced, Reason: reason}}
	b.SeeRing(ring)
}

func TestReadinessWaitsForALeaver(t *testing.T) {
	// Each reason lasts for four seconds, and the drain timeout is ten.
	for reasons, want := range map[string]string{
		"HandingOver":                               "ready",
		"ShardStopping HandingOver":                 "waits ready",
		"ShardStopping ShardStopping ShardStopping": "waits waits ready",
		"ShardStopping Balanced ShardStopping":      "waits ready ready",
		"Balanced ShardStopping":                    "ready ready",
	} {
		b := newBench()
		var got []string
		for reason := range strings.FieldsSeq(reasons) {
			b.seeBalanced(reason)
			b.give(partition.Of(1))
			b.pass(4 * time.Second)
			if !b.Writable(b.now) || !b.assigned.Partitions.Has(1) {
				t.Errorf("%s: the shard does not work", reasons)
			}
			_, why := b.Waiting()
			got = append(got, map[error]string{nil: "ready", errLeaverAhead: "waits"}[why])
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %v, want %s", reasons, got, want)
		}
	}
}

func TestAStandbyDoesNotWaitForALeaver(t *testing.T) {
	b := newBench()
	b.seeBalanced(protocol.ReasonShardStopping)
	b.Done(b.now, b.Decide(b.now).Request, Result{Lease: protocol.Lease{UID: "other", Holder: "q", Ring: "r", Successor: true}})
	b.now = b.now.Add(time.Second)
	b.Done(b.now, b.Decide(b.now).Request, Result{Outcome: protocol.Stale})
	b.pass(time.Second)
	if _, why := b.Waiting(); why != nil {
		t.Errorf("having taken over, it waits: %v", why)
	}
}
