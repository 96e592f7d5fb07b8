package system_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/test/testenv"
)

var _ = Describe("The namespace controller", func() {
	It("annotates every Namespace with its holder, kube-system too, before and after a shard leaves", func() {
		kubeconfig := must(cluster.Install("namespace-controller"))
		shards := map[string]*testenv.Manager{}
		for _, name := range []string{"a", "b"} {
			shards[name] = must(cluster.Restarting().WithEnv("POD_NAMESPACE=namespace-system").
				RunManager(testenv.Binary("namespace-controller"), kubeconfig, "--ring=namespace", "--shard-name="+name))
			DeferCleanup(shards[name].Kill)
		}
		for i := range 20 {
			Expect(cluster.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("team-", i)}})).To(Succeed())
		}
		annotatedBy := func(g Gomega, names ...string) {
			shares, err := cluster.Settled(ctx, "namespace", names...)
			g.Expect(err).NotTo(HaveOccurred())
			list := &corev1.NamespaceList{}
			g.Expect(cluster.Client.List(ctx, list)).To(Succeed())
			for _, namespace := range list.Items {
				holder := shares.Holder(partition.NamespaceKey(namespace.Name).Partition(partition.Max))
				g.Expect(namespace.Annotations).To(HaveKeyWithValue("ringshard.dev/reconciled-by", holder), namespace.Name)
			}
		}
		Eventually(annotatedBy).WithArguments("a", "b").Should(Succeed())
		Expect(shards["a"].Terminate()).To(BeZero())
		Eventually(annotatedBy).WithArguments("b").Should(Succeed())
	})

	It("waits for a ring that does not exist, and says for what", func() {
		shard := must(cluster.RunManager(testenv.Binary("namespace-controller"), cluster.Kubeconfig, "--ring=not-yet"))
		DeferCleanup(shard.Kill)
		Eventually(shard.Probe).WithArguments(ctx, "/readyz/shard-not-yet").Should(MatchError(MatchRegexp(`ControllerRing.*not-yet`)))
		Eventually(shard.Output).Should(MatchRegexp(`ControllerRing.*not-yet`))
		Expect(shard.Probe(ctx, "/healthz")).To(Succeed())
		Expect(shard.Terminate()).To(BeZero())
	})
})
