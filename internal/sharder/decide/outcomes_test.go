package decide

import (
	"math/rand/v2"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/placement"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

func tally(good, bad int) protocol.Tally { return protocol.Tally{Good: good, Bad: bad} }

func TestFailsMore(t *testing.T) {
	for name, tt := range map[string]struct {
		own, peer protocol.Tally
		want      bool
	}{
		"85 of 88, and the peer none":    {tally(3, 85), tally(90, 0), true},
		"9 of 12 over three shards":      {tally(0, 5), tally(3, 0), true},
		"the peer has a broken object":   {tally(0, 40), tally(40, 1), true},
		"it broke after a good start":    {tally(320, 20), tally(341, 0), true},
		"two broken objects or tenants":  {tally(0, 2), tally(5, 0), false},
		"a few among many":               {tally(335, 6), tally(341, 0), false},
		"all alike":                      {tally(3, 85), tally(5, 80), false},
		"the peer has no objects":        {tally(0, 85), tally(0, 0), false},
		"the peer is a very small shard": {tally(960, 40), tally(10, 0), false},
	} {
		if got := failsMore(tt.own, tt.peer); got != tt.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestBrokenObjectsSeldomLookLikeABrokenShard(t *testing.T) {
	const rings = 2000
	random, red := rand.New(rand.NewPCG(3, 4)), 0
	for range rings {
		var good, bad [3]partition.Set
		broken := random.Float64() / 5
		for range 60 + random.IntN(1000) {
			if p := random.IntN(partition.Max); random.Float64() < broken {
				bad[p%3].Add(p)
			} else {
				good[p%3].Add(p)
			}
		}
		of := func(i int) protocol.Tally { return tally(good[i].Minus(bad[i]).Len(), bad[i].Len()) }
		if failsMore(of(0), of(1)) || failsMore(of(0), of(2)) {
			red++
		}
	}
	if red > rings/200 {
		t.Errorf("%d of %d healthy shards were blamed", red, rings)
	}
}

func outcomes(t protocol.Tally, resource string) protocol.Outcomes {
	failures := map[protocol.Part][]protocol.Failure{}
	if t.Bad > 0 {
		failures["p"] = []protocol.Failure{{Controller: "c", Resource: resource, Object: "n/x", Error: "down"}}
	}
	return protocol.NewOutcomes(map[protocol.Part]protocol.Tally{"p": t}, failures)
}

func TestServingWaitsForThePeersErrors(t *testing.T) {
	f := newFleet(t)
	a, b := &f.startMeasured("a").Report.Health, &f.startMeasured("b").Report.Health
	a.Outcomes, b.Outcomes = outcomes(tally(0, 6), "x"), outcomes(tally(6, 0), "x")
	f.expectServing(leaseDuration-time.Second, ReasonServing, "")
	b.Outcomes = outcomes(tally(0, 6), "x")
	f.expectServing(2*leaseDuration, ReasonServing, "")
	b.Outcomes = outcomes(tally(6, 0), "x")
	f.expectServing(leaseDuration+time.Second, ReasonReconcilesFail, "a (controller c fails in 6 of 6 partitions with work, and in 0 of 6 on b; the last error, for n/x: down)")
}

func TestAChannelThatAPeerHasHeardIsNotTheLeadersAlone(t *testing.T) {
	f := newFleet(t)
	a, b := &f.startMeasured("a").Report.Health, &f.startMeasured("b").Report.Health
	a.Leader, a.Outcomes, b.Outcomes = protocol.Elected, outcomes(tally(1, 4), ""), outcomes(tally(0, 0), "")
	f.expectServing(leaseDuration+time.Second, ReasonEventsDropped, "a (a channel of controller c, which has been silent on b)")
	b.Outcomes = outcomes(tally(1, 0), "")
	f.expectServing(time.Second, ReasonServing, "")
	b.Outcomes = outcomes(tally(0, 0), "") // As from a pod in its place.
	f.expectServing(2*leaseDuration, ReasonServing, "")
}

func TestOverlap(t *testing.T) {
	mapper := meta.NewDefaultRESTMapper([]schema.GroupVersion{{Version: "v1"}})
	for kind, scope := range map[string]meta.RESTScope{"Secret": meta.RESTScopeNamespace, "Node": meta.RESTScopeRoot, "Namespace": meta.RESTScopeRoot} {
		mapper.Add(schema.GroupVersionKind{Version: "v1", Kind: kind}, scope)
	}
	ring := func(resource, namespaces, objects string) *placement.Ring {
		inNamespaces, _ := metav1.ParseToLabelSelector(namespaces)
		ofObjects, _ := metav1.ParseToLabelSelector(objects)
		resolved, err := placement.Resolve(&v1alpha1.ControllerRing{Spec: v1alpha1.ControllerRingSpec{
			NamespaceSelector: inNamespaces, Resources: []v1alpha1.RingResource{{GroupResource: v1alpha1.GroupResource{Resource: resource}, ObjectSelector: ofObjects}},
		}}, mapper)
		if err != nil {
			t.Fatal(err)
		}
		return resolved
	}
	namespaces := []metav1.PartialObjectMetadata{
		{ObjectMeta: metav1.ObjectMeta{Name: "one", Labels: map[string]string{"a": "1", "c": "1"}}},
		{ObjectMeta: metav1.ObjectMeta{Name: "two", Labels: map[string]string{"b": "1"}}},
	}
	for name, tt := range map[string]struct {
		a, b *placement.Ring
		want string
	}{
		"other resources":          {ring("secrets", "", ""), ring("nodes", "", ""), ""},
		"a namespace has both":     {ring("secrets", "a", ""), ring("secrets", "c", ""), "secrets in namespace one"},
		"none has both":            {ring("secrets", "a", ""), ring("secrets", "b", ""), ""},
		"a canary and the rest":    {ring("secrets", "", "canary"), ring("secrets", "", "!canary"), ""},
		"a canary and all":         {ring("secrets", "", "canary"), ring("secrets", "", ""), "secrets in namespace one"},
		"a cluster-scoped kind":    {ring("nodes", "a", ""), ring("nodes", "b", ""), "nodes, to which no namespaceSelector applies"},
		"Namespaces by own labels": {ring("namespaces", "a", ""), ring("namespaces", "b", ""), ""},
	} {
		if got := Overlap(tt.a, tt.b, namespaces); got != tt.want {
			t.Errorf("%s: got %q, want %q", name, got, tt.want)
		}
	}
}
