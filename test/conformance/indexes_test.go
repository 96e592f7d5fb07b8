package conformance_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func byValue(obj client.Object) []string { return []string{obj.GetLabels()[valueLabel]} }
func byName(obj client.Object) []string  { return []string{obj.GetName()} }

func (k *kind) index(f form, field string, extract client.IndexerFunc) error {
	return k.mgr.GetFieldIndexer().IndexField(k.ctx, k.object(f), field, extract)
}

var _ = describeSubjects("An index", func(s *subject) {
	Describe("of a running cache", Ordered, ContinueOnFailure, func() {
		var t *trial
		BeforeAll(func() {
			t = s.newTrial()
			t.build()
			t.each(func(k *kind) {
				k.create("a=1", "b=1", "c=2")
				k.createNamespace(k.elsewhere())
				k.createIn(k.elsewhere(), "d=1")
				k.Expect(k.index(typed, "early", byValue)).To(Succeed())
			})
			Expect(t.mgr.GetFieldIndexer().IndexField(ctx, &networkingv1.IngressClass{}, "early", byValue)).To(Succeed())
			t.start()
		})

		It("finds objects in one namespace, or in all", func() {
			t.each(func(k *kind) {
				k.awaitList("a=1 b=1 d=1", client.MatchingFields{"early": "1"})
				k.awaitList("a=1 b=1", client.MatchingFields{"early": "1"}, client.InNamespace(k.namespace))
				k.awaitList("", client.MatchingFields{"early": "2"}, client.InNamespace(k.elsewhere()))
			})
		})

		It("finds objects that have no namespace", func() {
			name := t.shard.Name
			Expect(api.Create(ctx, &networkingv1.IngressClass{
				ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{valueLabel: name}},
				Spec:       networkingv1.IngressClassSpec{Controller: "example.com/conformance"},
			})).To(Succeed())
			for _, reader := range t.readers() {
				Eventually(func() ([]networkingv1.IngressClass, error) {
					list := &networkingv1.IngressClassList{}
					err := reader.List(t.ctx, list, client.MatchingFields{"early": name})
					return list.Items, err
				}).Should(ConsistOf(HaveField("Name", name)))
				Expect(reader.Get(t.ctx, client.ObjectKey{Namespace: "ignored", Name: name}, &networkingv1.IngressClass{})).To(Succeed())
			}
		})

		It("can be added late, and combined with another and with labels", func() {
			t.each(func(k *kind) {
				k.Expect(k.index(typed, "late", byName)).To(Succeed())
				k.awaitList("b=1", client.MatchingFields{"late": "b"})
				k.awaitList("b=1", client.MatchingFields{"late": "b", "early": "1"})
				k.awaitList("", client.MatchingFields{"late": "b", "early": "2"})
				k.awaitList("", client.MatchingFields{"late": "b"}, client.MatchingLabels{valueLabel: "2"})
			})
		})

		It("can be added to the informer", func() {
			t.each(func(k *kind) {
				k.Expect(k.informer(typed).AddIndexers(toolscache.Indexers{"field:raw": func(obj any) ([]string, error) {
					return []string{client.ObjectKeyFromObject(obj.(client.Object)).String()}, nil
				}})).To(Succeed())
				k.awaitList("c=2", client.MatchingFields{"raw": "c"}, client.InNamespace(k.namespace))
			})
		})

		It("belongs to one form of its type", func() {
			t.each(func(k *kind) {
				k.Expect(k.list(k.cache, asMetadata, client.MatchingFields{"early": "2"})).To(Equal(noIndex))
				k.Expect(k.index(asMetadata, "early", byName)).To(Succeed())
				k.Expect(k.list(k.cache, asMetadata, client.MatchingFields{"early": "c"})).To(Equal("c=2"))
			})
		})

		It("cannot be added twice", func() {
			t.each(func(k *kind) {
				k.Expect(outcome(k.index(typed, "early", byName))).To(Equal(want(k, indexConflict)))
				k.awaitList("c=2", client.MatchingFields{"early": "2"})
			})
		})

		It("is needed for a field selector, which must be exact", func() {
			t.each(func(k *kind) {
				k.awaitList(noIndex, client.MatchingFields{"metadata.name": "a"})
				k.awaitList("error: non-exact field matches are not supported by the cache",
					client.MatchingFieldsSelector{Selector: fields.OneTermNotEqualSelector("early", "1")})
			})
		})

		It("follows changes", func() {
			t.each(func(k *kind) {
				k.set("a", "2")
				k.remove("b")
				k.create("e=1")
				k.awaitList("d=1 e=1", client.MatchingFields{"early": "1"})
				k.awaitList("a=2 c=2", client.MatchingFields{"early": "2"})
			})
		})
	})
})
