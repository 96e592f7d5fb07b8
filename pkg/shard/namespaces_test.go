package shard_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/pkg/shard"
)

// goroutinesIn counts the goroutines whose stack has the text.
func goroutinesIn(text string) (count int) {
	stacks := make([]byte, 32<<20)
	for stack := range strings.SplitSeq(string(stacks[:runtime.Stack(stacks, true)]), "\n\n") {
		if strings.Contains(stack, text) {
			count++
		}
	}
	return count
}

// removeNamespace does what the namespace controller would, for an empty one.
func removeNamespace(namespace *corev1.Namespace) {
	GinkgoHelper()
	Expect(client.IgnoreNotFound(api.Delete(ctx, namespace))).To(Succeed())
	Expect(api.Get(ctx, client.ObjectKeyFromObject(namespace), namespace)).To(Succeed())
	namespace.Spec.Finalizers = nil
	Expect(api.SubResource("finalize").Update(ctx, namespace)).To(Succeed())
}

type tenantRecorder struct {
	shard *testShard
}

func (r tenantRecorder) Reconcile(_ context.Context, secret *corev1.Secret) (ctrl.Result, error) {
	r.shard.ring().journal.begin(callTo(r.shard.Name(), secret))()
	return ctrl.Result{}, nil
}

var _ = Describe("The namespace as the unit", func() {
	var ring *testRing
	BeforeEach(func() {
		ring = newRing(inShare, resource(namespaces), resource(secrets, configMaps))
		ring.spec.PartitionBy, ring.spec.Partitions = v1alpha1.PartitionByNamespace, 64
		ring.apply()
	})
	named := func(name string) *corev1.Namespace {
		return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	}
	// perNamespace journals each run as a call for its Namespace.
	perNamespace := func(run func(context.Context, string) error) func(*testShard) error {
		return func(s *testShard) error {
			return shard.RunPerNamespace(s.Manager, "test", func(ctx context.Context, namespace string) error {
				defer ring.journal.begin(callTo(s.Name(), named(namespace)))()
				return run(ctx, namespace)
			})
		}
	}
	untilCancelled := func(ctx context.Context, _ string) error {
		<-ctx.Done()
		return ctx.Err()
	}

	It("keeps a namespace and all of the ring's objects in it on one shard", func() {
		for _, name := range []string{"a", "b", "c"} {
			ring.start(name, secretsController(nil))
		}
		shares := ring.settle()
		holder := ring.holderOf(named(ring.name), shares)
		Expect(ring.holderOf(create(&corev1.ConfigMap{ObjectMeta: ring.meta("no-owner")}), shares)).To(Equal(holder))
		for i := range 12 {
			secret := create(&corev1.Secret{ObjectMeta: ring.meta(fmt.Sprint("s", i))})
			Eventually(ring.journal.of).WithArguments(secret).Should(And(Not(BeEmpty()), HaveEach(callTo(holder, secret))))
		}
	})

	It("moves 200 namespaces between shards, waits for each run to end, and leaves no goroutine", func() {
		names := []string{ring.name}
		for i := 1; i < 200; i++ {
			names = append(names, ring.namespace(fmt.Sprintf("%s-%d", ring.name, i)).Name)
		}
		slowToStop := perNamespace(func(ctx context.Context, _ string) error {
			<-ctx.Done()
			<-time.After(300 * time.Millisecond) // The next owner would be quicker, if it did not wait.
			return nil
		})
		expectOneRunEach := func() {
			GinkgoHelper()
			shares := ring.settle()
			want := map[string]string{}
			for _, name := range names {
				want[callTo("", named(name)).Object] = shares.Holder(partition.NamespaceKey(name).Partition(64))
			}
			Eventually(func() map[string]string {
				running := map[string]string{}
				for _, c := range ring.journal.all() {
					if c.Running {
						running[c.Object] += c.Shard
					}
				}
				return running
			}).Should(Equal(want))
			Eventually(goroutinesIn).WithArguments("namespacerun.(*Runner).supervise").Should(Equal(len(names)))
		}

		// The killed replicas of other specs may have left some.
		before := map[string]int{"ringshard/pkg/shard.": 0, "ringshard/internal/shard/": 0}
		for pkg := range before {
			before[pkg] = goroutinesIn(pkg)
		}
		a := ring.start("a", slowToStop)
		expectOneRunEach()
		b, c := ring.start("b", slowToStop), ring.start("c", slowToStop)
		expectOneRunEach()
		a.stop()
		expectOneRunEach()
		b.stop()
		c.stop()
		Expect(ring.journal.all()).To(HaveEach(HaveField("Running", false)))
		for pkg, count := range before {
			Eventually(goroutinesIn).WithArguments(pkg).Should(BeNumerically("<=", count), pkg)
		}
	})

	It("runs the example's controller per namespace on the namespace's holder", func() {
		var tenants []*corev1.Secret
		for i := range 6 {
			namespace := ring.namespace(fmt.Sprintf("%s-%d", ring.name, i))
			tenants = append(tenants, create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: "s"}}))
		}
		for _, name := range []string{"a", "b"} {
			ring.start(name, func(s *testShard) error { return controllerPerNamespace(s.Manager, tenantRecorder{s}) })
			shares := ring.settle()
			for _, secret := range tenants {
				Eventually(ring.journal.last).WithArguments(secret).Should(Equal(callTo(ring.holderOf(secret, shares), secret)))
			}
		}
	})

	DescribeTable("starts a run on creation, keeps it while terminating, and ends it on deletion", func(adjust func(*shardSettings)) {
		s := ring.start("a", perNamespace(untilCancelled), adjust)
		var uids []types.UID
		for range 2 {
			namespace := ring.namespace(ring.name + "-passing")
			uids = append(uids, namespace.UID)
			Eventually(ring.journal.last).WithArguments(namespace).Should(HaveField("Running", true))
			Expect(api.Delete(ctx, namespace)).To(Succeed())
			Consistently(ring.journal.last).WithArguments(namespace).Should(HaveField("Running", true))
			removeNamespace(namespace)
			Eventually(ring.journal.last).WithArguments(namespace).Should(HaveField("Running", false))
			Expect(ring.journal.of(namespace)).To(HaveLen(len(uids)))
		}
		s.stop()
		Expect(ring.journal.all()).To(HaveEach(HaveField("Running", false)))
	},
		Entry("on a shard", func(*shardSettings) {}),
		Entry("unsharded", func(s *shardSettings) { s.Ring = "" }),
	)

	It("starts a run that fails or panics again, ever more slowly, and not one that is done", func() {
		var (
			mu     sync.Mutex
			starts []time.Time
		)
		ring.start("a", perNamespace(func(context.Context, string) error {
			mu.Lock()
			defer mu.Unlock()
			switch starts = append(starts, time.Now()); len(starts) {
			case 1, 3:
				return errors.New("on purpose")
			case 2:
				panic("on purpose")
			}
			return nil
		}))
		Eventually(ring.journal.all).Should(HaveLen(4))
		touch(named(ring.name))
		Consistently(ring.journal.all, "1s").Should(HaveLen(4))
		mu.Lock()
		defer mu.Unlock()
		for i := range 3 {
			Expect(starts[i+1].Sub(starts[i])).To(BeNumerically(">=", 100*time.Millisecond<<i))
		}
	})

	It("ends a run while the shard is fenced, and when the namespace leaves the ring", func() {
		proxy, viaProxy := through()
		ring.start("a", perNamespace(untilCancelled), viaProxy, shortLease)
		running := func() bool { return ring.journal.last(named(ring.name)).Running }
		Eventually(running).Should(BeTrue())
		proxy.Intercept(withoutLeases)
		Eventually(running).Should(BeFalse())
		proxy.Intercept(nil)
		Eventually(running).Should(BeTrue())
		patch(named(ring.name), `{"metadata":{"labels":{"test-ring":null}}}`)
		Eventually(running).Should(BeFalse())
	})
})
