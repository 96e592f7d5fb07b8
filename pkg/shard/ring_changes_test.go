package shard_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/pkg/shard"
)

var _ = Describe("A ring that changes under running shards", inBothModes(func(m mode) {
	var (
		ring      *testRing
		all       []*corev1.Secret
		a, b      *pod
		childless *notes[string]
	)
	BeforeEach(func() {
		ring, childless = newRing(m, resource(secrets, configMaps)), &notes[string]{}
		all = ring.secrets()
	})
	start := func() {
		setup := secretsController(func(ctx context.Context, s *testShard, req ctrl.Request) (ctrl.Result, error) {
			if s.GetClient().Get(ctx, req.NamespacedName, &corev1.ConfigMap{}, shard.CachedOnly) != nil {
				childless.add(req.Name)
			}
			return ctrl.Result{}, nil
		})
		a = ring.keepRunning("a", setup)
		b = ring.keepRunning("b", setup)
	}
	cachedOnA := func(list client.ObjectList) ([]string, error) { return cached(a.process(), list)() }
	expectChildrenWatched := func() {
		GinkgoHelper()
		shares := ring.reconciledByHolders(all)
		since := ring.journal.fromNow()
		for p, secret := range all {
			touch(&corev1.ConfigMap{ObjectMeta: ring.meta(secret.Name)})
			Eventually(since).Should(ContainElement(callTo(shares.Holder(p), secret)))
		}
	}

	m.itInShare("keeps children in sight when their resource is added and removed", func() {
		ring.spec.Resources = []v1alpha1.RingResource{resource(secrets)}
		ring.apply()
		start()
		expectChildrenWatched()
		Expect(cachedOnA(&corev1.ConfigMapList{})).To(HaveLen(len(all)))

		ring.spec.Resources = []v1alpha1.RingResource{resource(secrets, configMaps)}
		ring.apply()
		expectChildrenWatched()

		By("dividing them once the replicas are new")
		for _, p := range []*pod{a, b} {
			p.stop()
		}
		start()
		expectChildrenWatched()
		Eventually(cachedOnA).WithArguments(&corev1.ConfigMapList{}).Should(HaveLen(len(all) / 2))
		Expect(childless.all()).To(BeEmpty())

		ring.spec.Resources = []v1alpha1.RingResource{resource(secrets)}
		ring.apply()
		Eventually(cachedOnA).WithArguments(&corev1.ConfigMapList{}).Should(HaveLen(len(all)))
		expectChildrenWatched()
	})

	It("drains when the ring is deleted, and follows it when it comes back with another partition count", func() {
		ring.apply()
		start()
		ring.reconciledByHolders(all)

		Expect(api.Delete(ctx, ring.object())).To(Succeed())
		Eventually(func() bool { return a.process().holdsAny(all) }).Should(BeFalse())
		if m == inShare {
			Eventually(cachedOnA).WithArguments(&corev1.SecretList{}).Should(BeEmpty())
		}
		since := ring.journal.fromNow()
		ring.spec.Partitions = 7
		ring.apply()
		shares := ring.settle()
		for _, secret := range all {
			Eventually(since).Should(ContainElement(callTo(shares.Holder(ring.partitionOf(secret.Name)), secret)))
		}
		Expect(since()).To(HaveEach(HaveField("Gone", false)))
	})
}))
