package shard_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/pkg/shard"
)

var poolMoves = flag.Int("pool-moves", 6, "How often a busy namespace is labelled in or out of a pool.")

var _ = Describe("A pool", func() {
	var (
		d *deployment
		// id names the ring, and tenant is the namespace that moves. own are its Secrets, and others those of the ring's first.
		id, selector string
		tenant       *corev1.Namespace
		own, others  []*corev1.Secret
	)
	BeforeEach(func() {
		d = deploy(inWhole)
		id, selector, tenant, own, others = d.name, "pool="+d.name, d.namespace(d.name+"-tenant"), nil, nil
		for i := range 8 {
			own = append(own, create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: tenant.Name, Name: fmt.Sprint("s", i)}}))
			others = append(others, create(&corev1.Secret{ObjectMeta: d.meta(fmt.Sprint("s", i))}))
		}
	})
	// A shard is in the pool if its name says so.
	settings := func(s *shardSettings) {
		s.manager.Cache = cache.Options{DefaultNamespaces: map[string]cache.Config{d.name: {}, tenant.Name: {}}}
		if s.Embedded, s.LeaseDuration = id != d.name, 5*time.Second; strings.HasPrefix(s.Name, "pool") {
			s.Pool = selector
		}
	}
	start := func(then behaviour, names ...string) map[string]*pod {
		pods := map[string]*pod{}
		for _, name := range names {
			pods[name] = d.pod(name, secretsController(then), settings)
		}
		return pods
	}
	label := func(in bool) {
		// The answer is decoded into a copy, since reconciles read the name.
		patch(tenant.DeepCopy(), `{"metadata":{"labels":{"pool":%s}}}`, map[bool]string{true: `"` + d.name + `"`, false: "null"}[in])
	}
	balanced := func() (metav1.Condition, error) {
		ring, _, err := cluster.Ring(ctx, id)
		if c := meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionBalanced); c != nil {
			return *c, nil
		}
		return metav1.Condition{}, err
	}
	says := func(reason, text string) OmegaMatcher {
		return And(HaveField("Reason", reason), HaveField("Message", ContainSubstring(text)))
	}
	side := func(in bool) OmegaMatcher {
		return HaveField("Shard", map[bool]OmegaMatcher{true: HavePrefix("pool"), false: HavePrefix("plain")}[in])
	}
	// rests waits for a ring that is Balanced with the tenant on one side, and for a reconcile there of each of its Secrets.
	rests := func(in bool) {
		GinkgoHelper()
		Eventually(func(g Gomega) {
			_, table, err := cluster.Ring(ctx, id)
			g.Expect(err).NotTo(HaveOccurred())
			pooled := protocol.ParseTable(table).Sides.Of(tenant.Name).Pool != ""
			g.Expect(pooled).To(Equal(in))
			g.Expect(balanced()).To(says("Balanced", ""))
		}).Should(Succeed())
		for _, secret := range own {
			Eventually(d.journal.last).WithArguments(secret).Should(side(in))
		}
	}

	DescribeTable("takes a busy namespace and gives it back, through kills", func(by v1alpha1.PartitionBy, embedded bool) {
		if d.spec.PartitionBy = by; embedded {
			id = d.name + "/" + d.name
		}
		// Each reconcile counts on from what the last has written. Its write makes the next.
		var stale notes[string]
		type write struct {
			by    *testShard
			count int
		}
		var last [8]atomic.Pointer[write]
		count := func(ctx context.Context, s *testShard, req ctrl.Request) (ctrl.Result, error) {
			secret, i := &corev1.Secret{}, int(req.Name[1]-'0')
			if err := s.GetClient().Get(ctx, req.NamespacedName, secret); err != nil || req.Namespace != tenant.Name {
				return ctrl.Result{}, err
			}
			n, _ := strconv.Atoi(secret.Annotations["count"])
			if before := last[i].Load(); before != nil && before.by != s && n < before.count {
				stale.add(fmt.Sprintf("%s read %d of %s after %s wrote %d", s.name, n, req.Name, before.by.name, before.count))
			}
			time.Sleep(150 * time.Millisecond)
			metav1.SetMetaDataAnnotation(&secret.ObjectMeta, "count", fmt.Sprint(n+1))
			err := s.GetClient().Update(ctx, secret)
			if err == nil {
				last[i].Store(&write{s, n + 1})
			}
			return ctrl.Result{}, err
		}
		names := []string{"pool-a", "plain-a", "pool-b", "plain-b"}
		pods := start(count, names...)
		rests(false)
		for i := range *poolMoves {
			in := i%2 == 0
			if label(in); i%5 == 2 {
				victim := &names[i/5%len(names)]
				pods[*victim].kill()
				*victim += "x"
				pods[*victim] = start(count, *victim)[*victim]
			}
			rests(in)
			since := d.journal.fromNow()
			for _, secret := range own {
				Eventually(since).Should(ContainElement(HaveField("Object", callTo("", secret).Object)))
			}
			Expect(since()).To(HaveEach(Or(side(in), HaveField("Object", Not(ContainSubstring(tenant.Name))))))
		}
		for _, secret := range others {
			Expect(d.journal.of(secret)).To(HaveEach(side(false)))
		}
		Expect(stale.all()).To(BeEmpty())
	}, Entry("by namespace", v1alpha1.PartitionByNamespace, false), Entry("by object, embedded", v1alpha1.PartitionByObject, true))

	It("moves nothing else, writes nothing, runs no singleton, and is stood in for while it has no shard", func() {
		var led, left notes[string]
		setup := func(s *testShard) error {
			return errors.Join(
				ctrl.NewControllerManagedBy(s.Manager).For(&corev1.Secret{}).Complete(leaver{s.recorder(&corev1.Secret{}, nil), left.add}),
				s.Add(manager.RunnableFunc(func(context.Context) error { led.add(s.name); return nil })))
		}
		pool := d.pod("pool", setup, settings)
		Eventually(balanced).Should(says("NoShards", "without RINGSHARD_POOL"))
		d.pod("plain", setup, settings)
		rests(false)
		Eventually(led.all).Should(ConsistOf("plain"))
		d.journal.awaitRest()
		since := d.journal.fromNow()
		label(true)
		rests(true)
		Expect(since()).To(And(HaveLen(len(own)), HaveEach(side(true))))
		Expect(left.all()).To(And(HaveLen(len(own)), HaveEach(tenant.Name)))
		Expect([]bool{pool.process().Holds(own[0]), pool.process().Holds(others[0])}).To(Equal([]bool{true, false}))

		pool.kill()
		Expect(api.Delete(ctx, own[7])).To(Succeed())
		rests(false)
		Expect(d.journal.last(own[7]).Gone).To(BeTrue())
		stored := &corev1.Secret{}
		Expect(api.Get(ctx, client.ObjectKeyFromObject(own[0]), stored)).To(Succeed())
		Expect(stored.ResourceVersion).To(Equal(own[0].ResourceVersion))
	})

	It("waits for background work in the namespace, and for no other, nor for an object that keeps failing", func() {
		stop, end := barrier()
		start(func(ctx context.Context, _ *testShard, req ctrl.Request) (ctrl.Result, error) {
			switch {
			case req.Namespace != tenant.Name:
				go func() { <-ctx.Done() }()
			case req.Name == "s0":
				go func() { <-stop }()
			case req.Name == "s1":
				return ctrl.Result{}, errors.New("it never works")
			}
			return ctrl.Result{}, nil
		}, "plain-a", "plain-b", "pool")
		rests(false)
		label(true)
		Eventually(balanced).Should(And(says("Pinned", tenant.Name), says("Pinned", "pools_test.go")))
		since := d.journal.fromNow()
		for _, secret := range own[2:] {
			touch(secret)
			Eventually(since).Should(ContainElement(HaveField("Object", callTo("", secret).Object)))
		}
		Expect(d.journal.all()).To(HaveEach(side(false)))
		end()
		Eventually(d.journal.last).WithArguments(own[0]).Should(side(true))
	})

	It("needs no right on namespaces for a selector on names, and names the right that any other lacks", func() {
		path, err := cluster.Tenant(ctx, d.name)
		Expect(err).NotTo(HaveOccurred())
		config, err := clientcmd.BuildConfigFromFlags("", path)
		Expect(err).NotTo(HaveOccurred())
		create(&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: d.name}, Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: []string{"secrets", "configmaps"}, Verbs: []string{"list", "watch"}},
		}})
		create(&rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: d.name}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: d.name},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: "system:serviceaccounts:" + d.name}},
		})
		id = d.name + "/" + d.name
		join := func(name, pool string) *pod {
			selector = pool
			return d.pod(name, secretsController(nil), settings, func(s *shardSettings) { s.config = config })
		}
		join("plain", "")
		labelled := join("pool-by-label", "env=sandbox")
		Eventually(labelled.process().ready).Should(MatchError(ContainSubstring("list, watch on namespaces")))
		rests(false)
		for i, byName := range []string{" kubernetes.io/metadata.name  in ( " + tenant.Name + ",absent )\r\n", "kubernetes.io/metadata.name!=" + d.name} {
			pool := join(fmt.Sprint("pool-", i), byName)
			rests(true)
			pool.stop()
			rests(false)
		}
	})

	It("says that a namespace matches two, and has one of them reconcile it", func() {
		label(true)
		start(nil, "plain", "pool")
		rests(true)
		selector = "kubernetes.io/metadata.name=" + tenant.Name
		start(nil, "pool-second")
		Eventually(balanced).Should(says("PoolProblem", tenant.Name+" (kubernetes.io/metadata.name="))
		since := d.journal.fromNow()
		touch(own[0])
		Eventually(since).Should(ConsistOf(callTo("pool", own[0])))
	})

	It("does not join a Share ring, which says why", func() {
		d.spec.Cache = v1alpha1.CacheShare
		label(true)
		start(nil, "plain", "pool")
		Eventually(balanced).Should(says("Balanced", "RINGSHARD_POOL needs a ring whose cache is Whole"))
		rests(false)
	})

	DescribeTable("is refused with the cause", func(opts shard.Options, cause string) {
		_, err := shard.NewManager(cluster.Config, ctrl.Options{}, opts)
		Expect(err).To(MatchError(ContainSubstring(cause)))
	},
		Entry(nil, shard.Options{Ring: "r", Pool: "env: sandbox"}, "such as env=sandbox"),
		Entry(nil, shard.Options{Pool: "env=sandbox"}, "there is no ring"),
	)
})

// leaver tells the namespace of each object that leaves.
type leaver struct {
	*recorder
	tell func(string)
}

func (l leaver) ObjectLeft(_ context.Context, req ctrl.Request) { l.tell(req.Namespace) }
