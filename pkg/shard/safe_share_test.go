package shard_test

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/pkg/shard"
	"github.com/ringshard/ringshard/test/testenv"
)

func (r *testRing) report(shard string) (protocol.Report, error) {
	reports, err := cluster.Reports(ctx, r.name, r.name)
	if _, found := reports[shard]; !found && err == nil {
		err = fmt.Errorf("shard %s has no Lease", shard)
	}
	return reports[shard], err
}

// cachedObjects reads the metric, which all shards in this process share.
func (r *testRing) cachedObjects(kind string) (int, error) {
	families, err := metrics.Registry.Gather()
	scraped := testenv.Metrics{}
	for _, family := range families {
		scraped[family.GetName()] = family
	}
	return int(scraped.Sum("ringshard_shard_cached_objects", "kind="+kind+",ring="+r.name)), err
}

// inMemory counts the Secrets that the shard has in its cache.
func (s *testShard) inMemory(all []*corev1.Secret) int {
	return len(slices.DeleteFunc(slices.Clone(all), func(secret *corev1.Secret) bool {
		return s.GetClient().Get(ctx, client.ObjectKeyFromObject(secret), &corev1.Secret{}, shard.CachedOnly) != nil
	}))
}

// wholeBecauseOfThisFile matches a report's one line about a type that is held whole.
func wholeBecauseOfThisFile(kind string) OmegaMatcher {
	return MatchRegexp(`^%s: .+ \(.*safe_share_test\.go:\d+\)$`, kind)
}

var _ = Describe("A share", func() {
	wanted := labels.Set{"wanted": "yes"}
	// onlyWanted has the ring select by a label, or with no ring the cache.
	onlyWanted := func(d *deployment) func(*shardSettings) {
		d.spec.Resources[0].ObjectSelector = &metav1.LabelSelector{MatchLabels: wanted}
		return func(s *shardSettings) {
			if d.mode == unsharded {
				s.manager.Cache.ByObject = map[client.Object]cache.ByObject{&corev1.Secret{}: {Label: wanted.AsSelector()}}
			}
		}
	}
	want := func(secret *corev1.Secret) { patch(secret, `{"metadata":{"labels":{"wanted":"yes"}}}`) }

	Describe("loses nothing to a reconciler that deletes what no listed object accounts for", everyWay(func(d *deployment) {
		all := d.secrets()
		var deleted notes[string]
		d.run(d.onSecrets(func(ctx context.Context, s *testShard, _ ctrl.Request) (ctrl.Result, error) {
			list := &corev1.SecretList{}
			if err := s.GetClient().List(ctx, list); err != nil {
				return done(err)
			}
			for _, thing := range all {
				if !slices.ContainsFunc(list.Items, func(listed corev1.Secret) bool { return listed.Name == thing.Name }) {
					deleted.add(thing.Name)
				}
			}
			return done(nil)
		}))
		d.reconciledEverywhere(all)
		d.reconcilesEach(all, func(secret *corev1.Secret) { touch(secret.DeepCopy()) })
		d.journal.awaitRest()
		Expect(distinct(&deleted)).To(BeEmpty())
	}))

	Describe("lets a new owner of another name find an orphan, and hear of it", everyWay(func(d *deployment) {
		all := d.secrets()
		var adopted notes[string]
		d.run(d.onSecrets(func(ctx context.Context, s *testShard, req ctrl.Request) (ctrl.Result, error) {
			heir, list := &corev1.Secret{}, &corev1.ConfigMapList{}
			if err := s.GetClient().Get(ctx, req.NamespacedName, heir); err != nil || heir.Labels["heir"] == "" {
				return done(err)
			}
			if err := s.GetClient().List(ctx, list, client.MatchingLabels{"for": req.Name}); err != nil || len(list.Items) == 0 {
				return ctrl.Result{RequeueAfter: 100 * time.Millisecond}, err
			}
			if orphan := &list.Items[0]; metav1.GetControllerOf(orphan) == nil {
				if err := s.GetClient().Update(ctx, controlledBy(heir, orphan)); err != nil {
					return done(err)
				}
				adopted.add(req.Name)
			}
			return done(nil)
		}))
		d.reconciledEverywhere(all)
		var heirs []*corev1.Secret
		orphans := map[string]client.Object{}
		for _, secret := range all {
			heir := &corev1.Secret{ObjectMeta: d.meta("heir-of-" + secret.Name)}
			heir.Labels, orphans[heir.Name] = map[string]string{"heir": "yes"}, &corev1.ConfigMap{ObjectMeta: d.meta(secret.Name)}
			patch(orphans[heir.Name], `{"metadata":{"ownerReferences":null,"labels":{"for":%q}}}`, heir.Name)
			Expect(api.Delete(ctx, secret)).To(Succeed())
			heirs = append(heirs, create(heir))
		}
		Eventually(adopted.all).Should(HaveLen(len(heirs)))
		d.reconcilesEach(heirs, func(heir *corev1.Secret) { touch(orphans[heir.Name]) })
	}))

	Describe("reconciles a deleted owner when its child goes, unless a ring never selected it", everyWay(func(d *deployment) {
		onlyWanted(d)
		all := d.secrets()
		selected, stranger := all[0], all[1]
		want(selected)
		d.run(d.onSecrets(nil))
		d.reconciledAll(all[:1])
		for _, obj := range []client.Object{stranger, selected} {
			Expect(api.Delete(ctx, obj)).To(Succeed())
		}
		Eventually(func() int { return len(d.journal.of(selected)) }).Should(BeNumerically(">", 1))
		d.journal.awaitRest()
		since := d.journal.fromNow()
		for _, owner := range []client.Object{stranger, selected} {
			Expect(api.Delete(ctx, &corev1.ConfigMap{ObjectMeta: d.meta(owner.GetName())})).To(Succeed())
		}
		Eventually(since).Should(ContainElement(HaveField("Object", callTo("", selected).Object)))
		if d.mode == unsharded {
			Eventually(since).Should(ContainElement(callTo("a", stranger)))
		} else {
			Consistently(d.journal.of).WithArguments(stranger).Should(BeEmpty())
		}
	}))

	Describe("reconciles an object that becomes selected, although For has GenerationChangedPredicate", everyWay(func(d *deployment) {
		all := d.secrets()
		want(all[0])
		d.run(func(s *testShard) error {
			return ctrl.NewControllerManagedBy(s.Manager).For(&corev1.Secret{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
				Complete(s.recorder(&corev1.Secret{}, nil))
		}, onlyWanted(d))
		d.reconciledAll(all[:1])
		Expect(d.journal.all()).To(HaveEach(HaveField("Object", callTo("", all[0]).Object)))
		d.reconcilesEach(all[1:], want)
	}))

	Describe("does not reconcile after a move what the predicate of For no longer accepts", everyWay(func(d *deployment) {
		all := d.secrets()
		setup := func(s *testShard) error {
			return ctrl.NewControllerManagedBy(s.Manager).For(&corev1.Secret{}, builder.WithPredicates(predicate.NewPredicateFuncs(
				func(obj client.Object) bool { return obj.GetAnnotations()["paused"] == "" }))).Complete(s.recorder(&corev1.Secret{}, nil))
		}
		a, _ := d.pod("a", setup), d.pod("b", setup)
		d.reconciledEverywhere(all)
		var active []*corev1.Secret
		var allowed []call
		for p, secret := range all {
			if p%2 == 0 {
				patch(secret, `{"metadata":{"annotations":{"paused":"yes"}}}`)
			} else {
				active, allowed = append(active, secret), append(allowed, callTo("b", secret))
			}
		}
		d.journal.awaitRest()
		since := d.journal.fromNow()
		a.stop()
		for _, secret := range active {
			Eventually(d.journal.last).WithArguments(secret).Should(HaveField("Shard", "b"))
		}
		Consistently(since).Should(HaveEach(BeElementOf(allowed)))
	}))

	Describe("reconciles an object with no label while the sharder is down", everyWay(func(d *deployment) {
		d.run(d.onSecrets(nil))
		d.reconciledAll([]*corev1.Secret{create(&corev1.Secret{ObjectMeta: d.meta("first")})})
		withoutSharder(func() {
			all := d.secrets()
			Expect(all).To(HaveEach(HaveField("Labels", BeEmpty())))
			d.reconciledAll(all)
			d.reconcilesEach(all, func(secret *corev1.Secret) { touch(&corev1.ConfigMap{ObjectMeta: d.meta(secret.Name)}) })
		})
	}))

	Describe("tells no predicate or handler of a deletion when a label is lost or wrong", everyWay(func(d *deployment) {
		all := d.secrets()
		var heard notes[string]
		d.run(func(s *testShard) error {
			return shard.NewControllerManagedBy(s.Manager).For(&corev1.Secret{}).Owns(&corev1.ConfigMap{}).
				WatchesLocal(&corev1.ConfigMap{}, heardBy(&heard)).
				WithEventFilter(predicate.Funcs{DeleteFunc: func(e event.DeleteEvent) bool {
					heard.add("delete " + e.Object.GetName())
					return true
				}}).Complete(s.recorder(&corev1.Secret{}, nil))
		})
		d.reconciledEverywhere(all)
		// The wrong label is that of another shard's partition.
		lost, wrong, deleted, foreign := all[1], all[0], all[2], len(all)-1
		if d.mode != unsharded {
			shares := d.settle()
			for shares.Holder(foreign) == shares.Holder(0) {
				foreign--
			}
		}
		withoutSharder(func() {
			for _, obj := range []client.Object{lost, &corev1.ConfigMap{ObjectMeta: d.meta(lost.Name)}} {
				patch(obj, `{"metadata":{"labels":{%q:null}}}`, d.label())
			}
			for _, obj := range []client.Object{wrong, &corev1.ConfigMap{ObjectMeta: d.meta(wrong.Name)}} {
				patch(obj, `{"metadata":{"labels":{%q:"%d"}}}`, d.label(), foreign)
			}
			d.journal.awaitRest()
		})
		d.reconcilesEach([]*corev1.Secret{lost, wrong}, func(secret *corev1.Secret) { touch(secret) })
		Expect(api.Delete(ctx, deleted)).To(Succeed())
		Eventually(heard.all).Should(ContainElement("delete " + deleted.Name))
		Consistently(distinct[string]).WithArguments(&heard).ShouldNot(ContainElement(And(HavePrefix("delete"), Not(Equal("delete "+deleted.Name)))))
	}))

	Describe("answers a miss in a watched type with no request", everyWay(func(d *deployment) {
		all := d.secrets()
		proxy, viaProxy := through()
		var requests notes[string]
		var gets notes[error]
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if path.Base(r.URL.Path) == "missing" || path.Base(r.URL.Path) == "configmaps" && r.URL.Query().Get("fieldSelector") == "metadata.name=missing" {
				requests.add(r.URL.String())
			}
			next.ServeHTTP(w, r)
		})
		d.run(func(s *testShard) error {
			return ctrl.NewControllerManagedBy(s.Manager).For(&corev1.Secret{}).Watches(&corev1.ConfigMap{}, handler.Funcs{}).
				Complete(s.recorder(&corev1.Secret{}, func(ctx context.Context, s *testShard, _ ctrl.Request) (ctrl.Result, error) {
					gets.add(s.GetClient().Get(ctx, d.key("missing"), &corev1.ConfigMap{}))
					return done(nil)
				}))
		}, viaProxy)
		d.reconciledAll(all)
		Expect(gets.all()).To(HaveEach(MatchError(apierrors.IsNotFound, "IsNotFound")))
		Expect(requests.all()).To(BeEmpty())
	}))

	// Only shard a caches ConfigMaps, so that the metric for them is its own.
	DescribeTable("counts and reports what is really cached", func(m mode, watches bool, children, objects int, whole OmegaMatcher) {
		d := deploy(m)
		all := d.secrets()
		d.run(func(s *testShard) error {
			b := ctrl.NewControllerManagedBy(s.Manager).For(&corev1.Secret{})
			if s.Name() == "a" && watches {
				b.Watches(&corev1.ConfigMap{}, handler.Funcs{})
			} else if s.Name() == "a" {
				b.Owns(&corev1.ConfigMap{})
			}
			return b.Complete(s.recorder(&corev1.Secret{}, nil))
		}, shortLease)
		d.reconciledByHolders(all)
		Eventually(d.cachedObjects).WithArguments("ConfigMap").Should(Equal(children))
		Eventually(d.report).WithArguments("a").Should(And(HaveField("Cached.Objects", BeEquivalentTo(objects)), HaveField("Cached.Whole", whole)))
	},
		Entry("in Share, with Owns", inShare, false, 8, 16, BeEmpty()),
		Entry("in Share, with Watches", inShare, true, 16, 24, wholeBecauseOfThisFile("ConfigMap")),
		Entry("in Whole", inWhole, true, 16, 32, BeEmpty()),
	)

	Describe("after a List", func() {
		var d *deployment
		BeforeEach(func() { d = deploy(inShare) })
		// expectCached waits for a's cache and report to have just so many Secrets, and returns what is reported whole.
		expectCached := func(all []*corev1.Secret, count int) string {
			GinkgoHelper()
			Eventually(d.shards[0].inMemory).WithArguments(all).Should(Equal(count))
			Consistently(d.shards[0].inMemory).WithArguments(all).Should(Equal(count))
			Eventually(d.report).WithArguments("a").Should(HaveField("Cached.Objects", BeEquivalentTo(count)))
			report, err := d.report("a")
			Expect(err).NotTo(HaveOccurred())
			return report.Cached.Whole
		}
		listing := func(opts func(ctrl.Request) client.ListOption) func(*testShard) error {
			return func(s *testShard) error {
				return ctrl.NewControllerManagedBy(s.Manager).For(&corev1.Secret{}).
					Complete(s.recorder(&corev1.Secret{}, func(ctx context.Context, s *testShard, req ctrl.Request) (ctrl.Result, error) {
						return done(s.GetClient().List(ctx, &corev1.SecretList{}, opts(req)))
					}))
			}
		}
		ownNamespace := func(req ctrl.Request) client.ListOption { return client.InNamespace(req.Namespace) }

		It("that is not known to be local, is the whole type, and the report names the line", func() {
			all := d.secrets()
			d.run(listing(ownNamespace), shortLease)
			d.reconciledByHolders(all)
			Expect(expectCached(all, len(all))).To(wholeBecauseOfThisFile("Secret"))
		})

		It("with ThisShard, stays a share", func() {
			all := d.secrets()
			d.run(listing(func(ctrl.Request) client.ListOption { return shard.ThisShard }), shortLease)
			d.reconciledByHolders(all)
			Expect(expectCached(all, len(all)/2)).To(BeEmpty())
		})

		It("of its controller's kind in a handler, stays a share", func() {
			all := d.secrets()
			d.run(func(s *testShard) error {
				return ctrl.NewControllerManagedBy(s.Manager).For(&corev1.Secret{}).
					Watches(&corev1.ServiceAccount{}, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) (reqs []ctrl.Request) {
						list := &corev1.SecretList{}
						if s.GetClient().List(ctx, list) == nil {
							for _, secret := range list.Items {
								reqs = append(reqs, ctrl.Request{NamespacedName: d.key(secret.Name)})
							}
						}
						return reqs
					})).Complete(s.recorder(&corev1.Secret{}, nil))
			}, shortLease)
			d.reconciledByHolders(all)
			shared := &corev1.ServiceAccount{ObjectMeta: d.meta("shared")}
			d.reconcilesEach(all, func(secret *corev1.Secret) {
				if secret == all[0] {
					create(shared)
				}
			})
			Expect(expectCached(all, len(all)/2)).To(BeEmpty())
		})

		It("in the reconcile's own namespace under partitionBy: Namespace, stays a share", func() {
			d.spec.PartitionBy = v1alpha1.PartitionByNamespace
			var all []*corev1.Secret
			for i := range 12 {
				all = append(all, create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: d.namespace(fmt.Sprint(d.name, "-", i)).Name, Name: "tenant"}}))
			}
			d.run(listing(ownNamespace), shortLease, func(s *shardSettings) {
				for _, secret := range all {
					s.manager.Cache.DefaultNamespaces[secret.Namespace] = cache.Config{}
				}
			})
			shares, own := d.settle(), 0
			for _, secret := range all {
				holder := d.holderOf(secret, shares)
				Eventually(d.journal.last).WithArguments(secret).Should(Equal(callTo(holder, secret)))
				if holder == "a" {
					own++
				}
			}
			Expect(expectCached(all, own)).To(BeEmpty())
		})
	})
})
