package shard_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/pkg/shard"
)

var _ = Describe("A rollout", func() {
	var (
		d   *deployment
		all []*corev1.Secret
	)
	elected := func(s *shardSettings) {
		s.manager.LeaderElection, s.manager.LeaderElectionNamespace, s.manager.LeaderElectionID = true, d.name, "leader"
		s.manager.LeaseDuration, s.manager.RenewDeadline, s.manager.RetryPeriod = new(6*time.Second), new(4*time.Second), new(250*time.Millisecond)
	}
	asShard := func(s *shardSettings) { d.settings(s); elected(s); s.LeaseDuration = 6 * time.Second }
	// asLeader knows nothing of Ringshard.
	asLeader := func(s *shardSettings) { asShard(s); s.plain = true }
	singleton := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "singleton"}}
	busy := func(s *testShard) error {
		return errors.Join(
			d.onSecrets(func(ctx context.Context, _ *testShard, _ ctrl.Request) (ctrl.Result, error) {
				select {
				case <-time.After(time.Second):
				case <-ctx.Done():
				}
				return ctrl.Result{RequeueAfter: time.Millisecond}, nil
			})(s),
			s.Add(manager.RunnableFunc(func(ctx context.Context) error {
				defer d.journal.begin(callTo(s.Name(), singleton))()
				<-ctx.Done()
				return nil
			})),
		)
	}
	workedOnBy := func(names ...string) {
		GinkgoHelper()
		for _, obj := range append(all, singleton) {
			Eventually(d.journal.last).WithArguments(obj).Should(HaveField("Shard", BeElementOf(names)))
		}
	}

	DescribeTable("turns sharding on and off with no overlap", func(m mode) {
		d = deploy(m)
		all = d.secrets()
		d.apply()
		leader := d.start("leader", busy, asLeader)
		leader.forget()
		workedOnBy("leader")

		a, b := d.start("a", busy, asShard), d.start("b", busy, asShard)
		Eventually(a.ready).Should(Succeed())
		Eventually(b.ready).Should(Succeed())
		Consistently(d.journal.all, 2*time.Second).Should(HaveEach(HaveField("Shard", "leader")))
		leader.stop()
		d.settle()
		workedOnBy("a", "b")

		since := d.journal.fromNow()
		d.start("again", busy, asLeader).forget()
		a.stop()
		d.settle()
		workedOnBy("b")
		Consistently(since, 7*time.Second).ShouldNot(ContainElement(HaveField("Shard", "again")))
		b.stop()
		workedOnBy("again")
	}, Entry(nil, inShare), Entry(nil, inWhole))

	It("keeps a version that shards a controller apart from one that runs it as a singleton", func() {
		d = deploy(inWhole)
		all = d.secrets()
		d.apply()
		version := func(sharded bool) func(*testShard) error {
			return func(s *testShard) error {
				mgr := s.Manager
				if sharded {
					mgr = shard.For(mgr, &corev1.Secret{}, func(key client.ObjectKey) client.ObjectKey { return key })
				}
				return builder.TypedControllerManagedBy[client.ObjectKey](mgr).Named("typed").
					Watches(&corev1.Secret{}, handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []client.ObjectKey {
						return []client.ObjectKey{client.ObjectKeyFromObject(obj)}
					})).
					Complete(reconcile.TypedFunc[client.ObjectKey](func(ctx context.Context, key client.ObjectKey) (ctrl.Result, error) {
						return s.recorder(&corev1.Secret{}, nil).Reconcile(ctx, ctrl.Request{NamespacedName: key})
					}))
			}
		}
		old := d.start("old", version(false), asShard)
		d.reconciledAll(all)
		next := d.start("next", version(true), asShard)
		Eventually(next.ready).Should(Succeed())
		Consistently(d.granted, 2*time.Second).WithArguments("next").Should(BeZero())
		old.stop()
		d.reconciledByHolders(all)
	})

	It("stops a shard and its singletons that lose the leader Lease, before a leader starts", func() {
		d = deploy(inShare)
		all = d.secrets()
		d.apply()
		proxy, viaProxy := through()
		a := d.start("a", busy, asShard, viaProxy)
		workedOnBy("a")
		d.start("leader", busy, asLeader).forget()
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if strings.HasSuffix(r.URL.Path, "/leases/leader") {
				panic(http.ErrAbortHandler)
			}
			next.ServeHTTP(w, r)
		})
		workedOnBy("leader")
		Eventually(a.done).Should(BeClosed())
		Expect(a.err).To(MatchError(ContainSubstring("leader election lost")))
	})

	It("keeps hiding the label, and keeping it, with no ring", func() {
		d = deploy(inShare)
		secret := d.secrets()[0]
		d.apply()
		s := d.start("back", func(*testShard) error { return nil }, d.settings, noRing)
		withoutSharder(func() {
			Eventually(s.GetClient().Get).WithArguments(ctx, d.key(secret.Name), secret).Should(Succeed())
			Expect(secret.Labels).To(BeEmpty())
			secret.Labels = map[string]string{"app": "mine"}
			Expect(s.GetClient().Update(ctx, secret)).To(Succeed())
			Expect(secret.Labels).To(HaveLen(1))
			Expect(api.Get(ctx, d.key(secret.Name), secret)).To(Succeed())
			Expect(secret.Labels).To(Equal(map[string]string{"app": "mine", d.label(): "0"}))
		})
	})
})
