package shard_test

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/test/testenv"
)

// The shards of this suite run in the test's process, under the race detector. The sharder is bin/sharder.
var (
	ctx     = context.Background()
	cluster *testenv.Cluster
	api     client.Client
	sharder *testenv.Manager
)

func TestShard(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(25 * time.Millisecond)
	SetDefaultConsistentlyDuration(500 * time.Millisecond)
	RunSpecs(t, "Shard")
}

var _ = BeforeSuite(func() {
	logf.SetLogger(GinkgoLogr)
	var err error
	cluster, err = testenv.Start()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(cluster.Stop)
	api = cluster.Client
	Expect(api.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "ringshard-system"}})).To(Succeed())
	startSharder()
	DeferCleanup(func() { sharder.Kill() })
})

func startSharder() {
	GinkgoHelper()
	var err error
	sharder, err = cluster.RunSharder(ctx, cluster.Kubeconfig, "--leader-elect=false")
	Expect(err).NotTo(HaveOccurred())
}

func withoutSharder(do func()) {
	GinkgoHelper()
	sharder.Kill()
	defer startSharder()
	do()
}

func streamsLists() bool {
	GinkgoHelper()
	scraped, err := cluster.Metrics(ctx)
	Expect(err).NotTo(HaveOccurred())
	return scraped.StreamsLists()
}
