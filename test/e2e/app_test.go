//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/test/testenv"
)

// app is one of the overlays.
type app struct{ overlay, namespace, deployment, ring string }

var (
	sharder             = app{"sharder", "ringshard-system", "ringshard-sharder", ""}
	checksumController  = app{"checksum-controller", "checksum-system", "checksum-controller", "checksum"}
	namespaceController = app{"namespace-controller", "namespace-system", "namespace-controller", "namespace"}

	examples = []app{checksumController, namespaceController}
	apps     = append([]app{sharder}, examples...)
)

func (a app) repository() string { return os.Getenv("E2E_REGISTRY") + "/" + a.overlay }

// make runs a target for the app. Later arguments override earlier ones.
func (a app) make(ctx context.Context, target string, args ...string) string {
	GinkgoHelper()
	image := a.repository() + ":" + os.Getenv("E2E_TAG")
	return must(ctx, "make", append([]string{target, "APP=" + a.overlay, "IMG=" + image, "KUBECTL=kubectl"}, args...)...)
}

// deployOld deploys the revision UPGRADE_FROM, with the manifests that it had.
func (a app) deployOld(ctx context.Context) {
	GinkgoHelper()
	a.make(ctx, "deploy", "--directory=bin/e2e-old", "KUSTOMIZE="+os.Getenv("KUSTOMIZE"), "IMG="+a.repository()+":"+os.Getenv("E2E_TAG")+"-old")
}

// restart begins a rollout.
func (a app) restart(ctx context.Context) {
	GinkgoHelper()
	a.kubectl(ctx, "rollout", "restart", "deployment", a.deployment)
}

// nodes waits as pods does, and returns the node of each pod.
func (a app) nodes(ctx context.Context) map[string]string {
	GinkgoHelper()
	nodes := map[string]string{}
	for _, name := range a.pods(ctx) {
		pod := &corev1.Pod{}
		Expect(cluster.Client.Get(ctx, client.ObjectKey{Namespace: a.namespace, Name: name}, pod)).To(Succeed())
		nodes[name] = pod.Spec.NodeName
	}
	return nodes
}

func (a app) kubectl(ctx context.Context, args ...string) string {
	GinkgoHelper()
	return must(ctx, "kubectl", append(args, "--namespace", a.namespace)...)
}

func (a app) scale(ctx context.Context, replicas int) {
	GinkgoHelper()
	a.kubectl(ctx, "scale", "deployment", a.deployment, fmt.Sprint("--replicas=", replicas))
}

// pods waits until the Deployment is rolled out and has no other pods, and returns their names.
func (a app) pods(ctx context.Context) (names []string) {
	GinkgoHelper()
	Eventually(func(g Gomega) {
		deployment, pods := &appsv1.Deployment{}, &corev1.PodList{}
		g.Expect(cluster.Client.Get(ctx, client.ObjectKey{Namespace: a.namespace, Name: a.deployment}, deployment)).To(Succeed())
		g.Expect(cluster.Client.List(ctx, pods, client.InNamespace(a.namespace))).To(Succeed())
		status := deployment.Status
		g.Expect(status.ObservedGeneration).To(Equal(deployment.Generation))
		g.Expect([]int32{status.UpdatedReplicas, status.ReadyReplicas, int32(len(pods.Items))}).
			To(HaveEach(*deployment.Spec.Replicas), "updated, ready and existing pods of %s", a.deployment)
		names = nil
		for _, pod := range pods.Items {
			g.Expect(pod.DeletionTimestamp).To(BeNil())
			g.Expect(pod.Status.ContainerStatuses).To(ConsistOf(HaveField("Ready", true)))
			if pod.Status.ContainerStatuses[0].RestartCount > 0 {
				StopTrying("pod " + pod.Name + " has crashed").Now()
			}
			names = append(names, pod.Name)
		}
	}).Should(Succeed())
	return names
}

// settled waits until the ring is ready, served, and balanced over exactly the app's pods.
func (a app) settled(ctx context.Context) (shares testenv.Shares) {
	GinkgoHelper()
	return a.reaches(ctx, v1alpha1.ConditionReady, v1alpha1.ConditionBalanced, v1alpha1.ConditionServing)
}

// reaches waits until the ring is divided evenly over exactly the app's pods, and has these conditions.
func (a app) reaches(ctx context.Context, conditions ...string) (shares testenv.Shares) {
	GinkgoHelper()
	pods := a.pods(ctx)
	Eventually(func(g Gomega) {
		var err error
		shares, err = cluster.Settled(ctx, a.ring, pods...)
		g.Expect(err).NotTo(HaveOccurred())
		ring, _, err := cluster.Ring(ctx, a.ring)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(ring.Status.AvailableShards).To(BeEquivalentTo(len(pods)))
		for _, condition := range conditions {
			g.Expect(meta.FindStatusCondition(ring.Status.Conditions, condition)).To(HaveField("Status", BeEquivalentTo("True")))
		}
	}).Should(Succeed())
	return shares
}

// setCache waits until the shards work in that mode. They restart for it, which other specs would take for
// a crash, so it then replaces the pods.
func (a app) setCache(ctx context.Context, cache v1alpha1.Cache) {
	GinkgoHelper()
	a.kubectl(ctx, "patch", "controllerring", a.ring, "--type=merge", `--patch={"spec":{"cache":"`+string(cache)+`"}}`)
	Eventually(func() string { return must(ctx, testenv.Binary("ringshard"), "status", a.ring, "--no-objects") }).
		Should(MatchRegexp(`Cache: +%s\n`, cache))
	Eventually(func(g Gomega) {
		ring := &v1alpha1.ControllerRing{}
		g.Expect(cluster.Client.Get(ctx, client.ObjectKey{Name: a.ring}, ring)).To(Succeed())
		g.Expect(ring.Status.Conditions).To(HaveEach(And(HaveField("Status", BeEquivalentTo("True")), HaveField("ObservedGeneration", ring.Generation))))
	}).Should(Succeed())
	a.restart(ctx)
	a.settled(ctx)
}
