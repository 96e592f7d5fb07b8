package shard_test

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/pkg/shard"
)

var _ = Describe("A Whole ring", func() {
	var (
		d   *deployment
		all []*corev1.Secret
	)
	BeforeEach(func() {
		d = deploy(inWhole)
		all = d.secrets()
	})

	It("labels nothing, and moves partitions without a list or a second reconcile of what stays", func() {
		d.apply()
		proxy, viaProxy := through()
		d.start("a", d.onSecrets(nil), d.settings, viaProxy)
		b := d.start("b", d.onSecrets(func(ctx context.Context, s *testShard, req ctrl.Request) (ctrl.Result, error) {
			child := &corev1.ConfigMap{ObjectMeta: d.meta(req.Name)}
			return ctrl.Result{}, s.GetClient().Patch(ctx, child, client.RawPatch(types.MergePatchType, []byte(`{"data":{"by":"b"}}`)))
		}), d.settings)
		shares := d.reconciledByHolders(all)
		d.journal.awaitRest()

		var requests notes[string]
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if strings.Contains(r.URL.Path, "/secrets") || strings.Contains(r.URL.Path, "/configmaps") {
				requests.add(r.URL.String())
			}
			next.ServeHTTP(w, r)
		})
		since := d.journal.fromNow()
		b.stop()
		d.reconciledByHolders(all)
		var moved []call
		for p := range shares["b"].All() {
			moved = append(moved, callTo("a", all[p]))
		}
		Consistently(since).Should(ConsistOf(moved))
		Expect(requests.all()).To(BeEmpty())
		Expect(api.Get(ctx, d.key(all[0].Name), all[0])).To(Succeed())
		Expect(all[0].Labels).To(BeEmpty())
	})

	// The old owner's last write comes while the new owner's watches show nothing.
	DescribeTable("shows a new owner the old one's last write", func(write func(context.Context, client.Client, *corev1.ConfigMap) error, crash bool, want string) {
		d.apply()
		oldProxy, viaOld := through()
		var writing atomic.Bool
		var writes notes[string]
		a := d.start("a", d.onSecrets(func(ctx context.Context, s *testShard, req ctrl.Request) (ctrl.Result, error) {
			if child := (&corev1.ConfigMap{}); writing.Load() && !slices.Contains(writes.all(), req.Name) {
				if err := s.GetAPIReader().Get(ctx, req.NamespacedName, child); err != nil {
					return ctrl.Result{}, err
				}
				Expect(write(ctx, s.GetClient(), child)).To(Succeed())
				writes.add(req.Name)
			}
			return ctrl.Result{RequeueAfter: 50 * time.Millisecond}, nil
		}), d.settings, viaOld, shortLease)

		var stalled sync.RWMutex
		proxy, viaProxy := through()
		proxy.Intercept(lateWatches(func() { stalled.RLock(); defer stalled.RUnlock() }))
		var seen notes[string]
		d.start("b", d.onSecrets(func(ctx context.Context, s *testShard, req ctrl.Request) (ctrl.Result, error) {
			if child := (&corev1.ConfigMap{}); slices.Contains(writes.all(), req.Name) {
				err := s.GetClient().Get(ctx, req.NamespacedName, child)
				seen.add(cmp.Or(child.Data["last"], string(apierrors.ReasonForError(err)), "stale"))
			}
			return ctrl.Result{}, nil
		}), d.settings, viaProxy)
		shares := d.settle()
		for p := range shares["b"].All() {
			Eventually(d.journal.last).WithArguments(all[p]).Should(HaveField("Shard", "b"))
		}

		stalled.Lock()
		resume := sync.OnceFunc(stalled.Unlock)
		DeferCleanup(resume)
		// Nor does the old owner see its own writes, so only the answers tell it of them.
		oldProxy.Intercept(lateWatches(func() { stalled.RLock(); defer stalled.RUnlock() }))
		oldProxy.Disconnect()
		writing.Store(true)
		Eventually(writes.all).Should(HaveLen(len(all) / 2))
		if a.forget(); crash {
			oldProxy.Cut()
		} else {
			a.stop()
		}
		d.settle()
		Consistently(seen.all, time.Second).Should(BeEmpty())
		resume()
		Eventually(func() int { return len(seen.all()) }).Should(BeNumerically(">=", len(all)/2))
		Expect(seen.all()).To(HaveEach(want))
	},
		Entry("after a planned move", lastWord, false, "word"),
		Entry("after a crash", lastWord, true, "word"),
		Entry("if that was a deletion", func(ctx context.Context, c client.Client, child *corev1.ConfigMap) error {
			return c.Delete(ctx, child)
		}, false, "NotFound"),
	)

	DescribeTable("opens partitions of a quiet resource that nobody has accounted for", func(more int, bookmarks bool, reads int) {
		workqueue.ParallelizeUntil(ctx, 8, more, func(i int) {
			defer GinkgoRecover()
			create(&corev1.ConfigMap{ObjectMeta: d.meta(fmt.Sprint("more-", i))})
		})
		proxy, viaProxy := through()
		var read atomic.Int32
		streams := streamsLists()
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			switch query := r.URL.Query(); {
			case !strings.HasSuffix(r.URL.Path, "/configmaps"):
			case !query.Has("watch") && !query.Has("limit"), query.Has("sendInitialEvents") && streams:
				read.Add(1)
			case !bookmarks:
				query.Del("allowWatchBookmarks")
				r.URL.RawQuery = query.Encode()
			}
			next.ServeHTTP(w, r)
		})
		d.apply()
		d.start("a", d.onSecrets(nil), d.settings, viaProxy)
		d.reconciledByHolders(all)
		Expect(read.Load()).To(BeEquivalentTo(reads))
	},
		Entry("by comparing its few objects", 0, false, 1),
		Entry("by a bookmark", 200, true, 1),
		Entry("by reading all again, if none comes", 200, false, 2),
	)

	It("opens its partitions when an informer that a barrier waits for is removed", func() {
		d.apply()
		proxy, viaProxy := through()
		never, _ := barrier()
		waiting, markWaiting := barrier()
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if query := r.URL.Query(); strings.HasSuffix(r.URL.Path, "/configmaps") && query.Has("limit") {
				markWaiting()
				<-never
			}
			next.ServeHTTP(w, r)
		})
		a := d.start("a", d.onSecrets(nil), d.settings, viaProxy)
		Eventually(waiting).Should(BeClosed())
		Expect(a.GetCache().RemoveInformer(ctx, &corev1.ConfigMap{})).To(Succeed())
		d.reconciledByHolders(all)
	})

	It("follows the ring's selectors", func() {
		d.spec.Resources[0].ObjectSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"wanted": "yes"}}
		later := create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: d.name + "-later"}})
		outside := create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: later.Name, Name: "s", Labels: map[string]string{"wanted": "yes"}}})
		patch(all[0], `{"metadata":{"labels":{"wanted":"yes"}}}`)
		d.run(d.onSecrets(nil), func(s *shardSettings) { s.manager.Cache.DefaultNamespaces[later.Name] = cache.Config{} })
		d.reconciledAll(all[:1])
		Expect(api.Delete(ctx, all[2])).To(Succeed())
		Consistently(d.journal.all).Should(HaveEach(HaveField("Object", callTo("", all[0]).Object)))

		patch(all[1], `{"metadata":{"labels":{"wanted":"yes"}}}`)
		patch(later, `{"metadata":{"labels":{"test-ring":%q}}}`, d.name)
		d.reconciledAll([]*corev1.Secret{all[1], outside})
	})

	It("goes to Share and back, with shards that are started again", func() {
		d.apply()
		a := d.keepRunning("a", d.onSecrets(nil), d.settings)
		d.keepRunning("b", d.onSecrets(nil), d.settings)
		for _, next := range []struct {
			cache  v1alpha1.Cache
			cached int
		}{{v1alpha1.CacheShare, len(all) / 2}, {v1alpha1.CacheWhole, len(all)}} {
			d.reconciledByHolders(all)
			d.spec.Cache = next.cache
			d.apply()
			Eventually(func() int {
				return len(slices.DeleteFunc(slices.Clone(all), func(secret *corev1.Secret) bool {
					return a.process().GetClient().Get(ctx, d.key(secret.Name), &corev1.Secret{}, shard.CachedOnly) != nil
				}))
			}).Should(Equal(next.cached))
			shares := d.reconciledByHolders(all)
			since := d.journal.fromNow()
			for p, secret := range all {
				touch(&corev1.ConfigMap{ObjectMeta: d.meta(secret.Name)})
				Eventually(since).Should(ContainElement(callTo(shares.Holder(p), secret)))
			}
		}
	})
})

func lastWord(ctx context.Context, c client.Client, child *corev1.ConfigMap) error {
	child.Data = map[string]string{"last": "word"}
	return c.Update(ctx, child)
}
