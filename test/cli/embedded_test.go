package cli_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/ringshard/ringshard/test/checksums"
	"github.com/ringshard/ringshard/test/testenv"
)

var _ = Describe("an embedded ring", func() {
	It("is shown, searched and drained with rights in its namespace alone, in a cluster that has nothing of Ringshard", func() {
		bare := must(testenv.Start(testenv.WithoutCRDs))
		DeferCleanup(bare.Stop)
		tenant := "--kubeconfig=" + must(bare.Tenant(ctx, "shop", rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets", "configmaps"}, Verbs: []string{"get"}}))
		admin := "--kubeconfig=" + bare.Kubeconfig
		Expect(failure("status", checksums.EmbeddedRing, tenant)).To(ContainSubstring("no such ring is embedded in namespace shop"))

		fleet := &checksums.Fleet{Cluster: bare, Kubeconfig: bare.Kubeconfig, Namespace: "shop", Embedded: true}
		DeferCleanup(fleet.Kill)
		Expect(checksums.Create(ctx, bare.Client, "shop", 5)).To(Succeed())
		Expect(checksums.Create(ctx, bare.Client, "elsewhere", 1)).To(Succeed())
		Expect(fleet.Start(ctx, "a")).To(Succeed())
		Expect(fleet.Start(ctx, "b")).To(Succeed())
		Eventually(func() (testenv.Shares, error) { return fleet.Idle(ctx) }).Should(HaveLen(2))
		status := func() string { return output("status", " Checksum-Controller ", "-n", "shop", tenant) }
		Eventually(status).Should(And(
			MatchRegexp(`Sharder: +Up\. It is embedded`), MatchRegexp(`Serving: +True\n`), MatchRegexp(`Balanced: +True\n`),
			MatchRegexp(`(?m)(^[ab] +Active .* 512 .*\n){2}`), Not(ContainSubstring("Problem")),
		))
		Expect(output("status", admin)).To(MatchRegexp(`Objects: +6 secrets`))
		Expect(failure("status", checksums.EmbeddedRing, "-n", "elsewhere", admin)).To(ContainSubstring("there is no ring"))

		By("needing only to list Leases, as ringshard-viewer may")
		Expect(bare.Kubectl(ctx, "", "create", "role", "viewer", "--verb=list", "--resource=leases", "-n", "shop")).To(Succeed())
		Expect(bare.Kubectl(ctx, "", "create", "rolebinding", "viewer", "--role=viewer", "--user=viewer", "-n", "shop")).To(Succeed())
		Eventually(func() int {
			return start("status", "-n", "shop", "--no-objects", "--as=viewer", admin).Wait().ExitCode()
		}).Should(BeZero())

		By("exporting the ring's metrics from one shard")
		var planning, serving float64
		for _, shard := range fleet.Shards {
			metrics := must(shard.Metrics(ctx))
			planning, serving = planning+metrics.Sum("ringshard_shard_planning", ""), serving+metrics.Sum("ringshard_ring_serving", "ring="+checksums.EmbeddedRing)
		}
		Expect([]float64{planning, serving}).To(HaveEach(1.0))

		Expect(output("drain", "a", "-n", "shop", tenant)).To(Equal("shard a of ring shop/checksum-controller drained\n"))
		Expect(failure("drain", "b", tenant)).To(ContainSubstring("the last shard"))
		secret := "secret/" + checksums.SecretName(0)
		for _, args := range [][]string{{"-n", "shop", tenant}, {"-n", "elsewhere", admin}, {"-n", "elsewhere", "--ring=shop/checksum-controller", admin}} {
			Expect(output(append([]string{"where", secret}, args...)...)).To(MatchRegexp(`Shard: +b `))
		}
		Expect(output("where", "cm/"+checksums.ConfigMapOf("shop", checksums.SecretName(0)).Name, "-n", "shop", tenant)).To(MatchRegexp(`Shard: +b `))
		output("uncordon", "a", "-n", "shop", tenant)
		Eventually(func() (testenv.Shares, error) { return fleet.Idle(ctx) }).Should(HaveLen(2))
		Expect(checksums.Verify(ctx, bare.Client, "shop", 5)).To(Succeed())

		for _, name := range fleet.Names() {
			Expect(fleet.Remove(name).Terminate()).To(BeZero())
		}
		Expect(status()).To(And(MatchRegexp(`Sharder: +Down`), MatchRegexp(`Serving: +Unknown`)))

		By("leaving the ring out of a search once its leader Lease has gone to another")
		Expect(output("where", secret, "-n", "shop", tenant)).To(ContainSubstring("SharderDown"))
		for _, successor := range []string{"unsharded-pod_1234", "ringshard:" + checksums.EmbeddedRing} {
			Expect(bare.Kubectl(ctx, "", "patch", "lease", checksums.EmbeddedRing, "-n", "shop", "--type=merge",
				`--patch={"spec":{"holderIdentity":"`+successor+`"}}`)).To(Succeed())
			Expect(failure("where", secret, "-n", "shop", admin)).To(ContainSubstring("there is no ring"))
		}
		Expect(status()).To(MatchRegexp(`Sharder: +Down`))
	})
})
