// Package conformance_test holds a shard's cache and client to controller-runtime's own. Every spec
// runs against every entry of subjects, and all but a few for a main resource, a controlled resource
// and a type outside the ring. Where a subject differs, an entry of differences says how.
package conformance_test

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/test/testenv"
)

const (
	systemNamespace = "ringshard-system"
	// subjectLabel names, on a namespace, the subject whose ring selects it.
	subjectLabel = "conformance-subject"
)

var (
	ctx     = context.Background()
	cluster *testenv.Cluster
	api     client.Client
)

func TestConformance(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(30 * time.Second)
	SetDefaultEventuallyPollingInterval(10 * time.Millisecond)
	SetDefaultConsistentlyDuration(200 * time.Millisecond)
	RunSpecs(t, "Conformance")
}

var _ = BeforeSuite(func() {
	logf.SetLogger(GinkgoLogr)
	klog.SetLogger(GinkgoLogr)
	var err error
	cluster, err = testenv.Start()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(cluster.Stop)
	api = cluster.Client
	Expect(api.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: systemNamespace}})).To(Succeed())
	sharder, err := cluster.RunSharder(ctx, cluster.Kubeconfig, "--leader-elect=false")
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(sharder.Kill)
	for _, s := range subjects {
		if s.ring != nil {
			createRing(s)
		}
	}
})

// createRing makes the ring that the subject's shards join, one at a time.
func createRing(s *subject) {
	ring := &v1alpha1.ControllerRing{ObjectMeta: metav1.ObjectMeta{Name: s.name}, Spec: *s.ring}
	ring.Spec.LeaseNamespace, ring.Spec.Partitions, ring.Spec.RebalanceDelay = systemNamespace, 4, &metav1.Duration{}
	ring.Spec.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{subjectLabel: s.name}}
	ring.Spec.Resources = []v1alpha1.RingResource{
		{GroupResource: v1alpha1.GroupResource{Resource: "secrets"}, ControlledResources: []v1alpha1.GroupResource{{Resource: "configmaps"}}},
		{GroupResource: v1alpha1.GroupResource{Group: "networking.k8s.io", Resource: "ingressclasses"}},
	}
	Expect(api.Create(ctx, ring)).To(Succeed())
	Eventually(func(g Gomega) {
		g.Expect(api.Get(ctx, client.ObjectKeyFromObject(ring), ring)).To(Succeed())
		g.Expect(meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionReady)).To(HaveValue(HaveField("Status", metav1.ConditionTrue)))
	}).Should(Succeed())
}
