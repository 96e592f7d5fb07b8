package cli_test

import (
	"net/http"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
)

func (r *ring) labelledSecrets() []corev1.Secret {
	GinkgoHelper()
	var list corev1.SecretList
	Expect(cluster.Client.List(ctx, &list, client.HasLabels{v1alpha1.PartitionLabel(r.Name)})).To(Succeed())
	return list.Items
}

var _ = Describe("unlabel", func() {
	It("waits for the ring and its shards to go, and then finds the label on any resource", func() {
		r := newRing("gone")
		r.fill(3)
		lease := r.join("a", "0-3", "")
		role := &rbacv1.ClusterRole{ObjectMeta: r.meta("not-in-the-spec", 1)}
		role.Labels[v1alpha1.PartitionLabel("gone-not")] = "2"
		create(role)

		Expect(failure("unlabel", "gone")).To(ContainSubstring("ring gone still exists"))
		Expect(r.delete()).To(Succeed())
		Expect(failure("unlabel", "gone")).To(ContainSubstring("shard a is still ending its work"))
		Expect(cluster.Client.Delete(ctx, lease)).To(Succeed())
		for _, flag := range []string{"--dry-run", "--dry-run=Server"} {
			Expect(output("unlabel", "gone", flag)).To(HaveSuffix("Would remove partition.ringshard.dev/gone from 4 objects (dry run).\n"))
		}
		Expect(r.labelledSecrets()).To(HaveLen(3))

		session := start("unlabel", "Gone", "-ojson")
		Expect(succeeded(session)).To(MatchJSON(`{
			"apiVersion": "cli.ringshard.dev/v1alpha1", "kind": "UnlabelReport",
			"ring": "gone", "label": "partition.ringshard.dev/gone", "dryRun": "none", "complete": true, "errors": [],
			"resources": [
				{"group": "", "resource": "secrets", "removed": 3, "failed": 0},
				{"group": "rbac.authorization.k8s.io", "resource": "clusterroles", "removed": 1, "failed": 0}]}`))
		Expect(session.Err).To(gbytes.Say("secrets: 3 so far"))
		Expect(r.labelledSecrets()).To(BeEmpty())
		Expect(cluster.Client.Get(ctx, client.ObjectKey{Name: role.Name}, role)).To(Succeed())
		Expect(role.Labels).To(Equal(map[string]string{"keep": "me", v1alpha1.PartitionLabel("gone-not"): "2"}))
		Expect(output("unlabel", "gone")).To(HavePrefix("Found no object"))
	})

	It("can be interrupted and repeated", func() {
		r := newRing("interrupted")
		r.fill(30)
		Expect(r.delete()).To(Succeed())
		proxy, server := proxied()
		var patches atomic.Int32
		resume := make(chan struct{})
		defer close(resume)
		proxy.Intercept(func(w http.ResponseWriter, req *http.Request, apiServer http.Handler) {
			if req.Method == http.MethodPatch && patches.Add(1) > 10 {
				<-resume
				return
			}
			apiServer.ServeHTTP(w, req)
		})
		session := start("unlabel", r.Name, server)
		Eventually(r.labelledSecrets).Should(HaveLen(20))
		Eventually(session.Interrupt()).Should(gexec.Exit(130))
		Expect(output("unlabel", r.Name)).To(HaveSuffix("from 20 objects.\n"))
		Expect(r.labelledSecrets()).To(BeEmpty())
	})

	It("stops when the ring is made again", func() {
		r := newRing("again")
		r.fill(1)
		Expect(r.delete()).To(Succeed())
		proxy, server := proxied()
		proxy.Intercept(func(w http.ResponseWriter, req *http.Request, apiServer http.Handler) {
			defer GinkgoRecover()
			if req.URL.Path == "/api/v1/secrets" {
				r.ResourceVersion = ""
				create(r.ControllerRing)
			}
			apiServer.ServeHTTP(w, req)
		})
		Expect(failure("unlabel", r.Name, server)).To(ContainSubstring("still exists"))
		Expect(r.labelledSecrets()).To(HaveLen(1))
	})

	It("does what its rights allow, and says that labels may be left", func() {
		r := newRing("partly")
		r.fill(2)
		create(&corev1.ConfigMap{ObjectMeta: r.meta("locked", 0)})
		Expect(r.delete()).To(Succeed())
		user := userWith("tenant",
			rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"list", "patch"}},
			rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"list"}})

		session := start("unlabel", r.Name, user)
		Eventually(session).Should(gexec.Exit(1))
		Expect(session.Out).To(gbytes.Say(`configmaps +0 +1\nsecrets +2 +0\n`))
		Expect(session.Err).To(gbytes.Say(`error: labels may be left.*patching configmaps partly/locked`))
		Expect(r.labelledSecrets()).To(BeEmpty())
		Expect(output("unlabel", r.Name, user, "--resources=Secret, secrets,")).To(HavePrefix("Found no object"))
	})
})
