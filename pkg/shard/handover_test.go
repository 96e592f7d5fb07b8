package shard_test

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/pkg/shard"
)

// isList reports whether r lists objects of some partitions, which a shard's check of its rights does not.
func isList(r *http.Request, resource string) bool {
	query := r.URL.Query()
	return strings.HasSuffix(r.URL.Path, "/"+resource) && !query.Has("watch") && strings.Contains(query.Get("labelSelector"), "in (")
}

// partitionsOf returns the partitions whose label a request selects.
func (r *testRing) partitionsOf(req *http.Request) (selected partition.Set) {
	selector, err := labels.Parse(req.URL.Query().Get("labelSelector"))
	for p := range int(r.spec.Partitions) {
		if err == nil && selector.Matches(labels.Set{r.label(): strconv.Itoa(p)}) {
			selected = selected.Union(partition.Of(p))
		}
	}
	return selected
}

// cached returns the names of the shard's own objects, without making it cache any other.
func cached(s *testShard, list client.ObjectList) func() ([]string, error) {
	return func() (names []string, err error) {
		err = s.GetClient().List(ctx, list, shard.ThisShard, client.InNamespace(s.ring().name))
		switch list := list.(type) {
		case *corev1.SecretList:
			for _, item := range list.Items {
				names = append(names, item.Name)
			}
		case *corev1.ConfigMapList:
			for _, item := range list.Items {
				names = append(names, item.Name)
			}
		}
		return names, err
	}
}

func namesIn(all []*corev1.Secret, partitions partition.Set) (names []string) {
	for p := range partitions.All() {
		names = append(names, all[p].Name)
	}
	return names
}

func drainTimeout(d time.Duration) func(*shardSettings) {
	return func(s *shardSettings) { s.DrainTimeout = d }
}

var _ = Describe("A hand-over", inBothModes(func(m mode) {
	var (
		ring *testRing
		all  []*corev1.Secret
	)
	BeforeEach(func() {
		ring = newRing(m, resource(secrets, configMaps))
		all = ring.secrets()
		ring.apply()
	})
	allRunning := func() {
		GinkgoHelper()
		Eventually(ring.journal.all).Should(And(HaveLen(len(all)), HaveEach(HaveField("Running", true))))
	}

	m.itInShare("lists and reconciles only what moves, and leaves each cache with its own share", func() {
		proxy, viaProxy := through()
		// A leaver may free its partitions in several reports, so it is what the lists have together that counts.
		var listed notes[string]
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if isList(r, "secrets") {
				for p := range ring.partitionsOf(r).All() {
					listed.add(fmt.Sprint(p, " at ", r.URL.Query().Get("resourceVersion")))
				}
			}
			next.ServeHTTP(w, r)
		})
		a := ring.start("a", secretsController(nil), viaProxy)
		ring.reconciledByHolders(all)
		Expect(ring.journal.all()).To(HaveLen(len(all)), "a Secret and its ConfigMap make one reconcile")

		since := ring.journal.fromNow()
		b := ring.start("b", secretsController(nil))
		shares := ring.reconciledByHolders(all)
		for _, s := range []*testShard{a, b} {
			Eventually(cached(s, &corev1.SecretList{})).Should(ConsistOf(namesIn(all, shares[s.Name()])))
			Eventually(cached(s, &corev1.ConfigMapList{})).Should(ConsistOf(namesIn(all, shares[s.Name()])))
			for p, secret := range all {
				Expect(s.Holds(secret)).To(Equal(shares[s.Name()].Has(p)))
			}
		}

		b.stop()
		ring.reconciledByHolders(all)
		var moves []call
		for p := range shares["b"].All() {
			moves = append(moves, callTo("b", all[p]), callTo("a", all[p]))
		}
		Consistently(since).Should(ConsistOf(moves))
		var gained []string
		for _, set := range []partition.Set{partition.First(len(all)), shares["b"]} {
			for p := range set.All() {
				gained = append(gained, fmt.Sprint(p, " at "))
			}
		}
		Expect(listed.all()).To(ConsistOf(gained))
	})

	It("waits for a reconcile in flight, which still sees its children, and delays no other partition", func() {
		finish := map[string]<-chan struct{}{}
		release := make([]func(), len(all))
		for p, secret := range all {
			finish[secret.Name], release[p] = barrier()
		}
		var childrenLost notes[string]
		ring.start("a", secretsController(func(ctx context.Context, s *testShard, req ctrl.Request) (ctrl.Result, error) {
			<-finish[req.Name]
			if s.GetClient().Get(ctx, req.NamespacedName, &corev1.ConfigMap{}, shard.CachedOnly) != nil || ctx.Err() != nil {
				childrenLost.add(req.Name)
			}
			return ctrl.Result{}, nil
		}), drainTimeout(time.Minute))
		allRunning()

		ring.start("b", secretsController(nil))
		Eventually(func() int { return ring.granted("a").Len() }).Should(Equal(len(all) / 2))
		Consistently(ring.granted).WithArguments("b").Should(BeZero())

		revoked := partition.First(len(all)).Minus(ring.granted("a"))
		var slow int
		for slow = range revoked.All() {
			break
		}
		for p := range all {
			if p != slow {
				release[p]()
			}
		}
		Eventually(ring.granted).WithArguments("b").Should(Equal(revoked.Minus(partition.Of(slow))))
		Consistently(ring.journal.last).WithArguments(all[slow]).Should(HaveField("Shard", "a"))

		release[slow]()
		ring.reconciledByHolders(all)
		Expect(childrenLost.all()).To(BeEmpty())
	})

	It("cancels a reconcile at the shutdown signal, lets it write until it returns, and shows the write to the next owner", func() {
		finish, release := barrier()
		var failures notes[error]
		var cancelled notes[string]
		a := ring.start("a", secretsController(func(ctx context.Context, s *testShard, req ctrl.Request) (ctrl.Result, error) {
			<-ctx.Done()
			cancelled.add(req.Name)
			<-finish
			ctx = context.WithoutCancel(ctx)
			child := &corev1.ConfigMap{}
			failures.add(s.GetClient().Get(ctx, req.NamespacedName, child))
			child.Data = map[string]string{"last": "word"}
			failures.add(s.GetClient().Update(ctx, child))
			return ctrl.Result{}, nil
		}), drainTimeout(time.Minute))
		allRunning()
		a.cancel()
		Eventually(cancelled.all, 10*time.Second).Should(HaveLen(len(all)), "long before the drain timeout")
		Eventually(a.Holds).WithArguments(all[0]).Should(BeFalse())

		var seen notes[string]
		ring.start("b", secretsController(func(ctx context.Context, s *testShard, req ctrl.Request) (ctrl.Result, error) {
			child := &corev1.ConfigMap{}
			failures.add(s.GetClient().Get(ctx, req.NamespacedName, child, shard.CachedOnly))
			seen.add(child.Data["last"])
			return ctrl.Result{}, nil
		}))
		Consistently(a.done).ShouldNot(BeClosed())
		release()
		a.stop()
		ring.reconciledByHolders(all)
		Expect(failures.all()).To(HaveEach(Succeed()))
		Expect(seen.all()).To(HaveEach("word"))
	})

	m.itInShare("opens a partition only when every type is loaded, and then reconciles a deletion seen meanwhile", func() {
		proxy, viaProxy := through()
		proceed, release := barrier()
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if isList(r, "configmaps") {
				<-proceed
			}
			next.ServeHTTP(w, r)
		})
		a := ring.start("a", secretsController(nil), viaProxy)
		Eventually(cached(a, &corev1.SecretList{})).Should(HaveLen(len(all)))
		Expect(api.Delete(ctx, all[0])).To(Succeed())
		Eventually(cached(a, &corev1.SecretList{})).Should(HaveLen(len(all) - 1))
		Consistently(ring.journal.all).Should(BeEmpty())
		release()
		Eventually(ring.journal.last).WithArguments(all[0]).Should(HaveField("Gone", true))
		ring.reconciledByHolders(all[1:])
	})

	It("puts a user's change before the objects that it replays", func() {
		proceed, release := barrier()
		a := ring.start("a", func(s *testShard) error {
			return shard.NewControllerManagedBy(s.Manager).For(&corev1.Secret{}).Complete(
				s.recorder(&corev1.Secret{}, func(context.Context, *testShard, ctrl.Request) (ctrl.Result, error) {
					<-proceed
					return ctrl.Result{}, nil
				}))
		})
		Eventually(ring.journal.all).Should(HaveLen(1))
		urgent := create(&corev1.Secret{ObjectMeta: ring.meta("urgent")})
		Eventually(cached(a, &corev1.SecretList{})).Should(ContainElement("urgent"))
		Consistently(ring.journal.all).Should(HaveLen(1))
		release()
		Eventually(ring.journal.all).Should(HaveLen(len(all) + 1))
		Expect(ring.journal.all()[1].Object).To(Equal(callTo("a", urgent).Object))
	})

	It("replays first the objects that changed last, or whose children did", func() {
		touch(all[9])
		touch(&corev1.ConfigMap{ObjectMeta: ring.meta(all[4].Name)})
		touch(all[12])
		ring.start("a", func(s *testShard) error {
			return shard.NewControllerManagedBy(s.Manager).
				For(&corev1.Secret{}).Owns(&corev1.ConfigMap{}).Complete(s.recorder(&corev1.Secret{}, nil))
		})
		ring.reconciledByHolders(all)
		Expect(ring.journal.all()[:3]).To(HaveExactElements(callTo("a", all[12]), callTo("a", all[4]), callTo("a", all[9])))
	})

	It("is put off by a reconcile that outlasts the drain timeout, whose context and writes go on", func() {
		finish, release := barrier()
		defer release()
		var writes notes[error]
		ring.start("a", secretsController(func(ctx context.Context, s *testShard, req ctrl.Request) (ctrl.Result, error) {
			<-finish
			writes.add(s.GetClient().Create(ctx, &corev1.ServiceAccount{ObjectMeta: ring.meta(req.Name)}, client.DryRunAll))
			return ctrl.Result{}, nil
		}), drainTimeout(time.Second), shortLease)
		allRunning()
		ring.start("b", secretsController(nil))
		Eventually(ring.pinning).WithArguments("a").Should(HaveField("Pinned", Not(BeZero())))
		Expect(ring.granted("b")).To(BeZero())
		release()
		ring.reconciledByHolders(all)
		Expect(len(writes.all())).To(BeNumerically(">=", len(all)))
		Expect(writes.all()).To(HaveEach(Succeed()))
	})

	It("hands nothing over early if a reconcile ignores its context at shutdown, and refuses writes after the end", func() {
		never, release := barrier()
		a := ring.start("a", secretsController(func(context.Context, *testShard, ctrl.Request) (ctrl.Result, error) {
			<-never
			return ctrl.Result{}, nil
		}), drainTimeout(300*time.Millisecond), func(s *shardSettings) { s.manager.GracefulShutdownTimeout = new(2 * time.Second) })
		allRunning()
		ring.start("b", secretsController(nil))
		a.cancel()
		Eventually(a.done).Should(BeClosed())
		Consistently(ring.granted).WithArguments("b").Should(BeZero())
		Expect(a.GetClient().Delete(ctx, all[0])).To(MatchError(ContainSubstring("write refused")))
		release()
	})

	It("is not held up by reconciles that panic", func() {
		a := ring.start("a", secretsController(func(context.Context, *testShard, ctrl.Request) (ctrl.Result, error) {
			panic("on purpose")
		}))
		Eventually(func() int { return len(ring.journal.of(all[0])) }).Should(BeNumerically(">", 1))
		ring.start("b", secretsController(nil))
		a.stop()
		ring.reconciledByHolders(all)
	})

	It("keeps a partition for a while after a write whose outcome is unknown", func() {
		proxy, viaProxy := through()
		var lostAt, takenAt atomic.Pointer[time.Time]
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Method == http.MethodDelete && strings.Contains(r.URL.Path, "/configmaps/") {
				lostAt.Store(new(time.Now()))
				panic(http.ErrAbortHandler)
			}
			next.ServeHTTP(w, r)
		})
		proceed, release := barrier()
		a := ring.start("a", secretsController(func(ctx context.Context, s *testShard, req ctrl.Request) (ctrl.Result, error) {
			if <-proceed; req.Name == all[0].Name {
				return ctrl.Result{}, s.GetClient().Delete(context.WithoutCancel(ctx), &corev1.ConfigMap{ObjectMeta: ring.meta(req.Name)})
			}
			return ctrl.Result{}, nil
		}), viaProxy, drainTimeout(time.Minute), func(s *shardSettings) { s.LeaseDuration = 9 * time.Second })
		allRunning()
		a.cancel()
		Eventually(a.Holds).WithArguments(all[0]).Should(BeFalse())
		ring.start("b", secretsController(func(_ context.Context, _ *testShard, req ctrl.Request) (ctrl.Result, error) {
			if req.Name == all[0].Name {
				takenAt.CompareAndSwap(nil, new(time.Now()))
			}
			return ctrl.Result{}, nil
		}))
		release()
		a.stop()
		ring.reconciledByHolders(all)
		Expect(takenAt.Load().Sub(*lostAt.Load())).To(BeNumerically(">=", 3*time.Second))
	})

	It("goes back when the newcomer leaves in the middle of it", func() {
		finish, release := barrier()
		ring.start("a", secretsController(func(context.Context, *testShard, ctrl.Request) (ctrl.Result, error) {
			<-finish
			return ctrl.Result{}, nil
		}), drainTimeout(time.Minute))
		allRunning()
		b := ring.start("b", secretsController(nil))
		Eventually(func() int { return ring.granted("a").Len() }).Should(Equal(len(all) / 2))
		b.stop()
		release()
		ring.reconciledByHolders(all)
		since := ring.journal.fromNow()
		for _, secret := range all {
			touch(secret)
			Eventually(since).Should(ContainElement(callTo("a", secret)))
		}
	})

	It("leaves a partition with a retry where it is, and moves quiet ones in its place", func() {
		failing := func(name string) bool { return ring.partitionOf(name)%2 == 0 }
		ring.start("a", secretsController(func(_ context.Context, _ *testShard, req ctrl.Request) (ctrl.Result, error) {
			if failing(req.Name) {
				return ctrl.Result{}, context.DeadlineExceeded
			}
			return ctrl.Result{}, nil
		}), drainTimeout(2*time.Second), shortLease)
		ring.reconciledByHolders(all)
		ring.start("b", secretsController(nil))
		Expect(namesIn(all, ring.settle()["a"])).To(HaveEach(Satisfy(failing)))
	})

	It("stops the timers of RequeueAfter on the old owner", func() {
		ring.start("a", secretsController(func(context.Context, *testShard, ctrl.Request) (ctrl.Result, error) {
			return ctrl.Result{RequeueAfter: 50 * time.Millisecond}, nil
		}))
		Eventually(func() int { return len(ring.journal.of(all[1])) }).Should(BeNumerically(">", 1))
		ring.start("b", secretsController(nil))
		shares := ring.settle()
		since := ring.journal.fromNow()
		onA := func() []string {
			names := sets.New[string]()
			for _, c := range since() {
				if c.Shard == "a" {
					names.Insert(c.Object[strings.LastIndex(c.Object, "/")+1:])
				}
			}
			return names.UnsortedList()
		}
		Eventually(onA).Should(ConsistOf(namesIn(all, shares["a"])))
		Consistently(onA).Should(ConsistOf(namesIn(all, shares["a"])))
	})
}))
