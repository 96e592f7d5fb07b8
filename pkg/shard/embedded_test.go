package shard_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/pkg/shard"
	"github.com/ringshard/ringshard/test/testenv"
)

var _ = Describe("An embedded ring", func() {
	var (
		d      *deployment
		all    []*corev1.Secret
		tenant *rest.Config
		// leaderID is also the name of the installed ring, unless a spec changes it.
		leaderID string
	)
	BeforeEach(func() {
		d = deploy(inWhole)
		all, leaderID = d.secrets(), d.name
		path, err := cluster.Tenant(ctx, d.name, rbacv1.PolicyRule{
			APIGroups: []string{""}, Resources: []string{"secrets", "configmaps", "serviceaccounts", "pods"}, Verbs: []string{"get", "list", "watch"},
		})
		Expect(err).NotTo(HaveOccurred())
		tenant, err = clientcmd.BuildConfigFromFlags("", path)
		Expect(err).NotTo(HaveOccurred())
		tenant.QPS = -1
	})
	installed := func(s *shardSettings) {
		d.settings(s)
		s.manager.LeaderElection, s.manager.LeaderElectionNamespace, s.manager.LeaderElectionID = true, d.name, leaderID
		s.manager.LeaseDuration, s.manager.RenewDeadline, s.manager.RetryPeriod = new(5*time.Second), new(4*time.Second), new(250*time.Millisecond)
		s.manager.LeaderElectionReleaseOnCancel = true
	}
	embedded := func(s *shardSettings) { installed(s); s.Ring, s.Embedded, s.config = "", true, tenant }
	leader := func(s *shardSettings) { installed(s); s.plain = true }

	id := func() string { return d.name + "/" + protocol.RingName(leaderID) }
	table := func() *coordinationv1.Lease {
		return &coordinationv1.Lease{ObjectMeta: d.meta(protocol.RingName(leaderID) + protocol.TableSuffix)}
	}
	busy := func(s *testShard) error {
		return d.onSecrets(func(ctx context.Context, _ *testShard, _ ctrl.Request) (ctrl.Result, error) {
			select {
			case <-time.After(300 * time.Millisecond):
			case <-ctx.Done():
			}
			return ctrl.Result{RequeueAfter: time.Millisecond}, nil
		})(s)
	}
	// working waits until the shards have even shares, each works on its own, and the ring says so.
	working := func(names ...string) {
		GinkgoHelper()
		since := d.journal.fromNow()
		Eventually(func(g Gomega) {
			shares, err := cluster.Settled(ctx, id(), names...)
			g.Expect(err).NotTo(HaveOccurred())
			for _, secret := range all {
				holder := shares.Holder(partition.KeyOf(schema.GroupKind{Kind: "Secret"}, d.name, secret.Name).Partition(partition.Max))
				g.Expect(since()).To(ContainElement(callTo(holder, secret)))
			}
			ring, _, err := cluster.Ring(ctx, id())
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(ring.Status.Conditions).To(And(HaveLen(3), HaveEach(HaveField("Status", metav1.ConditionTrue))))
		}).WithPolling(200 * time.Millisecond).Should(Succeed())
	}
	readiness := func(s *testShard) func() error {
		return (&testShard{probes: s.probes, ring: func() *testRing { return &testRing{name: protocol.RingName(leaderID)} }}).ready
	}
	// member is the Lease of a shard that has no process.
	member := func(name string, report protocol.Report) *coordinationv1.Lease {
		lease := &coordinationv1.Lease{}
		report.DrainSeconds = 10
		(&protocol.Lease{
			Namespace: d.name, Name: protocol.LeaseName(d.name, name), Ring: d.name, Embedded: true, Shard: name, Holder: name, Duration: 2 * time.Minute, Report: report,
		}).WriteTo(lease)
		return create(lease)
	}

	It("works with the rights of a leader election, under any ID, and outlives the shard that plans", func() {
		leaderID = strings.Repeat("long.", 20) + "example.com"
		proxy, err := testenv.NewProxy(tenant)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(proxy.Close)
		d.start("planner", busy, embedded, func(s *shardSettings) { s.config = proxy.Config })
		working("planner")
		d.start("a", busy, embedded)
		b := d.start("b", busy, embedded)
		working("planner", "a", "b")
		Expect(readiness(b)()).To(Succeed())

		proxy.Cut()
		working("a", "b")
		Eventually(func() ([]corev1.Event, error) {
			events := &corev1.EventList{}
			err := api.List(ctx, events, client.InNamespace(d.name))
			return events.Items, err
		}).Should(ContainElement(And(HaveField("Reason", "ShardDied"), HaveField("InvolvedObject.Name", table().Name))))
		proxy.Intercept(nil)
		b.stop()
		working("planner", "a")
	})

	It("replaces a table that is garbled or deleted, and keeps the drains", func() {
		d.start("a", busy, embedded)
		d.start("b", busy, embedded)
		working("a", "b")
		patch(table(), `{"metadata":{"annotations":{%q:"b"}}}`, v1alpha1.AnnotationDrained)
		for _, spoil := range []func(*coordinationv1.Lease){
			func(lease *coordinationv1.Lease) {
				patch(lease, `{"metadata":{"annotations":{"ringshard.dev/state":"{}"}}}`)
			},
			func(lease *coordinationv1.Lease) { Expect(api.Delete(ctx, lease)).To(Succeed()) },
		} {
			_, before, err := cluster.Ring(ctx, id())
			Expect(err).NotTo(HaveOccurred())
			spoil(table())
			Eventually(func(g Gomega) {
				ring, after, err := cluster.Ring(ctx, id())
				g.Expect(err).NotTo(HaveOccurred())
				g.Expect(after.UID).NotTo(Equal(before.UID))
				g.Expect(protocol.Drained(ring)).To(ConsistOf("b"))
				g.Expect(after.Spec.Shards).To(ContainElement(And(HaveField("Name", "a"), HaveField("Granted", "0-1023"))))
			}).Should(Succeed())
			since := d.journal.fromNow()
			for _, secret := range all {
				Eventually(since).Should(ContainElement(callTo("a", secret)))
			}
		}
	})

	It("goes to and from a leader, an installed ring of its name and another plan, with no overlap", func() {
		d.apply()
		wider := func(s *testShard) error {
			return errors.Join(busy(s), ctrl.NewControllerManagedBy(s.Manager).For(&corev1.ServiceAccount{}).Complete(s.recorder(&corev1.ServiceAccount{}, nil)))
		}
		var old *testShard
		for i, next := range []struct {
			name   string
			setup  func(*testShard) error
			adjust func(*shardSettings)
		}{
			{"leader", busy, leader}, {"a", busy, embedded}, {"b", busy, installed},
			// A StatefulSet's pod finds the Lease that it left in the other store.
			{"a", busy, embedded}, {"c", wider, embedded}, {"d", busy, installed}, {"c", wider, embedded}, {"leader", busy, leader},
		} {
			By(fmt.Sprint("version ", i, " as ", next.name))
			since := d.journal.fromNow()
			s := d.start(next.name, next.setup, next.adjust)
			if old != nil {
				if next.name != "leader" {
					Eventually(s.ready).Should(Succeed())
				}
				Consistently(since, time.Second).ShouldNot(ContainElement(HaveField("Shard", next.name)))
				old.stop()
			}
			for _, secret := range all {
				Eventually(since).Should(ContainElement(callTo(next.name, secret)))
			}
			old = s
		}
	})

	It("takes over the Lease that a shard of its name has left in the other store", func() {
		s := d.start("a", busy, embedded)
		working("a")
		s.stop()
		d.apply()
		s = d.start("a", busy, installed)
		d.settle()
		withoutSharder(func() {
			s.stop()
			d.start("a", busy, embedded)
			working("a")
		})
	})

	It("runs singletons, and a late controller of another resource, on the leader", func() {
		account := create(&corev1.ServiceAccount{ObjectMeta: d.meta("late")})
		var leaders notes[string]
		setup := func(s *testShard) error {
			return errors.Join(busy(s), s.Add(manager.RunnableFunc(func(context.Context) error {
				leaders.add(s.Name())
				return nil
			})))
		}
		shards := []*testShard{d.start("a", setup, embedded), d.start("b", setup, embedded)}
		working("a", "b")
		for _, s := range shards {
			Expect(shard.NewControllerManagedBy(s.Manager).For(&corev1.ServiceAccount{}).Complete(s.recorder(&corev1.ServiceAccount{}, nil))).To(Succeed())
		}
		Eventually(leaders.all).Should(HaveLen(1))
		Eventually(d.journal.of).WithArguments(account).ShouldNot(BeEmpty())
		Consistently(d.journal.of).WithArguments(account).Should(HaveEach(HaveField("Shard", leaders.all()[0])))
	})

	// afterStart is a program that adds its controllers once a part that needs no leader has run.
	afterStart := func(add func(*testShard) error) func(*testShard) error {
		return func(s *testShard) error {
			return shard.OnEveryReplica(s.Manager).Add(manager.RunnableFunc(func(context.Context) error { return add(s) }))
		}
	}

	It("plans the controllers of a program that has none at its start", func() {
		account := create(&corev1.ServiceAccount{ObjectMeta: d.meta("coupled")})
		setup := afterStart(func(s *testShard) error {
			kept := &connections{}
			return errors.Join(busy(s),
				ctrl.NewControllerManagedBy(s.Manager).For(&corev1.Pod{}).Complete(kept),
				ctrl.NewControllerManagedBy(s.Manager).For(&corev1.ConfigMap{}).Complete(&connected{via: kept}),
				ctrl.NewControllerManagedBy(s.Manager).For(&corev1.ServiceAccount{}).Complete(s.recorder(&corev1.ServiceAccount{}, nil)))
		})
		for _, name := range []string{"a", "b"} {
			d.start(name, setup, embedded, placing("serviceaccount=leader"))
		}
		working("a", "b")
		ring, _, err := cluster.Ring(ctx, id())
		Expect(err).NotTo(HaveOccurred())
		Expect(ring.Spec.Resources).To(ConsistOf(resource(secrets, configMaps)))
		Eventually(d.journal.of).WithArguments(account).Should(HaveLen(1))
	})

	It("stops for a late part that shares memory with a divided controller", func() {
		kept := &connections{}
		s := d.start("a", func(s *testShard) error {
			return errors.Join(busy(s), ctrl.NewControllerManagedBy(s.Manager).For(&corev1.Pod{}).Complete(kept))
		}, embedded)
		working("a")
		Expect(ctrl.NewControllerManagedBy(s.Manager).For(&corev1.ServiceAccount{}).Complete(&connections{})).To(Succeed())
		refused := MatchError(ContainSubstring("they share shard_test.connections.open: set RINGSHARD_CONTROLLERS=pod=leader"))
		Expect(ctrl.NewControllerManagedBy(s.Manager).For(&corev1.ConfigMap{}).Complete(&connected{via: kept})).To(refused)
		Eventually(s.done).Should(BeClosed())
		Expect(s.err).To(refused)
	})

	It("is healthy with a program that adds its controllers once it is elected", func() {
		d.start("a", afterStart(func(s *testShard) error {
			<-s.Elected()
			return d.onSecrets(nil)(s)
		}), embedded)
		d.reconciledAll(all)
		Eventually(func(g Gomega) {
			ring, _, err := cluster.Ring(ctx, id())
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(ring.Status.Conditions).To(And(HaveLen(3), HaveEach(HaveField("Status", metav1.ConditionTrue))))
		}).Should(Succeed(), "it works, although nothing is divided")
	})

	It("does not wait out the Lease of a planner whose container has ended", func() {
		pod := create(&corev1.Pod{ObjectMeta: d.meta("planner"), Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "none"}}}})
		member("a", protocol.Report{Pod: pod.Name})
		b := d.start("b", busy, embedded)
		Eventually(b.ready).Should(Succeed())
		Consistently(func() error { return api.Get(ctx, client.ObjectKeyFromObject(table()), table()) }, time.Second).ShouldNot(Succeed())

		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "c", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: protocol.Mark("a")}}}}
		Expect(api.Status().Update(ctx, pod)).To(Succeed())
		working("b")
	})

	It("refuses a shard too many, until there is room", func() {
		var last *coordinationv1.Lease
		for i := range protocol.MaxEmbedded {
			last = member(fmt.Sprint("other-", i), protocol.Report{})
		}
		s := d.start("a", busy, embedded)
		Eventually(s.ready).Should(MatchError(ContainSubstring("an embedded ring has at most 64 shards")))
		patch(last, `{"spec":{"holderIdentity":null}}`)
		Eventually(s.ready).Should(Succeed())
	})

	It("names the rights that it lacks", func() {
		role := &rbacv1.Role{ObjectMeta: d.meta("tenant-" + d.name)}
		Expect(api.Get(ctx, client.ObjectKeyFromObject(role), role)).To(Succeed())
		role.Rules[1].Verbs = []string{"get", "create", "update"}
		Expect(api.Update(ctx, role)).To(Succeed())
		Eventually(d.start("a", busy, embedded).ready).Should(MatchError(HaveSuffix(": delete, list, patch, watch on leases.coordination.k8s.io in namespace " + d.name + "\n")))
	})
})
