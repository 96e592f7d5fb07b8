package sharderapp_test

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/webhook"
)

var _ = Describe("A ring of many resources", func() {
	It("follows an API group that gains CRDs, and keeps one that is being deleted", func() {
		ns, group := newNamespace(), unique("group")+"."+testGroup
		grant(rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{"*"}, Verbs: []string{"*"}})
		gadgets, gizmos := kindOf(group, "Gadget"), kindOf(group, "Gizmo")
		all := gadgets.controlling(configMaps)
		all.Resource = v1alpha1.AllResources
		r := newRing(all).start()
		Expect(r.ready().Message).To(ContainSubstring("no resource yet: " + group))

		crd := gadgets.install(apiextensionsv1.NamespaceScoped)
		gadget := gadgets.create(ns, func(obj object) { obj.SetFinalizers([]string{testGroup + "/hold"}) })
		child := configMaps.create(ns, ownedBy(gadget))
		Eventually(r.labels(gadget, child), 20*time.Second).Should(HaveEach(r.partitionOf(gadget)))
		Eventually(r.ready).Should(And(beReady(), HaveField("Message", Not(ContainSubstring(group)))))

		Expect(k8s.Delete(ctx, crd)).To(Succeed())
		Eventually(func() *metav1.Time { return fetch(gadget).GetDeletionTimestamp() }).ShouldNot(BeNil())
		gizmos.install(apiextensionsv1.ClusterScoped)
		r.awaitWebhook(gizmos.new(""))
		Consistently(r.labels(gadget)).Should(HaveEach(r.partitionOf(gadget)))
		update(gadget, func(obj object) { obj.SetFinalizers(nil) })
		Eventually(r.status).Should(HaveField("LabelledResources", []string{"configmaps", "gizmos." + group}))
	})

	It("takes 1,000 entries with selectors and controlled resources, and no more", func() {
		r := newRing(secrets.controlling(configMaps))
		for i := range 1000 {
			main := kindOf(fmt.Sprintf("g%d.%s", i%50, testGroup), fmt.Sprint("Absent", i)).controlling(configMaps, serviceAccounts)
			main.ObjectSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "a", Operator: metav1.LabelSelectorOpExists}}}
			r.Spec.Resources = append(r.Spec.Resources, main)
		}
		Expect(k8s.Create(ctx, r.DeepCopy(), client.DryRunAll)).To(MatchError(ContainSubstring("at most 1000")))
		r.Spec.Resources = r.Spec.Resources[:1000]
		Eventually(r.create().ready).Should(beUnready(webhook.ReasonUnknownResource, "absent0s"))
		r.awaitWebhook(secrets.new("default"))
	})
})
