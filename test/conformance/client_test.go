package conformance_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/test/testenv"
)

var _ = describeSubjects("The client", func(s *subject) {
	// startBehind starts the trial, and then calls read while its caches have a=1 and the API server
	// has a=2 and b=2.
	startBehind := func(t *trial, read func(*kind)) {
		GinkgoHelper()
		t.each(func(k *kind) { k.create("a=1") })
		t.start()
		t.each(func(k *kind) {
			k.Expect(k.get(k.cache, typed, "a")).To(Equal("a=1"))
			k.Expect(k.get(k.cache, asUnstructured, "a")).To(Equal("a=1"))
			// In Share the first list starts another watch.
			k.Expect(k.list(k.cache, typed, client.InNamespace(k.namespace))).To(Equal("a=1"))
			k.Expect(k.list(k.cache, asUnstructured, client.InNamespace(k.namespace))).To(Equal("a=1"))
		})
		t.link.withoutWatches(func() {
			t.each(func(k *kind) {
				k.set("a", "2")
				k.create("b=2")
				read(k)
			})
		})
	}
	getAndList := func(k *kind, f form) string {
		return k.get(k.client, f, "a") + ", " + k.list(k.client, f, client.InNamespace(k.namespace))
	}
	const cached, live = "a=1, a=1", "a=2, a=2 b=2"

	It("reads typed objects from the cache, even one that is not there yet", func() {
		startBehind(s.newTrial(), func(k *kind) {
			k.Expect(getAndList(k, typed)).To(Equal(cached))
			k.Expect(k.get(k.client, typed, "b")).To(Equal(want(k, notFound)))
			k.Expect(k.get(k.mgr.GetAPIReader(), typed, "a")).To(Equal("a=2"))
		})
	})

	It("reads unstructured objects from the API server", func() {
		startBehind(s.newTrial(), func(k *kind) { k.Expect(getAndList(k, asUnstructured)).To(Equal(want(k, live))) })
	})

	It("reads unstructured objects from the cache with Cache.Unstructured", func() {
		t := s.newTrial()
		t.options.Client.Cache = &client.CacheOptions{Unstructured: true}
		startBehind(t, func(k *kind) { k.Expect(getAndList(k, asUnstructured)).To(Equal(cached)) })
	})

	It("reads the types in Cache.DisableFor from the API server", func() {
		t := s.newTrial()
		t.options.Client.Cache = &client.CacheOptions{}
		for _, k := range t.kinds {
			t.options.Client.Cache.DisableFor = append(t.options.Client.Cache.DisableFor, k.object(typed))
		}
		startBehind(t, func(k *kind) { k.Expect(getAndList(k, typed)).To(Equal(want(k, live))) })
	})

	It("waits for its own write with Cache.EnableReadYourWritesConsistency", func() {
		options := testenv.ReadYourWrites(Skip)
		t := s.newTrial()
		t.options.Client.Cache = options
		startBehind(t, func(k *kind) {
			k.Expect(k.client.Patch(k.ctx, k.named("a"), setValue("3"))).To(Succeed())
			impatient, cancel := context.WithTimeout(k.ctx, moment)
			defer cancel()
			k.Expect(outcome(k.client.Get(impatient, k.key("a"), k.object(typed)))).To(Equal(want(k, timesOut)))
		})
	})
})
