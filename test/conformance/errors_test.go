package conformance_test

import (
	"context"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// unregistered is in no scheme.
type unregistered struct{ corev1.Secret }

func unserved() client.Object {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "example.com/v1", "kind": "Unserved"}}
}

var _ = describeSubjects("The errors", func(s *subject) {
	Describe("before the start", Ordered, ContinueOnFailure, func() {
		var t *trial
		var outside *kind
		BeforeAll(func() {
			t = s.newTrial()
			t.each(func(k *kind) { k.create("a=1") })
			t.build()
			outside = t.kinds[len(t.kinds)-1]
		})

		It("say that the cache has not started", func() {
			t.each(func(k *kind) {
				for _, reader := range k.readers() {
					k.Expect(k.get(reader, typed, "a")).To(Equal(notStarted))
					k.Expect(k.list(reader, typed)).To(Equal(notStarted))
				}
			})
		})

		It("spare a read that needs no cache", func() {
			t.each(func(k *kind) { k.Expect(k.get(k.client, asUnstructured, "a")).To(Equal(want(k, "a=1"))) })
		})

		It("refuse an informer of a kind that is not served", func() {
			_, err := t.cache.GetInformer(t.ctx, unserved())
			Expect(outcome(err)).To(Equal(want(outside, notServed)))
		})

		It("refuse an index of a kind that is not served", func() {
			Expect(outcome(t.cache.IndexField(t.ctx, unserved(), "name", byName))).To(Equal(want(outside, notServed)))
		})
	})

	It("tell a kind that is not served from a type that is not in the scheme", func() {
		t := s.newTrial()
		t.start()
		for obj, refusal := range map[client.Object]string{unserved(): notServed, &unregistered{}: notInScheme} {
			for _, reader := range t.readers() {
				Expect(outcome(reader.Get(t.ctx, t.kinds[0].key("a"), obj))).To(Equal(refusal))
			}
			_, err := t.cache.GetInformer(t.ctx, obj)
			Expect(outcome(err)).To(Equal(refusal))
		}
		Expect(outcome(t.cache.IndexField(t.ctx, &unregistered{}, "name", byName))).To(Equal(notInScheme))
	})

	It("of a forbidden list go to the watch error handler, and a read times out until it is allowed", func() {
		t := s.newTrial()
		var forbidden sync.Map // Has the descriptions of types as its keys.
		t.options.Cache.DefaultWatchErrorHandler = func(_ context.Context, r *toolscache.Reflector, err error) {
			if apierrors.IsForbidden(err) {
				forbidden.Store(r.TypeDescription(), true)
			}
		}
		t.each(func(k *kind) { k.create("a=1") })
		t.start()
		t.link.forbid(informerPaths)
		t.each(func(k *kind) {
			impatient, cancel := context.WithTimeout(k.ctx, moment)
			defer cancel()
			k.Expect(outcome(k.cache.Get(impatient, k.key("a"), k.object(asUnstructured)))).To(Equal(timesOut))
			k.Eventually(func() bool { _, ok := forbidden.Load(k.gvk.String()); return ok }).Should(BeTrue())
		})
		t.link.forbid(nil)
		t.each(func(k *kind) { k.Expect(k.get(k.cache, asUnstructured, "a")).To(Equal("a=1")) })
	})
})
