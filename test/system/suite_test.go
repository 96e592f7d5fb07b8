// Package system_test runs the shipped binaries as processes, each as its shipped service account.
package system_test

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/tools/clientcmd"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/test/testenv"
)

var (
	ctx     = context.Background()
	cluster *testenv.Cluster

	sharder           *testenv.Manager
	sharderLink       *testenv.Proxy
	sharderKubeconfig string
)

func TestSystem(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(3 * time.Minute)
	SetDefaultEventuallyPollingInterval(100 * time.Millisecond)
	RunSpecs(t, "System")
}

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

// behindProxy returns a proxy with the identity of a kubeconfig, and a kubeconfig for that.
func behindProxy(kubeconfig string) (*testenv.Proxy, string) {
	GinkgoHelper()
	proxy := must(testenv.NewProxy(must(clientcmd.BuildConfigFromFlags("", kubeconfig))))
	DeferCleanup(proxy.Close)
	return proxy, must(proxy.Kubeconfig(cluster.Dir))
}

func startSharder() {
	GinkgoHelper()
	sharder = must(cluster.RunSharder(ctx, sharderKubeconfig, "--leader-elect"))
}

var _ = BeforeSuite(func() {
	logf.SetLogger(GinkgoLogr)
	cluster = must(testenv.Start())
	DeferCleanup(cluster.Stop)
	sharderLink, sharderKubeconfig = behindProxy(must(cluster.Install("sharder")))
	startSharder()
	DeferCleanup(func() {
		Expect(sharder.Terminate()).To(BeZero())
		Expect(sharder.Output()).NotTo(ContainSubstring("is forbidden: User"))
	})
})
