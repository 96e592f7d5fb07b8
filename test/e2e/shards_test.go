//go:build e2e

package e2e

import (
	"context"
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
)

var _ = Describe("A ring", func() {
	var w *workload
	working := func(ctx context.Context) {
		GinkgoHelper()
		checksumController.settled(ctx)
		w.isReconciled(ctx)
		namespacesAreReconciled(ctx)
	}
	BeforeEach(func(ctx SpecContext) {
		installed(ctx, examples...)
		w = newWorkload(ctx)
		working(ctx)
	})
	AfterEach(func(ctx SpecContext) { refusedNothing(ctx, apps...) })

	It("has new objects labelled through the Service", func(ctx SpecContext) {
		webhookWorks(ctx)
		tenant := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "e2e-tenant"}}
		Eventually(func() map[string]string { return admitted(ctx, tenant.DeepCopy()) }).Should(HaveKeyWithValue(
			v1alpha1.PartitionLabel("namespace"), strconv.Itoa(partition.NamespaceKey(tenant.Name).Partition(partitions))))
		configuration := &admissionregistrationv1.MutatingWebhookConfiguration{}
		Expect(cluster.Client.Get(ctx, client.ObjectKey{Name: "ringshard-checksum"}, configuration)).To(Succeed())
		Expect(configuration.Webhooks).To(HaveEach(HaveField("ClientConfig.Service.Name", "ringshard-webhook")))
		w.add(ctx)
		working(ctx)
	})

	It("scales out without writing an object, and in again", func(ctx SpecContext) {
		before, shares := w.versions(ctx), checksumController.settled(ctx)
		for _, a := range examples {
			a.scale(ctx, 4)
		}
		working(ctx)
		Expect(checksumController.settled(ctx).MovedSince(shares).Len()).To(Equal(partitions / 4))
		Expect(w.versions(ctx)).To(Equal(before))

		w.during(ctx, func() {
			for _, a := range examples {
				a.scale(ctx, 2)
			}
			checksumController.settled(ctx)
		})
		working(ctx)
	})

	It("hands over cleanly in a rollout", func(ctx SpecContext) {
		old := checksumController.pods(ctx)
		w.during(ctx, func() {
			for _, a := range examples {
				a.restart(ctx)
			}
			checksumController.settled(ctx)
		})
		working(ctx)
		Expect(checksumController.pods(ctx)).NotTo(ContainElement(BeElementOf(old)))

		// Other specs leave Events too, of other pods.
		reasons := func(pod string) (found []string) {
			events := &corev1.EventList{}
			Expect(cluster.Client.List(ctx, events, client.MatchingFields{"involvedObject.kind": "ControllerRing"})).To(Succeed())
			for _, event := range events.Items {
				if strings.Contains(event.Message, pod) {
					found = append(found, event.Reason)
				}
			}
			return found
		}
		for _, pod := range checksumController.pods(ctx) {
			Eventually(reasons).WithArguments(pod).Should(ContainElement("ShardJoined"))
		}
		for _, pod := range old {
			Eventually(reasons).WithArguments(pod).Should(ContainElement("ShardLeft"))
			Expect(reasons(pod)).NotTo(ContainElement("ShardDied"))
		}
	})

	It("replaces a force-deleted pod", func(ctx SpecContext) {
		for _, a := range examples {
			a.kubectl(ctx, "delete", "pod", a.pods(ctx)[0], "--force", "--grace-period=0")
		}
		w.changeAll(ctx)
		working(ctx)
	})

	It("is switched off and on by rollouts", func(ctx SpecContext) {
		a := checksumController
		w.during(ctx, func() {
			a.kubectl(ctx, "set", "env", "deployment", a.deployment, "RINGSHARD_RING-")
			pods := a.pods(ctx)
			Eventually(func() string {
				pod, _, _ := strings.Cut(holder(ctx, a, leaderLease), "_")
				return pod
			}).Should(BeElementOf(pods))
		})
		Eventually(func() string {
			return a.kubectl(ctx, "get", "ringassignment", a.ring, "--output=jsonpath={.spec.shards[*].name}")
		}).Should(BeEmpty())
		refusedNothing(ctx, a)

		w.during(ctx, func() {
			a.kubectl(ctx, "set", "env", "deployment", a.deployment, "RINGSHARD_RING="+a.ring)
			a.settled(ctx)
		})
		Expect(holder(ctx, a, leaderLease)).To(HavePrefix(ringsIdentity))
	})

	It("works as Whole, with no webhook and no labels, and goes back to Share", func(ctx SpecContext) {
		a := checksumController
		DeferCleanup(a.setCache, v1alpha1.CacheShare)

		w.during(ctx, func() { a.setCache(ctx, v1alpha1.CacheWhole) })
		gone(ctx, "ringshard-checksum", &admissionregistrationv1.MutatingWebhookConfiguration{})
		unlabelled := w.add(ctx)
		w.isReconciled(ctx)
		Expect(cluster.Client.Get(ctx, client.ObjectKeyFromObject(unlabelled), unlabelled)).To(Succeed())
		Expect(unlabelled.Labels).To(BeEmpty())

		w.during(ctx, func() { a.setCache(ctx, v1alpha1.CacheShare) })
		webhookWorks(ctx)
	})
})
