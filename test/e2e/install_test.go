//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"os"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/cli/ringstatus"
	"github.com/ringshard/ringshard/test/testenv"
)

// shardVersions returns the version that `ringshard status` shows of each shard of the checksum ring.
func shardVersions(ctx context.Context) (versions []string) {
	GinkgoHelper()
	var status struct{ Rings []ringstatus.Ring }
	Expect(json.Unmarshal([]byte(must(ctx, testenv.Binary("ringshard"), "status", "checksum", "--no-objects", "--output=json")), &status)).To(Succeed())
	for _, shard := range status.Rings[0].Shards {
		versions = append(versions, shard.Version)
	}
	return versions
}

var _ = Describe("In a cluster without Ringshard", func() {
	var w *workload
	BeforeEach(func(ctx SpecContext) {
		uninstalled(ctx)
		w = newWorkload(ctx)
		DeferCleanup(func(ctx SpecContext) {
			if CurrentSpecReport().Failed() && os.Getenv("E2E_KEEP") == "" {
				uninstalled(ctx)
			}
		})
	})

	It("`make deploy` takes on the objects that are there, and `make undeploy` leaves them as they are", func(ctx SpecContext) {
		installed(ctx, examples...)
		Expect(sharder.pods(ctx)).To(HaveLen(2))
		w.isReconciled(ctx)
		namespacesAreReconciled(ctx)

		By("deleting one ring")
		namespaceController.make(ctx, "undeploy")
		gone(ctx, "ringshard-namespace", &admissionregistrationv1.MutatingWebhookConfiguration{})
		gone(ctx, "namespace", &v1alpha1.RingAssignment{})
		w.changeAll(ctx)
		w.isReconciled(ctx)

		By("uninstalling with a ring left")
		before := w.versions(ctx)
		sharder.make(ctx, "undeploy")
		gone(ctx, "ringshard-checksum", &admissionregistrationv1.MutatingWebhookConfiguration{})
		checksumController.make(ctx, "undeploy")
		Eventually(leftovers).WithContext(ctx).Should(BeEmpty())
		Expect(w.versions(ctx)).To(Equal(before))
		w.changeAll(ctx)
		Expect(w.add(ctx).Labels).To(BeEmpty())
	})

	It("an earlier release is installed, and upgraded under load", func(ctx SpecContext) {
		sharder.deployOld(ctx)
		checksumController.deployOld(ctx)
		sharder.pods(ctx)
		shares := checksumController.reaches(ctx, v1alpha1.ConditionReady, v1alpha1.ConditionBalanced)
		w.isReconciled(ctx)
		old := shardVersions(ctx)

		w.during(ctx, func() {
			sharder.make(ctx, "deploy")
			sharder.pods(ctx)
		})
		Expect(checksumController.reaches(ctx, v1alpha1.ConditionReady, v1alpha1.ConditionBalanced)).To(Equal(shares))
		w.during(ctx, func() {
			checksumController.make(ctx, "deploy")
			checksumController.settled(ctx)
		})
		webhookWorks(ctx)
		Expect(shardVersions(ctx)).To(HaveEach(And(HavePrefix("v"), Not(BeElementOf(old)))))
		w.changeAll(ctx)
		w.isReconciled(ctx)
		refusedNothing(ctx, checksumController)
	})

	It("Helm installs, upgrades and uninstalls the sharder while a ring works", func(ctx SpecContext) {
		helm := func(ctx context.Context, args ...string) {
			GinkgoHelper()
			must(ctx, testenv.Binary("helm"), append(args, "--namespace", sharder.namespace, "--wait")...)
		}
		release := []string{"ringshard", "config/chart", "--set=image.repository=" + sharder.repository(), "--set=image.tag=" + os.Getenv("E2E_TAG")}
		install := append([]string{"install", "--create-namespace"}, release...)
		helm(ctx, install...)
		checksumController.make(ctx, "deploy")
		shares := checksumController.settled(ctx)
		w.isReconciled(ctx)
		webhookWorks(ctx)

		By("upgrading to the host's network")
		w.during(ctx, func() {
			// One replica, since the cluster may have one node.
			helm(ctx, append([]string{"upgrade", "--set=replicas=1,hostNetwork=true,ports.webhook=19443,ports.metrics=18443,ports.probes=18081"}, release...)...)
			Expect(sharder.pods(ctx)).To(HaveLen(1))
		})
		webhookWorks(ctx)
		Expect(sharder.kubectl(ctx, "get", "pods", "--output=jsonpath={..hostNetwork} {..hostPort}")).To(Equal("true 18443 18081 19443"))

		By("uninstalling, which keeps the ring at work")
		helm(ctx, "uninstall", "ringshard")
		Eventually(func() string { return sharder.kubectl(ctx, "get", "pods", "--output=name") }).Should(BeEmpty())
		w.changeAll(ctx)
		Expect(w.add(ctx).Labels).To(BeEmpty())
		w.isReconciled(ctx)

		By("installing again")
		helm(ctx, install...)
		w.isReconciled(ctx)
		Expect(checksumController.settled(ctx)).To(Equal(shares))

		By("removing the rest, as docs/install.md says")
		checksumController.make(ctx, "undeploy")
		helm(ctx, "uninstall", "ringshard")
		must(ctx, "kubectl", "delete", "controllerrings", "--all")
		must(ctx, "kubectl", "delete", "mutatingwebhookconfigurations", "--selector=ringshard.dev/ring")
		must(ctx, "kubectl", "delete", "crd", "controllerrings.ringshard.dev", "ringassignments.ringshard.dev")
		must(ctx, "kubectl", "delete", "namespace", sharder.namespace)
		Eventually(leftovers).WithContext(ctx).Should(BeEmpty())
	})
})
