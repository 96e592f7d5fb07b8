// Package labels_test shows that the partition label does no harm: to programs that see it and copy it, and
// to Kubernetes' own controllers, which run here. The sharder has the shipped rights.
package labels_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/test/testenv"
)

var (
	ctx               = context.Background()
	cluster           *testenv.Cluster
	api               client.Client
	sharder           *testenv.Manager
	sharderKubeconfig string
	// noControllers is why Kubernetes' own controllers do not run, or nil.
	noControllers error
)

func TestLabels(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(100 * time.Millisecond)
	RunSpecs(t, "Labels")
}

var _ = BeforeSuite(func() {
	logf.SetLogger(GinkgoLogr)
	var err error
	cluster, err = testenv.Start()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(cluster.Stop)
	api = cluster.Client

	controllerManager := filepath.Join(testenv.Assets(), "kube-controller-manager")
	if _, noControllers = os.Stat(controllerManager); noControllers == nil {
		controllers, err := cluster.Run(controllerManager, "--kubeconfig="+cluster.Kubeconfig, "--leader-elect=false", "--secure-port=0",
			"--kube-api-qps=500", "--kube-api-burst=500",
			"--controllers=deployment,replicaset,statefulset,job,endpoint,endpointslice,garbagecollector")
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(controllers.Kill)
	}

	create(&rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: "rings", Labels: map[string]string{v1alpha1.LabelAggregateToSharder: "true"}},
		Rules: []rbacv1.PolicyRule{{
			APIGroups: []string{"", "apps", "batch", "discovery.k8s.io", rbacv1.GroupName},
			Resources: []string{"*"}, Verbs: []string{"get", "list", "watch", "patch"},
		}},
	})
	sharderKubeconfig, err = cluster.Install("sharder")
	Expect(err).NotTo(HaveOccurred())
	startSharder()
	DeferCleanup(func() { sharder.Kill() })
})

func needControllers() {
	if noControllers != nil {
		Skip("put a kube-controller-manager beside kube-apiserver, as `make setup-envtest` does with micromamba: "+noControllers.Error(), 1)
	}
}

func startSharder() {
	GinkgoHelper()
	var err error
	sharder, err = cluster.RunSharder(ctx, sharderKubeconfig, "--leader-elect=false")
	Expect(err).NotTo(HaveOccurred())
}

func withoutSharder(do func()) {
	GinkgoHelper()
	sharder.Kill()
	defer startSharder()
	do()
}

func create[T client.Object](obj T) T {
	GinkgoHelper()
	Expect(api.Create(ctx, obj)).To(Succeed())
	return obj
}

// rest is longer than the second for which the EndpointSlice controller puts off a sync.
const rest = 1500 * time.Millisecond

// awaitRest waits until nobody has asked to write to a workload, a Service or what belongs to them for a while.
func awaitRest() {
	GinkgoHelper()
	count, since := -1, time.Now()
	Eventually(func(g Gomega) time.Duration {
		metrics, err := cluster.Metrics(ctx)
		g.Expect(err).NotTo(HaveOccurred())
		if n := metrics.Writes("secrets", "deployments", "replicasets", "pods", "statefulsets", "controllerrevisions", "jobs", "services",
			"endpointslices", "endpoints", "roles", "mutatingwebhookconfigurations"); n != count {
			count, since = n, time.Now()
		}
		return time.Since(since)
	}).WithPolling(rest/2).Should(BeNumerically(">", rest), "the writes do not end")
}
