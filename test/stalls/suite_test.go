// Package stalls_test puts an operator in situations where work could be lost or held up in silence.
// The operator runs in the test's process, unsharded and in both modes. The sharder is bin/sharder.
package stalls_test

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/test/testenv"
)

var (
	ctx     = context.Background()
	cluster *testenv.Cluster
	api     client.Client
	sharder *testenv.Manager
)

func TestStalls(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(25 * time.Millisecond)
	SetDefaultConsistentlyDuration(500 * time.Millisecond)
	RunSpecs(t, "Stalls")
}

var _ = BeforeSuite(func() {
	logf.SetLogger(GinkgoLogr)
	cluster = must(testenv.Start(func(env *envtest.Environment) {
		// With directories of their own, both can be started again.
		server := env.ControlPlane.GetAPIServer()
		server.CertDir = GinkgoT().TempDir()
		env.ControlPlane.Etcd = &envtest.Etcd{DataDir: GinkgoT().TempDir()}
		// A few workers fill a priority level. Administrators are exempt.
		server.Configure().Set("max-requests-inflight", "10").Set("max-mutating-requests-inflight", "10")
	}))
	DeferCleanup(cluster.Stop)
	api = cluster.Client
	create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "ringshard-system"}})
	startSharder()
	DeferCleanup(func() { sharder.Kill() })
})

func startSharder() {
	GinkgoHelper()
	sharder = must(cluster.RunSharder(ctx, cluster.Kubeconfig, "--leader-elect=false"))
}

func withoutSharder(do func()) {
	GinkgoHelper()
	sharder.Kill()
	defer startSharder()
	do()
}

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

func create[T client.Object](obj T) T {
	GinkgoHelper()
	Expect(api.Create(ctx, obj)).To(Succeed())
	return obj
}
