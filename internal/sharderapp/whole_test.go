package sharderapp_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/kube/undone"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/webhook"
)

func (r ring) table() *protocol.Table {
	GinkgoHelper()
	obj := &v1alpha1.RingAssignment{}
	Expect(client.IgnoreNotFound(k8s.Get(ctx, client.ObjectKeyFromObject(r), obj))).To(Succeed())
	return protocol.ParseTable(obj)
}

func (r ring) setCache(cache v1alpha1.Cache) {
	GinkgoHelper()
	r.edit(func(s *v1alpha1.ControllerRingSpec) { s.Cache = cache })
}

func (r ring) message(condition string) func() string {
	return func() string {
		if c := meta.FindStatusCondition(r.status().Conditions, condition); c != nil {
			return string(c.Status) + " " + c.Reason + ": " + c.Message
		}
		return ""
	}
}

// join makes the Lease of a shard that never reports again.
func (r ring) join(name string, report protocol.Report) *coordinationv1.Lease {
	GinkgoHelper()
	Eventually(r.table).Should(HaveField("UID", Not(BeEmpty())))
	report.Table, report.DrainSeconds = r.table().UID, 10
	lease, obj := protocol.Lease{
		Namespace: r.Spec.LeaseNamespace, Name: protocol.LeaseName(r.Name, name), Ring: r.Name, Shard: name,
		Holder: name, Duration: 2 * time.Minute, Report: report,
	}, &coordinationv1.Lease{}
	lease.WriteTo(obj)
	Expect(k8s.Create(ctx, obj)).To(Succeed())
	return obj
}

func release(lease *coordinationv1.Lease) {
	GinkgoHelper()
	lease.Spec.HolderIdentity = nil
	Expect(k8s.Update(ctx, lease)).To(Succeed())
}

var _ = Describe("Cache Whole", func() {
	var ns string
	BeforeEach(func() { ns = newNamespace() })

	It("is the default, and is Ready with no webhook, labels or rights, but not with a typing error", func() {
		main := limitRanges.create(ns)
		r := newRing(limitRanges.controlling())
		r.Spec.Cache = ""
		Expect(r.start().configuration()).To(BeNil())
		Eventually(r.table).Should(HaveField("Whole", true))
		Expect(r.labels(main)()).To(HaveEach(none))
		Expect(r.status().LabelledResources).To(BeEmpty())

		r.edit(func(s *v1alpha1.ControllerRingSpec) { s.Resources[0].Resource = "limitrangez" })
		Eventually(r.ready).Should(beUnready(webhook.ReasonUnknownResource, "limitrangez"))
	})

	It("labels as for Share until the table has changed, and then cleans up", func() {
		root := secrets.create(ns)
		r := newRing(secrets.controlling(configMaps), configMaps.controlling()).start()
		run := r.join("run", protocol.Report{})
		Eventually(r.table).Should(HaveField("Rows", HaveLen(1)))

		r.setCache(v1alpha1.CacheWhole)
		Eventually(r.message(v1alpha1.ConditionBalanced)).Should(ContainSubstring("none of those available can serve Whole: run"))
		Eventually(r.ready).Should(beReady())
		r.awaitWebhook(secrets.new(ns))
		child := configMaps.create(ns, ownedBy(root))
		Expect(r.labelOf(child)).To(Equal(r.partitionOf(root)))
		Consistently(r.labels(root, child)).Should(HaveEach(r.partitionOf(root)))

		release(run)
		Eventually(r.table).Should(HaveField("Whole", true))
		Eventually(r.configuration).Should(BeNil())
		Eventually(r.labels(root, child)).Should(HaveEach(none))
		Eventually(r.status).Should(HaveField("LabelledResources", BeEmpty()))
		Expect(r.ready()).To(beReady())
	})

	It("goes to Share only once labelled, and leaves labels that it may not remove", func() {
		main := limitRanges.create(ns)
		r := newRing(limitRanges.controlling())
		r.Spec.Cache = v1alpha1.CacheWhole
		Eventually(r.start().table).Should(HaveField("Whole", true))
		r.setCache(v1alpha1.CacheShare)
		Eventually(r.ready).Should(beUnready(webhook.ReasonMissingRBAC))
		Consistently(r.table).Should(HaveField("Whole", true))

		role := grant(rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"limitranges"}, Verbs: []string{"*"}})
		Eventually(r.table).Should(HaveField("Whole", false))
		Expect(r.labels(main)()).To(HaveEach(r.partitionOf(main)))

		Expect(k8s.Delete(ctx, role)).To(Succeed())
		asSharder, err := client.New(sharderConfig, client.Options{Mapper: k8s.RESTMapper()})
		Expect(err).NotTo(HaveOccurred())
		Eventually(func() error { return asSharder.List(ctx, &corev1.LimitRangeList{}) }).Should(MatchError(ContainSubstring("forbidden")))
		r.setCache(v1alpha1.CacheWhole)
		Eventually(r.ready).Should(And(beReady(), HaveField("Message", ContainSubstring("removing the label from limitranges"))))
		Expect(r.labels(main)()).To(HaveEach(r.partitionOf(main)))
	})

	It("goes to Share and back many times in a row, and takes that for no fight", func() {
		main := secrets.create(ns)
		r := newRing(secrets.controlling())
		r.Spec.Cache, r.Spec.NamespaceSelector = v1alpha1.CacheWhole, only(ns)
		r.start()
		for range undone.Limit + 2 {
			r.setCache(v1alpha1.CacheShare)
			Eventually(r.ready).Should(HaveField("Reason", BeElementOf(webhook.ReasonLabelled, webhook.ReasonWebhookFailed, webhook.ReasonLabellingFailed)))
			Expect(r.ready()).To(beReady())
			Expect(r.labels(main)()).To(HaveEach(r.partitionOf(main)))
			Eventually(r.status).Should(HaveField("Cache", v1alpha1.CacheShare))

			r.setCache(v1alpha1.CacheWhole)
			Eventually(r.status).Should(And(HaveField("Cache", v1alpha1.CacheWhole), HaveField("LabelledResources", BeEmpty())))
			Expect(r.labels(main)()).To(HaveEach(none))
		}
	})

	It("grants only to shards that can serve it, and keeps a sharder from dropping the mode under them", func() {
		r := newRing(secrets.controlling())
		r.Spec.Cache = v1alpha1.CacheWhole
		r.start().join("run", protocol.Report{})
		Eventually(r.message(v1alpha1.ConditionBalanced)).Should(ContainSubstring("cannot serve cache Whole, and get no partitions: run"))
		Expect(r.message(v1alpha1.ConditionServing)()).To(HavePrefix("False NoShards"))

		r.join("library", protocol.Report{Whole: true, Serves: protocol.NewServes(r.Generation, nil, []string{"secrets"})})
		Eventually(r.message(v1alpha1.ConditionServing)).Should(And(HavePrefix("False ControllerMissing"), ContainSubstring("library (secrets)")))
		table := r.table()
		Expect(table.Rows).To(ConsistOf(HaveField("Shard", "library")))

		table.Whole = false
		Expect(k8s.Update(ctx, table.Object())).To(MatchError(ContainSubstring("cannot change while a shard has partitions")))
	})
})
