package conformance_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var _ = describeSubjects("The selection", func(s *subject) {
	valueIs := func(value string) labels.Selector { return labels.SelectorFromSet(labels.Set{valueLabel: value}) }
	// twoNamespaces gives each kind a=1 and b=2 in its namespace, and c=1 and d=2 elsewhere.
	twoNamespaces := func() *trial {
		t := s.newTrial()
		t.each(func(k *kind) {
			k.create("a=1", "b=2")
			k.createNamespace(k.elsewhere())
			k.createIn(k.elsewhere(), "c=1")
			k.createIn(k.elsewhere(), "d=2")
		})
		return t
	}
	firstNamespaces := func(t *trial) map[string]cache.Config {
		namespaces := map[string]cache.Config{}
		for _, k := range t.kinds {
			namespaces[k.namespace] = cache.Config{}
		}
		return namespaces
	}

	Describe("by DefaultNamespaces", Ordered, ContinueOnFailure, func() {
		var t *trial
		BeforeAll(func() {
			t = twoNamespaces()
			t.options.Cache.DefaultNamespaces = firstNamespaces(t)
			t.start()
		})

		It("hides other namespaces from lists and handlers", func() {
			t.each(func(k *kind) {
				k.awaitList("a=1 b=2")
				k.Eventually(k.events.listen(typed).registration.HasSynced).Should(BeTrue())
				k.createIn(k.elsewhere(), "e=1")
				k.create("f=1")
				k.Eventually(k.events.all).Should(ConsistOf("initial a=1", "initial b=2", "add f=1"))
			})
		})

		It("makes a read of another namespace an error", func() {
			t.each(func(k *kind) {
				unknown := ContainSubstring("unknown namespace for the cache")
				for _, reader := range k.readers() {
					k.Expect(reader.Get(k.ctx, client.ObjectKey{Namespace: k.elsewhere(), Name: "c"}, k.object(typed))).To(MatchError(unknown))
					k.Expect(k.list(reader, typed, client.InNamespace(k.elsewhere()))).To(unknown)
				}
			})
		})
	})

	It("can have a label selector for each namespace of a type", func() {
		t := twoNamespaces()
		t.byObject(func(k *kind) cache.ByObject {
			return cache.ByObject{Namespaces: map[string]cache.Config{
				k.namespace: {LabelSelector: valueIs("1")}, k.elsewhere(): {LabelSelector: valueIs("2")},
			}}
		})
		t.start()
		t.each(func(k *kind) { k.awaitList("a=1 d=2") })
	})

	It("can have a field selector for a type, beside the default label selector", func() {
		t := twoNamespaces()
		t.options.Cache.DefaultLabelSelector = valueIs("1")
		t.byObject(func(*kind) cache.ByObject {
			return cache.ByObject{Field: fields.OneTermNotEqualSelector("metadata.name", "a")}
		})
		t.start()
		t.each(func(k *kind) { k.awaitList("c=1") })
	})

	Describe("by a type's label selector", Ordered, ContinueOnFailure, func() {
		var t *trial
		BeforeAll(func() {
			t = s.newTrial()
			t.options.Cache.DefaultLabelSelector = valueIs("out")
			t.byObject(func(*kind) cache.ByObject { return cache.ByObject{Label: valueIs("in")} })
			t.each(func(k *kind) { k.create("a=in", "b=out", "hidden=out") })
			t.start()
		})

		It("shows an object that enters as added, and one that leaves as deleted", func() {
			t.each(func(k *kind) {
				k.events.listen(typed).await("initial a=in")
				k.set("b", "in")
				k.set("a", "out")
				k.events.await("initial a=in", "add b=in", "delete a=in")
				k.awaitList("b=in")
			})
		})

		It("hides an object from Get", func() {
			t.each(func(k *kind) {
				k.Expect(k.get(k.cache, typed, "hidden")).To(Equal(notFound))
				k.Expect(k.get(k.client, typed, "hidden")).To(Equal(want(k, notFound)))
			})
		})
	})
})
