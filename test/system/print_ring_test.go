package system_test

import (
	"net"
	"net/http"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/test/checksums"
	"github.com/ringshard/ringshard/test/testenv"
)

var _ = Describe("--print-ring", func() {
	It("exits with 0, and neither opens a port nor asks for more than discovery and its ring", func() {
		link, kubeconfig := behindProxy(cluster.Kubeconfig)
		var discoveries, others atomic.Int64
		link.Intercept(func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
			switch r.Method + " " + r.URL.Path {
			case "GET /api", "GET /apis", "GET /api/v1":
				discoveries.Add(1)
			case "GET /apis/ringshard.dev/v1alpha1/controllerrings/checksum", "GET /apis/ringshard.dev/v1alpha1/ringassignments/checksum":
			default:
				others.Add(1)
			}
			apiServer.ServeHTTP(w, r)
		})
		taken := must(net.Listen("tcp", "127.0.0.1:0"))
		DeferCleanup(taken.Close)
		fleet := &checksums.Fleet{Cluster: cluster, Kubeconfig: kubeconfig, Args: []string{
			"--health-probe-bind-address=" + taken.Addr().String(), "--metrics-bind-address=" + taken.Addr().String(),
		}}
		Expect(fleet.PrintRing(ctx)).To(And(ContainSubstring("kind: ControllerRing"), Not(ContainSubstring("did not confirm"))))
		Expect(discoveries.Load()).To(BeNumerically(">", 0))
		Expect(others.Load()).To(BeZero())
	})

	// The cluster is its own, so that no overlay has given the sharder or the shards a right.
	It("prints all that is needed to go from a leader to Whole, to Share and back by rollouts", func() {
		const namespace, count = "printed", 30
		own := must(testenv.Start())
		DeferCleanup(own.Stop)
		DeferCleanup(must(own.RunSharder(ctx, must(own.Install("sharder")))).Kill)
		Expect(checksums.Create(ctx, own.Client, namespace, count)).To(Succeed())
		fleet := &checksums.Fleet{Cluster: own, Kubeconfig: must(own.Install("checksum-controller")), Ring: "printed"}
		DeferCleanup(fleet.Kill)
		for _, given := range []client.Object{
			&v1alpha1.ControllerRing{ObjectMeta: metav1.ObjectMeta{Name: checksums.Ring}},
			&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "ringshard-ring-checksum"}},
			&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "checksum-shard"}},
			&rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: checksums.Namespace, Name: "checksum-shard"}},
		} {
			Expect(own.Client.Delete(ctx, given)).To(Succeed())
		}
		verify := func() error { return checksums.Verify(ctx, own.Client, namespace, count) }
		deleteChecksums := func() {
			GinkgoHelper()
			Expect(own.Client.DeleteAllOf(ctx, &corev1.ConfigMap{}, client.InNamespace(namespace))).To(Succeed())
		}
		states := func() (map[string]checksums.State, error) { return fleet.States(ctx) }

		Expect(fleet.ApplyPrinted(ctx)).To(Succeed())
		Expect(fleet.StartUnsharded(ctx, "leader")).To(Succeed())
		Eventually(verify).Should(Succeed())

		By("starting shards, which wait for the leader")
		fleet.Args = []string{"--lease-duration=6s"}
		Expect(fleet.Start(ctx, "a")).To(Succeed())
		Expect(fleet.Start(ctx, "b")).To(Succeed())
		leader := fleet.Remove("leader")
		DeferCleanup(leader.Kill)
		Consistently(states, "2s", "250ms").Should(HaveEach(HaveField("Reconciles", 0)))
		Expect(leader.Terminate()).To(BeZero())
		Expect(leader.Output()).NotTo(ContainSubstring("is forbidden"))
		Eventually(fleet.Idle).WithArguments(ctx).Should(HaveLen(2))
		deleteChecksums()
		Eventually(verify).Should(Succeed())
		Expect(states()).To(HaveEach(HaveField("Secrets", BeNumerically(">=", count))))

		By("changing to Share")
		Expect(fleet.ApplyPrinted(ctx, checksums.AsShare)).To(Succeed())
		Eventually(states).Should(HaveEach(HaveField("Secrets", And(BeNumerically(">", 0), BeNumerically("<", count)))))
		Eventually(fleet.Idle).WithArguments(ctx).Should(HaveLen(2))
		deleteChecksums()
		Eventually(verify).Should(Succeed())

		By("starting a replica with no ring, which waits for the shards")
		Expect(fleet.StartUnsharded(ctx, "leader")).To(Succeed())
		Consistently(states, "2s", "250ms").Should(HaveKeyWithValue("leader", HaveField("Reconciles", 0)))
		for _, name := range []string{"a", "b"} {
			shard := fleet.Remove(name)
			Expect(shard.Terminate()).To(BeZero())
			Expect(shard.Output()).NotTo(ContainSubstring("is forbidden"))
		}
		deleteChecksums()
		Eventually(verify).Should(Succeed())
	})
})
