package conformance_test

import (
	"errors"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func transform(change func(client.Object) error) toolscache.TransformFunc {
	return func(item any) (any, error) { return item, change(item.(client.Object)) }
}

// rewriting replaces one value, so that it does no harm to run it twice, as client-go may.
func rewriting(from, to string) toolscache.TransformFunc {
	return transform(func(obj client.Object) error {
		if labels := obj.GetLabels(); labels[valueLabel] == from {
			labels[valueLabel] = to
			obj.SetLabels(labels)
		}
		return nil
	})
}

var _ = describeSubjects("A transform", func(s *subject) {
	It("by default applies to what is listed and watched, in every form", func() {
		t := s.newTrial()
		t.options.Cache.DefaultTransform = rewriting("raw", "default")
		t.each(func(k *kind) { k.create("a=raw") })
		t.start()
		t.each(func(k *kind) {
			k.events.listen(typed).await("initial a=default")
			k.create("b=raw")
			k.remove("a")
			k.events.await("initial a=default", "add b=default", "delete a=default")
			k.awaitList("b=default")
			k.Expect(k.list(k.cache, asUnstructured)).To(Equal("b=default"))
			k.Expect(k.list(k.cache, asMetadata)).To(Equal("b=default"))
		})
	})

	It("for one type replaces the default", func() {
		t := s.newTrial()
		t.options.Cache.DefaultTransform = rewriting("other", "default")
		t.byObject(func(k *kind) cache.ByObject { return cache.ByObject{Transform: rewriting("raw", string(k.role))} })
		t.each(func(k *kind) { k.create("a=raw", "b=other") })
		t.start()
		t.each(func(k *kind) { k.awaitList("a=" + string(k.role) + " b=other") })
	})

	Describe("that strips metadata", Ordered, ContinueOnFailure, func() {
		var t *trial
		BeforeAll(func() {
			t = s.newTrial()
			t.options.Cache.DefaultTransform = transform(func(obj client.Object) error {
				obj.SetLabels(nil)
				obj.SetResourceVersion("")
				obj.SetManagedFields(nil)
				return nil
			})
			t.each(func(k *kind) { k.create("a=1") })
			t.start()
		})

		It("leaves a cache that follows changes", func() {
			t.each(func(k *kind) {
				k.Expect(k.mustGet(k.cache, typed, "a").GetManagedFields()).To(BeEmpty())
				k.create("b=1")
				k.awaitList("a= b=")
				k.remove("b")
				k.awaitList("a=")
			})
		})

		It("can drop every label", func() {
			t.each(func(k *kind) {
				k.Expect(k.mustGet(k.cache, typed, "a").GetLabels()).To(BeEmpty())
			})
		})

		It("can drop the resource version", func() {
			t.each(func(k *kind) {
				dropped := k.mustGet(k.cache, typed, "a").GetResourceVersion() == ""
				k.Expect(dropped).To(Equal(want(k, true)))
			})
		})
	})

	// It spares the typed form, which the controllers need in order to start.
	failing := transform(func(obj client.Object) error {
		if _, ok := obj.(*unstructured.Unstructured); ok && obj.GetLabels()[valueLabel] == "bad" {
			return errors.New("the transform has failed")
		}
		return nil
	})

	It("that fails on an event loses only that event", func() {
		t := s.newTrial()
		t.options.Cache.DefaultTransform = failing
		t.start()
		t.each(func(k *kind) {
			k.events.listen(asUnstructured)
			k.create("a=1")
			k.events.await("add a=1")
			k.create("b=bad")
			k.remove("b")
			k.create("c=1")
			k.expectWhether(want(k, true), func() bool { return k.list(k.cache, asUnstructured) == "a=1 c=1" }, 2*moment)
		})
	})

	It("that fails on the initial list loses only that object", func() {
		metrics, err := cluster.Metrics(ctx)
		Expect(err).NotTo(HaveOccurred())
		if !metrics.StreamsLists() {
			Skip("a stock informer never syncs then, unless its list is streamed")
		}
		t := s.newTrial()
		t.options.Cache.DefaultTransform = failing
		t.each(func(k *kind) { k.create("a=1", "b=bad") })
		t.start()
		t.each(func(k *kind) {
			defer k.remove("b")
			informer := k.informer(asUnstructured, cache.BlockUntilSynced(false))
			k.expectWhether(want(k, true), func() bool { return informer.HasSynced() && k.list(k.cache, asUnstructured) == "a=1" }, 2*moment)
		})
	})
})
