//go:build linux

// Package run_test runs `ringshard run` as a process, with a real sharder, and with the rights that the
// kustomize component gives.
package run_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/test/testenv"
)

// example is the name of the example's namespace, service account, Deployment and ring.
const example = "reloader"

var (
	ctx     = context.Background()
	cluster *testenv.Cluster
)

func TestRun(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(2 * time.Minute)
	SetDefaultEventuallyPollingInterval(50 * time.Millisecond)
	RunSpecs(t, "Run")
}

var _ = BeforeSuite(func() {
	logf.SetLogger(GinkgoLogr)
	cluster = must(testenv.Start())
	DeferCleanup(cluster.Stop)
	strict := client.WithFieldValidation(cluster.Client, metav1.FieldValidationStrict)
	for _, obj := range must(testenv.Render(filepath.Join(testenv.Root(), "config", "examples", example))) {
		Expect(strict.Create(ctx, obj)).To(Succeed())
	}
	sharder := must(cluster.RunSharder(ctx, must(cluster.Install("sharder"))))
	DeferCleanup(sharder.Kill)

	// For the children.
	GinkgoT().Setenv("KUBECONFIG", cluster.Kubeconfig)
	GinkgoT().Setenv("KUBECACHEDIR", filepath.Join(cluster.Dir, "cache"))
	GinkgoT().Setenv("PATH", testenv.Assets()+":"+os.Getenv("PATH"))
})

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

// ring is the name of a ring over the Secrets, and their ConfigMaps, in the namespace of that name.
type ring string

func newRing(name string, partitions int32) ring {
	GinkgoHelper()
	Expect(cluster.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})).To(Succeed())
	Expect(cluster.Client.Create(ctx, &v1alpha1.ControllerRing{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1alpha1.ControllerRingSpec{
			Cache:          v1alpha1.CacheShare,
			LeaseNamespace: example, Partitions: partitions, RebalanceDelay: &metav1.Duration{},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: name}},
			Resources: []v1alpha1.RingResource{{
				GroupResource:       v1alpha1.GroupResource{Resource: "secrets"},
				ControlledResources: []v1alpha1.GroupResource{{Resource: "configmaps"}},
			}},
		},
	})).To(Succeed())
	return ring(name)
}

func (r ring) ready() bool {
	var obj v1alpha1.ControllerRing
	Expect(cluster.Client.Get(ctx, client.ObjectKey{Name: string(r)}, &obj)).To(Succeed())
	return meta.IsStatusConditionTrue(obj.Status.Conditions, v1alpha1.ConditionReady)
}

// flags returns those of a shard. Later flags override them.
func (r ring) flags(name string) []string {
	return []string{
		"run", "--ring=" + string(r), "--shard-name=" + name, "--kubeconfig=" + cluster.Kubeconfig,
		"--as=system:serviceaccount:" + example + ":" + example,
		"--lease-duration=4s", "--restart-delay=100ms", "--health-probe-bind-address=0",
	}
}

// start starts a shard. args are more flags, "--" and the program.
func (r ring) start(name string, args ...string) *testenv.Process {
	GinkgoHelper()
	shard := must(cluster.Run(testenv.Binary("ringshard"), append(r.flags(name), args...)...))
	DeferCleanup(func() {
		shard.Kill()
		GinkgoWriter.Printf("The output of %s:\n%s", name, shard.Output())
	})
	return shard
}

func (r ring) settled(shards ...string) {
	GinkgoHelper()
	Eventually(func() error {
		_, err := cluster.Settled(ctx, string(r), shards...)
		return err
	}).Should(Succeed())
}

// members returns the names of the shards whose membership has not ended.
func (r ring) members() (names []string) {
	var list coordinationv1.LeaseList
	Expect(cluster.Client.List(ctx, &list, client.MatchingLabels{v1alpha1.LabelRing: string(r)})).To(Succeed())
	for i := range list.Items {
		if lease := protocol.ParseLease(&list.Items[i]); !lease.Ended() && lease.Notice() == "" {
			names = append(names, lease.Shard)
		}
	}
	return names
}

// proxied returns a proxy, and the flag that makes a supervisor use it. Its child does not.
func proxied() (*testenv.Proxy, string) {
	proxy := must(testenv.NewProxy(cluster.Config))
	DeferCleanup(proxy.Close)
	return proxy, "--server=" + proxy.Config.Host
}

func exitCode(shard *testenv.Process) int {
	GinkgoHelper()
	Eventually(shard.Done()).Should(BeClosed())
	return shard.ExitCode()
}
