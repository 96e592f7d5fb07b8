// Package cli_test runs the ringshard binary against a real API server. No sharder runs, so each spec
// writes the state that it asks about, and that state stays put.
package cli_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/test/testenv"
)

var (
	ctx     = context.Background()
	cluster *testenv.Cluster
)

func TestCLI(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(2 * time.Minute)
	RunSpecs(t, "CLI")
}

var _ = BeforeSuite(func() {
	logf.SetLogger(GinkgoLogr)
	cluster = must(testenv.Start())
	DeferCleanup(cluster.Stop)
})

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

// startProgram runs a program that knows of no cluster but the suite's.
func startProgram(path string, args ...string) *gexec.Session {
	GinkgoHelper()
	cmd := exec.Command(path, args...)
	cmd.Env = []string{"KUBECONFIG=" + cluster.Kubeconfig, "HOME=" + cluster.Dir, "PATH=" + filepath.Join(cluster.Dir, "path")}
	session := must(gexec.Start(cmd, GinkgoWriter, GinkgoWriter))
	DeferCleanup(func() { session.Kill().Wait() })
	return session
}

func start(args ...string) *gexec.Session {
	GinkgoHelper()
	return startProgram(testenv.Binary("ringshard"), args...)
}

func succeeded(session *gexec.Session) string {
	GinkgoHelper()
	Eventually(session).Should(gexec.Exit(0))
	return string(session.Out.Contents())
}

// output returns what a command prints, which must succeed.
func output(args ...string) string {
	GinkgoHelper()
	return succeeded(start(args...))
}

// failure returns the one line with which a command must fail.
func failure(args ...string) string {
	GinkgoHelper()
	session := start(args...)
	Eventually(session).Should(gexec.Exit(1))
	Expect(string(session.Err.Contents())).To(MatchRegexp(`^error: [[:print:]]+\n$`))
	return string(session.Err.Contents())
}

func create[T client.Object](obj T) T {
	GinkgoHelper()
	Expect(cluster.Client.Create(ctx, obj)).To(Succeed())
	return obj
}

func link(name string) {
	GinkgoHelper()
	path := filepath.Join(cluster.Dir, "path", name)
	Expect(os.MkdirAll(filepath.Dir(path), 0o700)).To(Succeed())
	Expect(os.Symlink(testenv.Binary("ringshard"), path)).To(Succeed())
}

// ring has 4 partitions, and selects the Secrets and their ConfigMaps in a namespace of its own name.
type ring struct {
	*v1alpha1.ControllerRing
	table *v1alpha1.RingAssignment
}

func newRing(name string) *ring {
	GinkgoHelper()
	create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	r := &ring{ControllerRing: create(&v1alpha1.ControllerRing{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1alpha1.ControllerRingSpec{
			Cache:          v1alpha1.CacheShare,
			LeaseNamespace: name, Partitions: 4,
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: name}},
			Resources: []v1alpha1.RingResource{{
				GroupResource:       v1alpha1.GroupResource{Resource: "secrets"},
				ControlledResources: []v1alpha1.GroupResource{{Resource: "configmaps"}},
			}},
		},
	})}
	r.table = create(protocol.NewTable(r.ControllerRing).Object())
	DeferCleanup(r.delete)
	return r
}

func (r *ring) delete() error {
	return client.IgnoreNotFound(cluster.Client.Delete(ctx, r.ControllerRing))
}

// join adds a shard that holds all that its row has. Its Lease does not go overdue while a spec runs.
func (r *ring) join(shard, granted, releasing string) *coordinationv1.Lease {
	GinkgoHelper()
	lease := &coordinationv1.Lease{}
	(&protocol.Lease{
		Namespace: r.Name, Name: protocol.LeaseName(r.Name, shard), Ring: r.Name, Shard: shard, Holder: shard,
		Duration: time.Minute, Renewal: time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro(),
		Report: protocol.Report{
			Table: r.table.UID, Generation: r.table.Generation + 1, DrainSeconds: 10,
			Held: must(partition.Parse(granted)).Union(must(partition.Parse(releasing))),
		},
	}).WriteTo(lease)
	create(lease)
	r.table.Spec.Settling = false
	r.table.Spec.Shards = append(r.table.Spec.Shards, v1alpha1.ShardAssignment{
		Name: shard, LeaseUID: lease.UID, LeaseDurationSeconds: 60, Granted: granted, Releasing: releasing, ReleasingSince: r.table.Generation + 1,
	})
	Expect(cluster.Client.Update(ctx, r.table)).To(Succeed())
	return lease
}

// meta returns the metadata of an object in a partition, or with no label if that is negative.
func (r *ring) meta(name string, p int) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{Namespace: r.Name, Name: name, Labels: map[string]string{"keep": "me"}}
	if p >= 0 {
		meta.Labels[v1alpha1.PartitionLabel(r.Name)] = strconv.Itoa(p)
	}
	return meta
}

func controlledBy(meta metav1.ObjectMeta, kind string, owner client.Object) metav1.ObjectMeta {
	meta.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind(kind))}
	return meta
}
