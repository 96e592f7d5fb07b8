package sharderapp_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strconv"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/sharderapp"
)

var _ = Describe("The labeller", func() {
	var ns string
	BeforeEach(func() { ns = newNamespace() })

	It("labels every scope of kind: before the ring, after it, with generateName and after an outage", func() {
		custom := newCustomKind()
		custom.install(apiextensionsv1.ClusterScoped)
		builders := []func() object{
			func() object { return secrets.new(ns) },
			func() object { return namespaces.new("") },
			func() object { return nodes.new("") },
			func() object { return clusterRoles.new("") },
			func() object { return custom.new("") },
			func() object { return newCustomKind().definition(apiextensionsv1.NamespaceScoped) },
		}
		r := newRing(secrets.controlling(configMaps), namespaces.controlling(configMaps), nodes.controlling(configMaps),
			clusterRoles.controlling(configMaps), custom.controlling(configMaps), crds.controlling(configMaps))
		families := func(builders []func() object, options ...option) (made [][]object) {
			for _, build := range builders {
				main := build()
				for _, o := range options {
					o(main)
				}
				made = append(made, []object{create(main), configMaps.create(ns, ownedBy(main))})
			}
			return made
		}

		before := families(builders)
		r.start().awaitWebhook(nodes.new(""))
		for _, family := range before {
			Expect(r.labels(family...)()).To(HaveEach(r.partitionOf(family[0])), family[0].GetKind())
		}
		for _, family := range families(builders) {
			Expect([]string{r.labelOf(family[0]), r.labelOf(family[1])}).To(HaveEach(r.partitionOf(family[0])), family[0].GetKind())
			Expect(r.labelOf(update(family[0], labelled(r.label(), none)))).To(Equal(r.partitionOf(family[0])), family[0].GetKind())
		}
		// A CustomResourceDefinition's name cannot be generated.
		for _, family := range families(builders[:len(builders)-1], generateName) {
			Eventually(r.labels(family...)).Should(HaveEach(r.partitionOf(family[0])), family[0].GetKind())
		}

		running.stop()
		unseen := families(builders)
		startSharder()
		for _, family := range unseen {
			Eventually(r.labels(family...)).Should(HaveEach(r.partitionOf(family[0])), family[0].GetKind())
			Expect(writtenAt(family[1])).To(BeNumerically("<", writtenAt(family[0])))
		}
	})

	It("labels more than a page of objects, children first, each with one patch", func() {
		const count = 520
		r := newRing(serviceAccounts.controlling(configMaps))
		r.Spec.NamespaceSelector = only(ns)
		main := serviceAccounts.create(ns)
		template := configMaps.new(ns, ownedBy(main))
		workqueue.ParallelizeUntil(ctx, 8, count, func(i int) {
			defer GinkgoRecover()
			child := template.DeepCopy()
			child.SetName(fmt.Sprint("child-", i))
			Expect(k8s.Create(ctx, child)).To(Succeed())
		})
		DeferCleanup(func() error { return k8s.DeleteAllOf(ctx, &corev1.ConfigMap{}, client.InNamespace(ns)) })
		r.start()

		var children corev1.ConfigMapList
		Expect(k8s.List(ctx, &children, client.InNamespace(ns), client.MatchingLabels{r.label(): r.partitionOf(main)})).To(Succeed())
		Expect(children.Items).To(HaveLen(count))
		mainWritten := writtenAt(main)
		Expect(children.Items).To(HaveEach(HaveField("ResourceVersion", WithTransform(strconv.Atoi, BeNumerically("<", mainWritten)))))
		Expect(r.count(labellerPatches)()).To(BeEquivalentTo(count + 1))
		Expect(r.count(labellerAudits)()).To(BeEquivalentTo(1))
	})

	It("keeps the webhook from labelling an updated main object ahead of its children", func() {
		startSharder(func(o *sharderapp.Options) { o.LabelRate = 0.001 })
		main := secrets.create(ns)
		children := []object{configMaps.create(ns, ownedBy(main)), configMaps.create(ns, ownedBy(main))}
		r := newRing(secrets.controlling(configMaps))
		r.Spec.NamespaceSelector, r.Spec.Resources[0].ObjectSelector = only(ns), selecting("pool", "a")
		r.create().awaitWebhook(secrets.new(ns, labelled("pool", "a")))
		Eventually(r.ready).Should(beReady())
		Expect(r.labels(children...)()).To(HaveEach(none), "their owner is not selected")

		Expect(r.labelOf(update(main, labelled("pool", "a")))).To(Equal(none))
		Eventually(r.labels(children...)).Should(ConsistOf(none, r.partitionOf(main)), "the rate allows one patch")
		Expect(r.labelOf(update(main, labelled(r.label(), r.partitionOf(main))))).To(Equal(none))
		Consistently(r.labels(main)).Should(HaveEach(none))

		startSharder()
		Eventually(r.labels(main, children[0], children[1])).Should(HaveEach(r.partitionOf(main)))
	})

	It("puts right what is written while the webhook is unreachable, and counts it", func() {
		startSharder(withoutWebhook)
		r := newRing(secrets.controlling(configMaps)).start()
		main := secrets.create(ns)
		child, stray := configMaps.create(ns, ownedBy(main), labelled(r.label(), "abc")), configMaps.create(ns, labelled(r.label(), "7"))
		Expect(r.labelOf(main)).To(Equal(none))
		want := []string{r.partitionOf(main), r.partitionOf(main), "7"}
		Eventually(r.labels(main, child, stray)).Should(Equal(want))
		Eventually(r.count(webhookMisses)).Should(BeEquivalentTo(1))

		update(main, labelled(r.label(), r.otherThan(main)))
		update(child, labelled(r.label(), none))
		Eventually(r.labels(main, child, stray)).Should(Equal(want))
	})

	It("labels an object that changes between every read and patch", func() {
		main := secrets.create(ns)
		restless := rest.CopyConfig(sharderConfig)
		restless.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(req *http.Request) (*http.Response, error) {
				if req.Method == http.MethodPatch && path.Base(req.URL.Path) == main.GetName() {
					touch := fmt.Appendf(nil, `{"metadata":{"annotations":{"touched":%q}}}`, rand.Text())
					if err := k8s.Patch(ctx, main.DeepCopy(), client.RawPatch(types.MergePatchType, touch)); err != nil {
						return nil, err
					}
				}
				return next.RoundTrip(req)
			})
		})
		startSharderWith(restless)
		r := newRing(secrets.controlling()).start()
		Expect(r.labels(main)()).To(HaveEach(r.partitionOf(main)))
		Expect(fetch(main).GetAnnotations()).To(HaveKey("touched"))
	})

	It("audits again when a watch has expired", func() {
		expire := make(chan struct{})
		var expired atomic.Bool
		lagging := rest.CopyConfig(sharderConfig)
		lagging.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(req *http.Request) (*http.Response, error) {
				if path.Base(req.URL.Path) == "secrets" && req.URL.Query().Has("watch") && !expired.Swap(true) {
					select {
					case <-expire:
					case <-req.Context().Done():
					}
					return &http.Response{StatusCode: http.StatusGone, Body: http.NoBody}, nil
				}
				return next.RoundTrip(req)
			})
		})
		startSharderWith(lagging)
		r := newRing(secrets.controlling()).start()
		unseen := secrets.create(ns, generateName)
		close(expire)
		Eventually(r.labels(unseen)).Should(HaveEach(r.partitionOf(unseen)))
		Eventually(r.count(labellerAudits)).Should(BeEquivalentTo(2))
	})

	It("labels objects in the namespaces that the webhook skips", func() {
		r := newRing(secrets.controlling()).start().awaitWebhook(secrets.new(ns))
		misses := r.count(webhookMisses)()
		for _, skipped := range []string{metav1.NamespaceSystem, corev1.NamespaceNodeLease, sharderapp.DefaultOptions().Namespace} {
			main := secrets.create(skipped)
			Expect(r.labelOf(main)).To(Equal(none))
			Eventually(r.labels(main)).Should(HaveEach(r.partitionOf(main)))
		}
		Expect(r.count(webhookMisses)()).To(Equal(misses))
	})

	It("follows a namespace into and out of the selector", func() {
		value := unique("team")
		namespace := namespaces.create("")
		main, node := secrets.create(namespace.GetName()), nodes.create("")
		child, namespaceChild := configMaps.create(namespace.GetName(), ownedBy(main)), configMaps.create(namespace.GetName(), ownedBy(namespace))
		r := newRing(secrets.controlling(configMaps), namespaces.controlling(configMaps), nodes.controlling())
		r.Spec.NamespaceSelector = selecting("team", value)
		r.start()
		all := r.labels(main, child, namespace, namespaceChild)
		Expect(all()).To(HaveEach(none))
		Expect(r.labels(node)()).To(HaveEach(r.partitionOf(node)), "the selector tests no other cluster-scoped kind")

		update(namespace, labelled("team", value))
		Eventually(all).Should(Equal([]string{r.partitionOf(main), r.partitionOf(main), r.partitionOf(namespace), r.partitionOf(namespace)}))
		Expect(writtenAt(child)).To(BeNumerically("<", writtenAt(main)))
		Expect(writtenAt(namespaceChild)).To(BeNumerically("<", writtenAt(namespace)))

		update(namespace, labelled("team", none))
		Eventually(all).Should(Equal([]string{none, r.partitionOf(main), none, r.partitionOf(namespace)}))
	})

	It("moves an object between two rings that split a resource by objectSelector", func() {
		a, b := newRing(secrets.controlling()), newRing(secrets.controlling())
		a.Spec.Resources[0].ObjectSelector, b.Spec.Resources[0].ObjectSelector = selecting("pool", "a"), selecting("pool", "b")
		a.start().awaitWebhook(secrets.new(ns, labelled("pool", "a")))
		b.start().awaitWebhook(secrets.new(ns, labelled("pool", "b")))
		main := secrets.create(ns, labelled("pool", "a"))
		Expect([]string{a.labelOf(main), b.labelOf(main)}).To(Equal([]string{a.partitionOf(main), none}))
		Expect(a.labelOf(update(main, labelled("pool", "b")))).To(Equal(none))
		Eventually(b.labels(main)).Should(HaveEach(b.partitionOf(main)))
	})

	It("labels a resource that is added, and unlabels one that is removed, also while it was down", func() {
		main, account := secrets.create(ns), serviceAccounts.create(ns)
		child := configMaps.create(ns, ownedBy(main))
		r := newRing(secrets.controlling(), serviceAccounts.controlling()).start()
		Expect(r.labels(child)()).To(HaveEach(none))

		r.edit(func(s *v1alpha1.ControllerRingSpec) {
			s.Resources = []v1alpha1.RingResource{secrets.controlling(configMaps)}
		})
		Eventually(r.ready).Should(beReady())
		Expect(r.labels(main, child, account)()).To(Equal([]string{r.partitionOf(main), r.partitionOf(main), none}))
		Expect(r.status().LabelledResources).To(Equal([]string{"configmaps", "secrets"}))

		running.stop()
		r.edit(func(s *v1alpha1.ControllerRingSpec) {
			s.Resources = []v1alpha1.RingResource{serviceAccounts.controlling(configMaps)}
		})
		startSharder()
		Eventually(r.ready).Should(beReady())
		Expect(r.labels(main, child, account)()).To(Equal([]string{none, r.partitionOf(main), r.partitionOf(account)}))
	})

	It("relabels for a ring that is made again with another partition count", func() {
		r := newRing(secrets.controlling(configMaps))
		main := secrets.new(ns)
		for slices.Contains([]string{"0", "1", "2"}, r.partitionOf(main)) {
			main = secrets.new(ns)
		}
		child := configMaps.create(ns, ownedBy(create(main)))
		again := ring{r.DeepCopy()}
		again.Spec.Partitions = 3
		Expect(k8s.Delete(ctx, r.start().ControllerRing)).To(Succeed())

		again.start()
		Expect(again.labels(main, child)()).To(HaveEach(again.partitionOf(main)))
		Expect(writtenAt(child)).To(BeNumerically("<", writtenAt(main)))
		Expect(again.configuration().OwnerReferences).To(ConsistOf(HaveField("UID", again.UID)))
	})

	It("keeps a Namespace and all in it together with partitionBy Namespace", func() {
		namespace := namespaces.create("")
		in := namespace.GetName()
		before := []object{namespace, secrets.create(in), configMaps.create(in)}
		r := newRing(namespaces.controlling(), secrets.controlling(configMaps), nodes.controlling())
		r.Spec.PartitionBy = v1alpha1.PartitionByNamespace
		r.start().awaitWebhook(secrets.new(in))
		Expect(r.labels(before...)()).To(HaveEach(r.partitionOf(namespace)))
		Expect(r.labelOf(secrets.create(in, generateName))).To(Equal(r.partitionOf(namespace)))
		node := nodes.create("")
		Expect(r.labelOf(node)).To(Equal(r.partitionOf(node)))
	})

	It("writes nothing when a backup is restored, children first and with other UIDs", func() {
		r := newRing(secrets.controlling(configMaps, serviceAccounts))
		r.Spec.NamespaceSelector = only(ns)
		r.start().awaitWebhook(secrets.new(ns))
		main := secrets.new(ns)
		saved := labelled(r.label(), r.partitionOf(main))
		saved(main)
		middle := serviceAccounts.new(ns, ownedBy(main), saved)
		restored := []object{configMaps.create(ns, ownedBy(middle), saved), create(middle), create(main)}
		Consistently(r.labels(restored...)).Should(HaveEach(r.partitionOf(main)))
		Expect(r.count(labellerPatches)()).To(BeZero())
	})
})
