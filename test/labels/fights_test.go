package labels_test

import (
	"context"
	"slices"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/kube/undone"
)

// enforce is another controller. It updates each object of the list's type that edit changes, and counts that.
func enforce[T client.Object](manager string, list client.ObjectList, edit func(T) bool) *atomic.Int32 {
	GinkgoHelper()
	life, stop := context.WithCancel(ctx)
	watcher, err := cluster.Client.Watch(life, list)
	Expect(err).NotTo(HaveOccurred())
	var edits atomic.Int32
	done := make(chan struct{})
	DeferCleanup(func() { stop(); <-done })
	go func() {
		defer close(done)
		for event := range watcher.ResultChan() {
			// After a conflict, another event comes.
			if obj, ok := event.Object.(T); ok && event.Type != watch.Deleted && edit(obj) && api.Update(life, obj, client.FieldOwner(manager)) == nil {
				edits.Add(1)
			}
		}
	}()
	return &edits
}

func failure(reason string, words ...string) OmegaMatcher {
	matchers := []OmegaMatcher{HaveField("Reason", reason)}
	for _, word := range words {
		matchers = append(matchers, HaveField("Message", ContainSubstring(word)))
	}
	return And(matchers...)
}

var _ = Describe("The sharder", func() {
	It("leaves the EndpointSlice of a Service that is not selected alone", func() {
		needControllers()
		selected := controlling(services, endpointSlices)
		selected.ObjectSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"in": "yes"}}
		all := []*world{newWorld(unsharded), newWorld(unaware, selected)}
		for _, w := range all {
			for _, name := range []string{"no", "yes"} {
				service := &corev1.Service{ObjectMeta: w.meta(name), Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: map[string]string{"app": name}}}
				service.Labels = map[string]string{"in": name}
				create(service)
			}
			w.awaitCount(endpointSlices, 2)
		}
		before := [][]metav1.PartialObjectMetadata{all[0].list(endpointSlices), all[1].list(endpointSlices)}
		applyRings(all...)
		awaitRest()
		for i, w := range all {
			Expect(w.list(endpointSlices)[0]).To(Equal(before[i][0]), w.String())
		}
		w := all[1]
		Expect(w.list(endpointSlices)[1].Labels).To(HaveKeyWithValue(w.label(), w.list(services)[1].Labels[w.label()]))

		By("following a Service out of the selection")
		patch(&corev1.Service{ObjectMeta: w.meta("yes")}, `{"metadata":{"labels":{"in":"no"}}}`)
		Eventually(w.list).WithArguments(endpointSlices).Should(HaveEach(HaveField("Labels", Not(HaveKey(w.label())))))
		awaitRest()
	})

	It("lets a manifest with another object's label be applied, while it is down and later", func() {
		all := []*world{newWorld(unsharded), newWorld(unaware, controlling(secrets)), newWorld(unaware, controlling(secrets, configMaps))}
		applyRings(all...)
		apply := func() {
			for _, w := range all {
				manifest := corev1ac.Secret("app", w.name).WithLabels(map[string]string{w.label(): "1000"}).WithData(map[string][]byte{"a": []byte("b")})
				Expect(api.Apply(ctx, manifest, client.FieldOwner("gitops"))).To(Succeed(), w.String())
			}
		}
		for _, applyOnce := range []func(){func() { withoutSharder(apply) }, apply} {
			applyOnce()
			for _, w := range all[1:] {
				Eventually(w.list).WithArguments(secrets).Should(HaveEach(HaveField("Labels", HaveKeyWithValue(w.label(), w.partitionOf("app")))))
			}
			awaitRest()
		}
	})

	It("accepts what a platform adds to every webhook's namespaceSelector", func() {
		exempt := metav1.LabelSelectorRequirement{Key: "control-plane", Operator: metav1.LabelSelectorOpDoesNotExist}
		has := func(hook admissionv1.MutatingWebhook) bool {
			return slices.ContainsFunc(hook.NamespaceSelector.MatchExpressions, func(e metav1.LabelSelectorRequirement) bool { return e.Key == exempt.Key })
		}
		w := newWorld(unaware, controlling(secrets))
		applyRings(w)
		awaitRest()
		edits := enforce("platform", &admissionv1.MutatingWebhookConfigurationList{}, func(c *admissionv1.MutatingWebhookConfiguration) (changed bool) {
			for _, hook := range c.Webhooks {
				if !has(hook) {
					hook.NamespaceSelector.MatchExpressions, changed = append(hook.NamespaceSelector.MatchExpressions, exempt), true
				}
			}
			return changed
		})
		awaitRest()
		Expect(edits.Load()).To(BeEquivalentTo(2), "one for the ring's configuration, and one for that against copies")

		By("still following an edit of the ring")
		w.spec.NamespaceSelector.MatchLabels = map[string]string{"team": "none"}
		applyRings(w)
		awaitRest()
		Expect(edits.Load()).To(BeEquivalentTo(3))
		found := &admissionv1.MutatingWebhookConfiguration{}
		Expect(api.Get(ctx, client.ObjectKey{Name: "ringshard-" + w.name}, found)).To(Succeed())
		Expect(found.Webhooks[1].NamespaceSelector.MatchLabels).To(HaveKey("team"))
	})

	It("gives up a configuration and a label that another writer undoes, and names it", func() {
		w, unseen := newWorld(unaware, controlling(secrets)), newWorld(unaware, controlling(secrets))
		// The webhook is not called for this namespace, so only the labeller can put a label back.
		unseen.spec.NamespaceSelector.MatchLabels[corev1.LabelMetadataName] = metav1.NamespaceSystem
		applyRings(w, unseen)
		timeouts := enforce("timeout-police", &admissionv1.MutatingWebhookConfigurationList{}, func(c *admissionv1.MutatingWebhookConfiguration) bool {
			changed := c.Name == "ringshard-"+w.name && *c.Webhooks[0].TimeoutSeconds != 1
			c.Webhooks[0].TimeoutSeconds = new(int32(1))
			return changed
		})
		removals := enforce("label-police", &corev1.SecretList{}, func(s *corev1.Secret) bool {
			_, had := s.Labels[unseen.label()]
			s.Labels = nil
			return had
		})
		Expect(api.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "contested"}, Type: "example.com/own"},
			client.FieldOwner("label-police"))).To(Succeed())

		Eventually(w.ready).Should(failure("WebhookConfigurationFailed", "keeps undoing", "timeout-police"))
		Eventually(unseen.ready).Should(failure("LabellingFailed", "kube-system/contested", "keeps undoing", "label-police"))
		awaitRest()
		Expect([]int32{timeouts.Load(), removals.Load()}).To(HaveEach(BeEquivalentTo(undone.Limit)))
	})
})
