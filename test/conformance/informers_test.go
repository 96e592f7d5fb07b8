package conformance_test

import (
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var _ = describeSubjects("An informer", func(s *subject) {
	Describe("with ReaderFailOnMissingInformer", Ordered, ContinueOnFailure, func() {
		var t *trial
		BeforeAll(func() {
			t = s.newTrial()
			t.options.Cache.ReaderFailOnMissingInformer = true
			t.each(func(k *kind) { k.create("a=1") })
			t.start()
		})

		It("is started by GetInformer, and by no read", func() {
			t.each(func(k *kind) {
				k.Expect(k.get(k.cache, asUnstructured, "a")).To(Equal(notCached))
				k.Expect(k.list(k.cache, asUnstructured)).To(Equal(notCached))
				k.Expect(k.get(k.client, asMetadata, "a")).To(Equal(notCached))
				k.informer(asUnstructured)
				k.Expect(k.get(k.cache, asUnstructured, "a")).To(Equal("a=1"))
			})
		})

		It("is started by IndexField", func() {
			t.each(func(k *kind) {
				k.Expect(k.index(asMetadata, "name", byName)).To(Succeed())
				k.Expect(k.get(k.cache, asMetadata, "a")).To(Equal(want(k, "a=1")))
			})
		})
	})

	It("is started by a GetInformer that comes before the start", func() {
		t := s.newTrial()
		t.options.Cache.ReaderFailOnMissingInformer = true
		t.build()
		t.each(func(k *kind) {
			k.create("a=1")
			k.informer(asMetadata)
		})
		t.start()
		t.each(func(k *kind) { k.Expect(k.get(k.cache, asMetadata, "a")).To(Equal(want(k, "a=1"))) })
	})

	Describe("that is removed", Ordered, ContinueOnFailure, func() {
		var t *trial
		BeforeAll(func() {
			t = s.newTrial()
			t.each(func(k *kind) { k.create("a=1") })
			t.start()
			t.each(func(k *kind) {
				k.Expect(k.index(asUnstructured, "name", byName)).To(Succeed())
				k.Expect(k.list(k.cache, asUnstructured, client.MatchingFields{"name": "a"})).To(Equal("a=1"))
				k.events.listen(asUnstructured).await("initial a=1")
				k.Expect(k.cache.RemoveInformer(k.ctx, k.object(asUnstructured))).To(Succeed())
				k.Expect(k.cache.RemoveInformer(k.ctx, k.object(asUnstructured))).To(Succeed())
			})
		})

		It("says that it has stopped", func() {
			t.each(func(k *kind) { k.expectWhether(want(k, true), k.events.informer.IsStopped, moment) })
		})

		It("is started anew by a read, without its handlers and indexes", func() {
			t.each(func(k *kind) {
				k.Expect(k.list(k.cache, asUnstructured, client.MatchingFields{"name": "a"})).To(Equal(noIndex))
				k.create("b=1")
				k.Eventually(func() string { return k.list(k.cache, asUnstructured) }).Should(Equal("a=1 b=1"))
				k.awaitList("a=1 b=1")
				k.Consistently(k.events.all).Should(HaveExactElements("initial a=1"))
			})
		})
	})

	It("is made by the cache's NewInformer", func() {
		t := s.newTrial()
		var made atomic.Bool
		t.options.Cache.NewInformer = func(
			lw toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers,
		) toolscache.SharedIndexInformer {
			made.Store(true)
			return toolscache.NewSharedIndexInformer(lw, example, resync, indexers)
		}
		mgr, err := s.newManager(t.program)
		main := t.kinds[0]
		Expect(err).NotTo(HaveOccurred())
		Expect(mgr.GetCache().GetInformer(t.ctx, main.object(typed))).NotTo(BeNil())
		Expect(made.Load()).To(BeTrue())
	})
})
