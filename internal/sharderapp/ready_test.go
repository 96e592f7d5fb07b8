package sharderapp_test

import (
	"fmt"
	"net/http"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/sharderapp"
	"github.com/ringshard/ringshard/internal/webhook"
)

var _ = Describe("The Ready condition", func() {
	var ns string
	BeforeEach(func() { ns = newNamespace() })

	It("follows a CRD that comes and goes, while the rest of the ring and other rings work", func() {
		custom := newCustomKind()
		r := newRing(custom.controlling(configMaps), secrets.controlling()).create()
		Eventually(r.ready).Should(beUnready(webhook.ReasonUnknownResource, "spec.resources[0]", custom.resource, "CustomResourceDefinition"))
		other := newRing(secrets.controlling()).start()
		secret := secrets.create(ns, generateName)
		Eventually(r.labels(secret)).Should(HaveEach(r.partitionOf(secret)))
		Eventually(other.labels(secret)).Should(HaveEach(other.partitionOf(secret)))

		crd := custom.install(apiextensionsv1.NamespaceScoped)
		main := custom.create(ns)
		child := configMaps.create(ns, ownedBy(main))
		Eventually(r.ready).Should(beReady())
		Expect(r.labels(main, child)()).To(HaveEach(r.partitionOf(main)))

		Expect(k8s.Delete(ctx, crd)).To(Succeed())
		Eventually(r.ready).Should(beUnready(webhook.ReasonUnknownResource))
		Consistently(r.labels(child)).Should(HaveEach(r.partitionOf(main)))
		Expect(other.ready()).To(beReady())

		r.edit(func(s *v1alpha1.ControllerRingSpec) { s.Resources = s.Resources[1:] })
		Eventually(r.ready).Should(beReady())
		Expect(r.status().LabelledResources).To(Equal([]string{"secrets"}))
	})

	DescribeTable("names a mistake in the spec, which costs no object its label", func(mistake func(*v1alpha1.ControllerRingSpec), reason, field string) {
		main := secrets.create(ns)
		child := configMaps.create(ns, ownedBy(main))
		r := newRing(secrets.controlling(configMaps)).start()
		written, right := []int{writtenAt(main), writtenAt(child)}, r.Spec.DeepCopy()
		r.edit(mistake)
		Eventually(r.ready).Should(beUnready(reason, field))
		Expect(r.labelOf(configMaps.create(ns, ownedBy(main), labelled(r.label(), r.partitionOf(main))))).To(Equal(r.partitionOf(main)))
		Consistently(r.labels(main, child)).Should(HaveEach(r.partitionOf(main)))

		r.edit(func(s *v1alpha1.ControllerRingSpec) { *s = *right })
		Eventually(r.ready).Should(beReady())
		Expect([]int{writtenAt(main), writtenAt(child)}).To(Equal(written))
	},
		Entry("a main resource", func(s *v1alpha1.ControllerRingSpec) { s.Resources[0].Resource = "secretz" },
			webhook.ReasonUnknownResource, "secretz"),
		Entry("a controlled resource", func(s *v1alpha1.ControllerRingSpec) { s.Resources[0].ControlledResources[0].Group = "core" },
			webhook.ReasonUnknownResource, "spec.resources[0].controlledResources[0]"),
		Entry("the namespaceSelector", func(s *v1alpha1.ControllerRingSpec) { s.NamespaceSelector = selecting("a b", "c") },
			webhook.ReasonInvalidSelector, "spec.namespaceSelector"),
		Entry("an objectSelector", func(s *v1alpha1.ControllerRingSpec) { s.Resources[0].ObjectSelector = selecting("a", `") || true`) },
			webhook.ReasonInvalidSelector, "spec.resources[0].objectSelector"),
	)

	It("names the RBAC rule to add, and what a removed resource still needs", func() {
		main := secrets.create(ns)
		child := limitRanges.create(ns, ownedBy(main))
		rule := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"limitranges"}, Verbs: []string{"get"}}
		grant(rule)
		r := newRing(secrets.controlling(limitRanges)).create()
		Eventually(r.ready).Should(beUnready(webhook.ReasonMissingRBAC,
			`{apiGroups: [""], resources: ["limitranges"], verbs: [list, watch, patch]}`, v1alpha1.LabelAggregateToSharder))
		Consistently(r.labels(main, child)).Should(HaveEach(none))

		rule.Verbs = []string{"list", "watch", "patch"}
		role := grant(rule)
		Eventually(r.ready).Should(beReady())
		Expect(r.labels(main, child)()).To(HaveEach(r.partitionOf(main)))

		Expect(k8s.Delete(ctx, role)).To(Succeed())
		Eventually(func() error {
			asSharder, err := client.New(sharderConfig, client.Options{Mapper: k8s.RESTMapper()})
			Expect(err).NotTo(HaveOccurred())
			return asSharder.List(ctx, &corev1.LimitRangeList{})
		}).Should(MatchError(ContainSubstring("forbidden")))
		r.edit(func(s *v1alpha1.ControllerRingSpec) { s.Resources[0].ControlledResources = nil })
		Eventually(r.ready).Should(And(beReady(), HaveField("Message", ContainSubstring("limitranges"))))
		grant(rule)
		Eventually(r.labels(child)).Should(HaveEach(none))
		Eventually(r.status).Should(HaveField("LabelledResources", []string{"secrets"}))
	})

	It("names an object whose label cannot be put right, and holds back only its root", func() {
		stuckRoot, other := secrets.create(ns), secrets.create(ns)
		r := newRing(secrets.controlling(configMaps))
		stuck := configMaps.create(ns, ownedBy(stuckRoot), labelled(r.label(), r.otherThan(stuckRoot)))
		policy := &admissionregistrationv1.ValidatingAdmissionPolicy{
			ObjectMeta: metav1.ObjectMeta{Name: unique("frozen")},
			Spec: admissionregistrationv1.ValidatingAdmissionPolicySpec{
				MatchConstraints: &admissionregistrationv1.MatchResources{ResourceRules: []admissionregistrationv1.NamedRuleWithOperations{{
					RuleWithOperations: admissionregistrationv1.RuleWithOperations{
						Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Update},
						Rule:       admissionregistrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"configmaps"}},
					},
				}}},
				Validations: []admissionregistrationv1.Validation{{Expression: fmt.Sprintf("object.metadata.name != %q", stuck.GetName()), Message: "it is frozen"}},
			},
		}
		Expect(k8s.Create(ctx, policy)).To(Succeed())
		Expect(k8s.Create(ctx, &admissionregistrationv1.ValidatingAdmissionPolicyBinding{
			ObjectMeta: metav1.ObjectMeta{Name: policy.Name},
			Spec: admissionregistrationv1.ValidatingAdmissionPolicyBindingSpec{
				PolicyName: policy.Name, ValidationActions: []admissionregistrationv1.ValidationAction{admissionregistrationv1.Deny},
			},
		})).To(Succeed())
		Eventually(func() error { return k8s.Update(ctx, stuck.DeepCopy(), client.DryRunAll) }).ShouldNot(Succeed())

		Eventually(r.create().ready).Should(beUnready(webhook.ReasonLabellingFailed, stuck.GetName(), "it is frozen"))
		Expect(r.labels(stuckRoot, other)()).To(Equal([]string{none, r.partitionOf(other)}))

		Expect(k8s.Delete(ctx, policy)).To(Succeed())
		Eventually(r.ready).Should(beReady())
		Expect(r.labels(stuckRoot, stuck)()).To(HaveEach(r.partitionOf(stuckRoot)))
	})

	It("keeps the labeller and the CA bundle through an edit while discovery fails", func() {
		var down atomic.Bool
		flaky := rest.CopyConfig(sharderConfig)
		flaky.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(req *http.Request) (*http.Response, error) {
				if down.Load() && req.URL.Path == "/apis/"+rbacv1.GroupName {
					return &http.Response{StatusCode: http.StatusServiceUnavailable, Body: http.NoBody}, nil
				}
				return next.RoundTrip(req)
			})
		})
		startSharderWith(flaky)
		r := newRing(secrets.controlling(roles)).start()
		down.Store(true)
		r.edit(func(s *v1alpha1.ControllerRingSpec) { s.MaxPartitionsPerShard = new(int32(7)) })
		Eventually(r.ready).Should(beUnready(webhook.ReasonDiscoveryFailed, rbacv1.GroupName))
		main := secrets.create(ns, generateName)
		Eventually(r.labels(main)).Should(HaveEach(r.partitionOf(main)))

		stale := r.configuration()
		stale.Webhooks[0].ClientConfig.CABundle = nil
		Expect(k8s.Update(ctx, stale)).To(Succeed())
		Eventually(func() []byte { return r.configuration().Webhooks[0].ClientConfig.CABundle }).ShouldNot(BeEmpty())
	})

	It("stays true while a new sharder audits", func() {
		r := newRing(secrets.controlling()).start()
		running.stop()
		waiting := []object{secrets.create(ns), secrets.create(ns)}
		startSharder(func(o *sharderapp.Options) { o.LabelRate = 0.001 })
		Eventually(r.labels(waiting...)).Should(ContainElement(Not(Equal(none))))
		Consistently(r.ready).Should(beReady())
	})
})

var _ = DescribeTable("A ring is Ready only while its leaseNamespace exists", func(cache v1alpha1.Cache) {
	namespace := namespaces.new("")
	r := newRing(nodes.controlling())
	r.Spec.Cache, r.Spec.LeaseNamespace = cache, namespace.GetName()
	Eventually(r.create().ready).Should(beUnready(webhook.ReasonNoLeaseNamespace, namespace.GetName()+" does not exist", "Create it"))

	Expect(k8s.Create(ctx, namespace)).To(Succeed())
	Eventually(r.ready).Should(beReady())
	lease := r.join("a", protocol.Report{Whole: true})
	Eventually(r.table).Should(HaveField("Rows", HaveLen(1)))

	Expect(k8s.Delete(ctx, namespace)).To(Succeed())
	release(lease)
	Eventually(r.ready).Should(beUnready(webhook.ReasonNoLeaseNamespace, "is being deleted"))
}, Entry(nil, v1alpha1.CacheWhole), Entry(nil, v1alpha1.CacheShare))
