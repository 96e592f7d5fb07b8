package conformance_test

import (
	"maps"
	"reflect"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// shareMemory reports whether two typed objects have the very same map of labels.
func shareMemory(a, b client.Object) bool {
	return reflect.ValueOf(a.GetLabels()).Pointer() == reflect.ValueOf(b.GetLabels()).Pointer()
}

var _ = describeSubjects("A read", func(s *subject) {
	Describe("of a running cache", Ordered, ContinueOnFailure, func() {
		var t *trial
		BeforeAll(func() {
			t = s.newTrial()
			t.each(func(k *kind) {
				k.create("a=1", "b=1", "c=2")
				k.createNamespace(k.elsewhere())
				k.createIn(k.elsewhere(), "d=1")
			})
			t.start()
		})
		eachReader := func(body func(*kind, client.Reader)) {
			t.each(func(k *kind) {
				for _, reader := range k.readers() {
					body(k, reader)
				}
			})
		}
		listC := func(k *kind, reader client.Reader, f form, opts ...client.ListOption) client.Object {
			items, err := k.items(reader, f, append(opts, client.MatchingLabels{valueLabel: "2"})...)
			k.Expect(items, err).To(HaveLen(1))
			return items[0]
		}

		It("gives every form, with its group, version and kind", func() {
			eachReader(func(k *kind, reader client.Reader) {
				for _, f := range []form{typed, asUnstructured, asMetadata} {
					k.Expect(k.list(reader, f)).To(Equal("a=1 b=1 c=2 d=1"))
					for _, obj := range []client.Object{k.mustGet(reader, f, "c"), listC(k, reader, f)} {
						k.Expect(describe(obj)).To(Equal("c=2"))
						k.Expect(obj.GetObjectKind().GroupVersionKind()).To(Equal(k.gvk))
					}
					k.Expect(k.get(reader, f, "missing")).To(Equal(notFound))
				}
			})
		})

		It("shows only the labels that the object was given", func() {
			eachReader(func(k *kind, reader client.Reader) {
				for _, obj := range []client.Object{k.mustGet(reader, typed, "c"), listC(k, reader, typed)} {
					k.Expect(slices.Sorted(maps.Keys(obj.GetLabels()))).To(ConsistOf(valueLabel))
				}
			})
		})

		It("selects by labels and by namespace", func() {
			t.each(func(k *kind) {
				k.awaitList("a=1 b=1 d=1", client.MatchingLabels{valueLabel: "1"})
				k.awaitList("", client.HasLabels{"absent"})
				k.awaitList("d=1", client.InNamespace(k.elsewhere()))
				k.awaitList("a=1 b=1", client.InNamespace(k.namespace), client.MatchingLabels{valueLabel: "1"})
			})
		})

		It("stops at a limit, and cannot continue", func() {
			eachReader(func(k *kind, reader client.Reader) {
				k.Expect(k.items(reader, typed, client.InNamespace(k.namespace), client.Limit(2))).To(HaveLen(2))
				k.Expect(k.list(reader, typed, client.InNamespace(k.namespace), client.MatchingLabels{valueLabel: "2"}, client.Limit(1))).To(Equal("c=2"))
				list := k.emptyList(typed)
				k.Expect(reader.List(k.ctx, list, client.Limit(1))).To(Succeed())
				k.Expect(list.GetContinue()).To(Equal("continue-not-supported"))
				k.Expect(reader.List(k.ctx, list, client.Continue(list.GetContinue()))).To(MatchError(ContainSubstring("not supported by the cache")))
			})
		})

		It("returns a copy", func() {
			eachReader(func(k *kind, reader client.Reader) {
				k.mustGet(reader, typed, "c").GetLabels()[valueLabel] = "changed after Get"
				listC(k, reader, typed).GetLabels()[valueLabel] = "changed after List"
				k.Expect(k.get(reader, typed, "c")).To(Equal("c=2"))
			})
		})

		It("returns the cache's own object with UnsafeDisableDeepCopy", func() {
			eachReader(func(k *kind, reader client.Reader) {
				own := k.mustGet(reader, typed, "c", client.UnsafeDisableDeepCopy)
				k.Expect(shareMemory(own, listC(k, reader, typed, client.UnsafeDisableDeepCopy))).To(BeTrue())
				k.Expect(shareMemory(own, listC(k, reader, typed))).To(BeFalse())
			})
		})
	})

	It("returns the cache's own object with DefaultUnsafeDisableDeepCopy", func() {
		t := s.newTrial()
		t.options.Cache.DefaultUnsafeDisableDeepCopy = new(true)
		t.each(func(k *kind) { k.create("a=1") })
		t.start()
		t.each(func(k *kind) {
			k.Expect(shareMemory(k.mustGet(k.cache, typed, "a"), k.mustGet(k.client, typed, "a"))).To(BeTrue())
		})
	})

	It("is complete as soon as WaitForCacheSync returns", func() {
		t := s.newTrial()
		t.each(func(k *kind) { k.create("a=1") })
		// This draws out the time that a shard takes to join.
		t.link.forbid(leasePaths)
		t.launch()
		defer t.link.forbid(nil)
		Expect(t.cache.WaitForCacheSync(t.ctx)).To(BeTrue())
		t.each(func(k *kind) { k.Expect(k.list(k.cache, typed)).To(Equal(want(k, "a=1"))) })
	})
})
