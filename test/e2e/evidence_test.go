//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/prometheus/procfs"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shard/membership"
	"github.com/ringshard/ringshard/test/checksums"
	"github.com/ringshard/ringshard/test/testenv"
)

// soonestExpiry is the least that a Lease which is waited out can take from a fault.
var soonestExpiry = membership.DefaultLeaseDuration - protocol.RenewAfter(membership.DefaultLeaseDuration) - time.Second

var _ = Describe("Failover", func() {
	a := checksumController
	var w *workload
	BeforeEach(func(ctx SpecContext) {
		installed(ctx, a)
		w = newWorkload(ctx)
		w.isReconciled(ctx)
	})

	for _, cache := range []v1alpha1.Cache{v1alpha1.CacheWhole, v1alpha1.CacheShare} {
		It("hands over at once when a container has terminated, in "+string(cache), func(ctx SpecContext) {
			DeferCleanup(a.setCache, v1alpha1.CacheShare)
			a.setCache(ctx, cache)
			pods := a.pods(ctx)
			DeferCleanup(func(ctx SpecContext) { a.kubectl(ctx, append([]string{"delete", "pod"}, pods[:2]...)...) })
			for _, pod := range pods[:2] {
				// The kubelet restarts a container at once the first time, and after 10 s the second.
				for _, fate := range []string{"comes back", "stays down"} {
					served := a.servedAfter(ctx, w, pods, pod, func() { signal(a.process(ctx, pod), syscall.SIGKILL) })
					AddReportEntry(fmt.Sprintf("%s: SIGKILL to served, container %s", cache, fate), served.Round(10*time.Millisecond))
					Expect(served).To(BeNumerically("<", soonestExpiry))
				}
			}
			Eventually(func() string {
				return must(ctx, "kubectl", "get", "events", "--all-namespaces", "--field-selector=reason=ShardDied")
			}).Should(ContainSubstring(pods[0] + " was evicted: its container has terminated"))
		})
	}

	It("waits out the Lease of a force-deleted pod whose process still runs", func(ctx SpecContext) {
		pods := a.pods(ctx)
		process := a.process(ctx, pods[0])
		// The pod's replacement would join, and be given partitions by those that work.
		nodes := workers(ctx)
		DeferCleanup(func(ctx SpecContext) { must(ctx, "kubectl", append([]string{"uncordon"}, nodes...)...) })
		must(ctx, "kubectl", append([]string{"cordon"}, nodes...)...)
		// With its kubelet stopped, the node is as one that the control plane cannot reach.
		defer pause(kubeletOf(process))()
		var resume func()
		lease := &coordinationv1.Lease{}
		a.servedAfter(ctx, w, pods, pods[0], func() {
			before, _ := cluster.Settled(ctx, a.ring, pods...)
			a.kubectl(ctx, "delete", "pod", pods[0], "--force", "--grace-period=0")
			Consistently(func() (testenv.Shares, error) { return cluster.Settled(ctx, a.ring, pods...) }, 5*time.Second).Should(Equal(before))
			resume = pause(process)
			// The last renewal may be well before the pause, since a deleted pod's token soon stops working.
			Expect(cluster.Client.Get(ctx, client.ObjectKey{Namespace: a.namespace, Name: protocol.LeaseName(a.ring, pods[0])}, lease)).To(Succeed())
		})
		served := time.Since(lease.Spec.RenewTime.Time)
		resume()
		AddReportEntry("Last renewal of a force-deleted pod to served", served.Round(10*time.Millisecond))
		Expect(served).To(BeNumerically(">", membership.DefaultLeaseDuration))
	})
})

// servedAfter changes one of a shard's Secrets right after a fault, and returns how long it took from
// the fault until its ConfigMap followed.
func (a app) servedAfter(ctx context.Context, w *workload, pods []string, shard string, fault func()) time.Duration {
	GinkgoHelper()
	var share partition.Set
	Eventually(func(g Gomega) {
		shares, err := cluster.Settled(ctx, a.ring, pods...)
		g.Expect(err).NotTo(HaveOccurred())
		ring, _, err := cluster.Ring(ctx, a.ring)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(ring.Status.Conditions).To(HaveEach(HaveField("Status", metav1.ConditionTrue)))
		share = shares[shard]
	}).Should(Succeed())
	secrets := &corev1.SecretList{}
	Expect(cluster.Client.List(ctx, secrets, client.InNamespace(w.namespace))).To(Succeed())
	secret := &secrets.Items[slices.IndexFunc(secrets.Items, func(s corev1.Secret) bool {
		return share.Has(partition.KeyOf(schema.GroupKind{Kind: "Secret"}, w.namespace, s.Name).Partition(partitions))
	})]
	sums := func() (map[string]string, error) {
		child := checksums.ConfigMapOf(w.namespace, secret.Name)
		err := cluster.Client.Get(ctx, client.ObjectKeyFromObject(child), child)
		return child.Data, err
	}
	before, err := sums()
	Expect(err).NotTo(HaveOccurred())

	fault()
	began := time.Now()
	patch := client.MergeFrom(secret.DeepCopy())
	secret.Data = checksums.Payload()
	Expect(cluster.Client.Patch(ctx, secret, patch)).To(Succeed())
	Eventually(sums).WithPolling(20 * time.Millisecond).ShouldNot(Equal(before))
	return time.Since(began)
}

// process returns the process of a pod's running container, which its cgroup identifies. The image has
// nothing that could send it a signal.
func (a app) process(ctx context.Context, name string) procfs.Proc {
	GinkgoHelper()
	pod := &corev1.Pod{}
	Eventually(func(g Gomega) {
		g.Expect(cluster.Client.Get(ctx, client.ObjectKey{Namespace: a.namespace, Name: name}, pod)).To(Succeed())
		g.Expect(pod.Status.ContainerStatuses[0].State.Running).NotTo(BeNil())
	}).Should(Succeed())
	_, id, _ := strings.Cut(pod.Status.ContainerStatuses[0].ContainerID, "://")
	Expect(id).NotTo(BeEmpty())
	return findProcess(func(p procfs.Proc) bool {
		groups, _ := p.Cgroups()
		return slices.ContainsFunc(groups, func(g procfs.Cgroup) bool { return strings.Contains(g.Path, id) })
	})
}

// kubeletOf returns the kubelet in the process namespace of the container's node.
func kubeletOf(container procfs.Proc) procfs.Proc {
	GinkgoHelper()
	namespace := func(pid int) string {
		name, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/pid", pid))
		return name
	}
	stat, err := container.Stat()
	Expect(err).NotTo(HaveOccurred())
	node := namespace(stat.PPID)
	return findProcess(func(p procfs.Proc) bool {
		name, _ := p.Comm()
		return name == "kubelet" && namespace(p.PID) == node && node != namespace(os.Getpid())
	})
}

func findProcess(match func(procfs.Proc) bool) procfs.Proc {
	GinkgoHelper()
	all, _ := procfs.AllProcs()
	i := slices.IndexFunc(all, match)
	if i < 0 || os.Geteuid() != 0 {
		Skip("this needs root on the Linux machine whose containers are the cluster's nodes")
	}
	return all[i]
}

func signal(p procfs.Proc, signal syscall.Signal) {
	GinkgoHelper()
	Expect(syscall.Kill(p.PID, signal)).To(Succeed())
}

func pause(p procfs.Proc) (resume func()) {
	GinkgoHelper()
	signal(p, syscall.SIGSTOP)
	return func() { signal(p, syscall.SIGCONT) }
}
