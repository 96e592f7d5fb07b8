package sharderapp_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/webhook"
)

var _ = Describe("The webhook", func() {
	var (
		ns string
		r  ring
	)
	BeforeEach(func() {
		ns = newNamespace()
		r = newRing(secrets.controlling(configMaps))
		r.Spec.NamespaceSelector = only(ns)
		r.start().awaitWebhook(secrets.new(ns))
	})

	It("labels a main object and its child as they are created", func() {
		main := secrets.create(ns)
		Expect(r.labelOf(main)).To(Equal(r.partitionOf(main)))
		Expect(r.labelOf(configMaps.create(ns, ownedBy(main), generateName, labelled("app", "x")))).To(Equal(r.partitionOf(main)))
		Expect(r.labelOf(configMaps.create(ns))).To(Equal(none))
		Consistently(r.count(labellerPatches)).Should(BeZero())
	})

	It("replaces or removes a copied label", func() {
		main := secrets.new(ns)
		labelled(r.label(), r.otherThan(main))(main)
		Expect(r.labelOf(create(main))).To(Equal(r.partitionOf(main)))

		copied := labelled(r.label(), "7")
		Consistently(r.labels(configMaps.create(ns, copied))).Should(HaveEach("7"), "it has no owner, and something may select it")
		child := configMaps.create(ns, ownedBy(main), labelled(r.label(), r.otherThan(main)))
		Eventually(r.labels(child)).Should(HaveEach(r.partitionOf(main)))
		Expect(r.labelOf(secrets.create(ns, copied, generateName))).To(Equal(none), "it has no name")
		Expect(r.labelOf(secrets.create(newNamespace(), copied))).To(Equal(none), "its namespace is not selected")
	})

	It("undoes an update that edits or drops the label", func() {
		main := secrets.create(ns)
		for _, obj := range []object{main, configMaps.create(ns, ownedBy(main))} {
			for _, value := range []string{r.otherThan(main), "", "abc", none} {
				Expect(r.labelOf(update(obj, labelled(r.label(), value)))).To(Equal(r.partitionOf(main)))
			}
		}
	})

	It("follows a change of owner, and leaves an orphan as it is written", func() {
		main, child := secrets.create(ns), configMaps.create(ns, ownedBy(secrets.create(ns)))
		Expect(r.labelOf(update(child, ownedBy(main)))).To(Equal(r.partitionOf(main)))
		Expect(r.labelOf(update(child, orphaned))).To(Equal(r.partitionOf(main)))
		Expect(r.labelOf(update(child, labelled(r.label(), none)))).To(Equal(none))
	})

	It("is not called for an ordinary update, a new child that has its label, or for the labeller's patches", func() {
		main := secrets.create(ns)
		objects := []object{main, configMaps.create(ns, ownedBy(main)), configMaps.create(ns)}
		calls := r.count(webhookRequests)()
		configMaps.create(ns, ownedBy(main), labelled(r.label(), r.partitionOf(main)))
		for _, obj := range objects {
			update(obj, labelled("app", "x"), func(obj object) { obj.SetAnnotations(map[string]string{"a": "b"}) })
		}
		Expect(r.count(webhookRequests)()).To(Equal(calls))

		generated := secrets.create(ns, generateName)
		Eventually(r.labels(generated)).Should(HaveEach(r.partitionOf(generated)))
		Expect(r.count(webhookRequests)()).To(Equal(calls + 1))
		Expect(r.count(webhookMisses)()).To(BeZero())
	})

	It("leaves a GitOps tool nothing to fight over", func() {
		manifest := secrets.new(ns, labelled("app", "x"))
		apply := func() {
			Expect(k8s.Apply(ctx, client.ApplyConfigurationFromUnstructured(manifest.DeepCopy()), client.FieldOwner("gitops"))).To(Succeed())
		}
		replace := func() { Expect(k8s.Update(ctx, manifest.DeepCopy(), client.FieldOwner("gitops"))).To(Succeed()) }
		apply()
		DeferCleanup(func() error { return k8s.Delete(ctx, manifest) })
		replace()
		apply()
		written := writtenAt(manifest)
		for range 3 {
			replace()
			apply()
		}
		Consistently(writtenAt).WithArguments(manifest).Should(Equal(written))
		Expect(r.labels(manifest)()).To(HaveEach(r.partitionOf(manifest)))
		Expect(r.count(labellerPatches)()).To(BeZero())
	})

	It("has its configuration put right, and removed with the ring", func() {
		original := r.configuration()
		edited := original.DeepCopy()
		edited.Labels = nil
		edited.Webhooks[0].FailurePolicy = new(admissionregistrationv1.Fail)
		edited.Webhooks = edited.Webhooks[:1]
		Expect(k8s.Update(ctx, edited)).To(Succeed())
		Eventually(r.configuration).Should(And(HaveField("Webhooks", original.Webhooks), HaveField("Labels", original.Labels)))

		Expect(k8s.Delete(ctx, original)).To(Succeed())
		Eventually(r.configuration).ShouldNot(BeNil())
		restored := r.configuration()
		Expect(restored.Webhooks).To(Equal(original.Webhooks))
		Consistently(r.configuration).Should(Equal(restored))

		main := secrets.create(ns)
		Eventually(r.labels(main)).Should(HaveEach(r.partitionOf(main)))
		Expect(k8s.Delete(ctx, r.ControllerRing)).To(Succeed())
		Eventually(r.configuration).Should(BeNil())
		Consistently(r.labels(main)).Should(HaveEach(r.partitionOf(main)))
	})

	It("has its configuration removed if the ring went while the sharder was down", func() {
		foreign := &admissionregistrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: webhook.ConfigurationName(unique("foreign"))}}
		Expect(k8s.Create(ctx, foreign)).To(Succeed())
		running.stop()
		Expect(k8s.Delete(ctx, r.ControllerRing)).To(Succeed())
		startSharder()
		Eventually(r.configuration).Should(BeNil())
		Expect(k8s.Delete(ctx, foreign)).To(Succeed())
	})
})
