// Package system_test runs the shipped binaries as processes, each as its shipped service account.
package system_test

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/test/testenv"
)

var (
	ctx     = context.Background()
	cluster *testenv.Cluster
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

var _ = BeforeSuite(func() {
	logf.SetLogger(GinkgoLogr)
	cluster = must(testenv.Start())
	DeferCleanup(cluster.Stop)
	sharder := must(cluster.RunSharder(ctx, must(cluster.Install("sharder"))))
	DeferCleanup(func() {
		Expect(sharder.Terminate()).To(BeZero())
		Expect(sharder.Output()).NotTo(ContainSubstring("is forbidden: User"))
	})
})
