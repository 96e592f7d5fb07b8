package labels_test

import (
	"flag"
	"fmt"
	"math/rand/v2"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ringshard/ringshard/api/v1alpha1"
)

var (
	seed  = flag.Uint64("seed", 1, "Of the first random ring. Each further one has the next.")
	rings = flag.Int("rings", 10, "How many random rings go through their life side by side.")
)

// randomResources gives each link of the chains a role, or none.
func randomResources(random *rand.Rand) []v1alpha1.RingResource {
	var main []v1alpha1.RingResource
	var controlled []resource
	for _, r := range []resource{secrets, deployments, replicaSets, statefulSets, controllerRevisions, jobs, pods, services, endpointSlices, endpoints} {
		if r == secrets && random.IntN(4) > 0 || random.IntN(5) == 0 {
			main = append(main, controlling(r))
			if random.IntN(4) == 0 {
				main[len(main)-1].ObjectSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "app-0"}}
			}
		}
		if r != secrets && random.IntN(2) == 0 {
			controlled = append(controlled, r)
		}
	}
	if len(main) == 0 {
		return randomResources(random)
	}
	main[0].ControlledResources = controlled
	return main
}

var _ = Describe("A ring over a random part of the chains of Deployments, StatefulSets, Jobs and Services", func() {
	It("creates, deletes and rolls no pod in its whole life, and at rest nothing is written", func() {
		needControllers()
		var all []*world
		randoms, replicas := map[*world]*rand.Rand{}, map[*world]*running{}
		for i := range uint64(*rings) {
			w, random := newWorld(unaware), rand.New(rand.NewPCG(*seed+i, 0))
			h := []habit{{}, {metadata: true}, {template: true}, everywhere}[random.IntN(4)]
			if random.IntN(4) == 0 {
				w.spec.PartitionBy = v1alpha1.PartitionByNamespace
			}
			w.program = program(fmt.Sprintf("seed %d, copying to %+v", *seed+i, h))
			// A program that sees the label, and reconciles whatever the ring does, is the hardest case.
			all, randoms[w], replicas[w] = append(all, w), random, w.start(unaware, h.operator(deployments, statefulSets, jobs, services))
			w.createSecrets(1)
		}
		for _, w := range all {
			w.awaitCount(pods, 3)
		}
		unchanged := snapshot(all...)
		step := func(what string, change func(*world)) {
			GinkgoHelper()
			By(what)
			for _, w := range all {
				change(w)
				GinkgoWriter.Printf("%s: %+v\n", w, w.spec)
			}
			applyRings(all...)
			unchanged()
		}
		shuffle := func(w *world) { w.spec.Resources = randomResources(randoms[w]) }
		step("making the ring", shuffle)

		By("making more workloads under it")
		for _, w := range all {
			w.createSecret("app-1")
		}
		for _, w := range all {
			w.awaitCount(pods, 6)
		}
		unchanged = snapshot(all...)
		for _, w := range all {
			Expect(w.list(pods)).To(HaveLen(6), w.String())
		}

		step("editing it", shuffle)
		step("making it again with other partitions, or Whole", func(w *world) {
			if randoms[w].IntN(3) == 0 {
				w.spec.Cache = v1alpha1.CacheWhole
				return
			}
			Expect(w.deleteRing()).To(Succeed())
			w.spec.Partitions = 7
		})

		By("deleting it")
		for _, w := range all {
			Expect(w.deleteRing()).To(Succeed())
		}
		unchanged()
		for _, w := range all {
			Expect(w.unlabel()).NotTo(ContainSubstring("Left it"), w.String())
		}
		unchanged()
		for _, w := range all {
			Eventually(replicas[w].reconciled).Should(Equal(2), w.String())
		}
	})
})
