package sharder_test

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// inPod makes a pod, and a Lease of a long duration that names it and takes half of the ring from b.
func (r *ring) inPod(b *shard) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: r.name, Name: "a"},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "manager", Image: "any"}}},
	}
	create(pod)
	expectShares([]*shard{b}, 8)
	table, err := r.table()
	Expect(err).NotTo(HaveOccurred())
	obj := r.lease("a")
	(&protocol.Lease{
		Namespace: obj.Namespace, Name: obj.Name, Ring: r.name, Shard: "a", Holder: "a_2", Duration: long,
		Report: protocol.Report{Table: table.UID, DrainSeconds: 10, Pod: pod.Name},
	}).WriteTo(obj)
	create(obj)
	expectShares([]*shard{b}, 4)
	return pod
}

func (r *ring) allowPods() {
	name := metav1.ObjectMeta{Namespace: r.name, Name: "pods"}
	create(&rbacv1.Role{ObjectMeta: name, Rules: []rbacv1.PolicyRule{rule("", "pods", "watch")}})
	create(&rbacv1.RoleBinding{
		ObjectMeta: name, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "pods"}, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "sharder"}},
	})
}

func terminate(pod *corev1.Pod, holder string) {
	GinkgoHelper()
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name: "manager", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137, Message: protocol.Mark(holder)}},
	}}
	Expect(cluster.Client.Status().Update(context.Background(), pod)).To(Succeed())
}

var _ = Describe("A shard in a pod", func() {
	It("is evicted once the sharder may see that its container has terminated", func() {
		r := newRing(8)
		b := r.start("b", long)
		terminate(r.inPod(b), "a_2")
		Consistently(b.count, time.Second).Should(Equal(4))
		r.allowPods()
		Eventually(b.count).Should(Equal(8))
		Eventually(r.events).Should(ContainElement("ShardDied: Shard a was evicted: its container has terminated"))
	})

	It("is not for the end of an earlier container, nor for the deletion of the pod", func(ctx SpecContext) {
		r := newRing(8)
		r.allowPods()
		b := r.start("b", long)
		pod := r.inPod(b)
		terminate(pod, "a_1")
		Expect(cluster.Client.Delete(ctx, pod, client.GracePeriodSeconds(0))).To(Succeed())
		Consistently(b.count, 2*time.Second).Should(Equal(4))
	})
})
