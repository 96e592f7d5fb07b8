//go:build linux

package run_test

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/test/chaos/checker"
	"github.com/ringshard/ringshard/test/testenv"
)

func (r ring) secret(i int) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: string(r), Name: "s" + strconv.Itoa(i)}}
}

func (r ring) secrets() []corev1.Secret {
	var list corev1.SecretList
	Expect(cluster.Client.List(ctx, &list, client.InNamespace(r))).To(Succeed())
	return list.Items
}

// change keeps changing the ring's Secrets, and adds one now and then, until it is stopped.
func (r ring) change(count int, user checker.Actor) (stop func()) {
	changing, cancel := context.WithCancel(ctx)
	var done sync.WaitGroup
	serial := 0
	done.Go(func() {
		defer GinkgoRecover()
		wait.UntilWithContext(changing, func(context.Context) {
			serial++
			secret := r.secret(serial % count)
			write := func() error {
				return cluster.Client.Patch(ctx, secret, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"stringData": {"n": "%d"}}`, serial)))
			}
			if serial%10 == 0 && serial < 10*count {
				secret = r.secret(count + serial)
				write = func() error { return cluster.Client.Create(ctx, secret) }
			}
			Expect(user.Write("Secret/"+client.ObjectKeyFromObject(secret).String(), secret, write)).To(Succeed())
		}, 100*time.Millisecond)
	})
	return func() { cancel(); done.Wait() }
}

var _ = Describe("a controller that knows nothing of Ringshard", func() {
	It("runs as three shards through scale-out, SIGTERM, SIGKILL and a cut, with no overlap and nothing missed", func() {
		const population = 30
		r, dir := newRing("mirror", 1024), GinkgoT().TempDir()
		mirror := filepath.Join(dir, "mirror")
		build := exec.Command("go", "build", "-o", mirror, "./mirror")
		build.Env, build.Stderr = append(build.Environ(), "CGO_ENABLED=0"), GinkgoWriter
		Expect(build.Run()).To(Succeed())
		for dependency := range strings.FieldsSeq(string(must(exec.Command("go", "list", "-deps", "./mirror").Output()))) {
			Expect(dependency).NotTo(MatchRegexp(`ringshard/(api|internal|pkg)/`))
		}

		Eventually(r.ready).Should(BeTrue())
		for i := range population {
			Expect(cluster.Client.Create(ctx, r.secret(i))).To(Succeed())
		}
		journal := must(checker.Open(dir, checker.User))
		DeferCleanup(journal.Close)
		stopChanging := r.change(population, journal.Outside())
		DeferCleanup(stopChanging)

		start := func(name string, flags ...string) *testenv.Process {
			return r.start(name, append(flags, "--", mirror, "--selector={selector}", "--journal="+dir)...)
		}
		// working waits until these shards have the ring, and each Secret has been reconciled since.
		working := func(shards ...string) {
			GinkgoHelper()
			r.settled(shards...)
			since := checker.Now()
			Eventually(func() sets.Set[string] {
				waiting := sets.New[string]()
				for i := range population {
					waiting.Insert("Secret/" + client.ObjectKeyFromObject(r.secret(i)).String())
				}
				for _, record := range must(checker.Load(dir)) {
					if record.Op == checker.OpBegin && record.At > since {
						waiting.Delete(record.Object)
					}
				}
				return waiting
			}).WithPolling(250 * time.Millisecond).Should(BeEmpty())
		}

		By("scaling out")
		proxy, server := proxied()
		a, b := start("a"), start("b")
		working("a", "b")
		start("c", server)
		working("a", "b", "c")

		By("replacing a shard with SIGTERM")
		a.Signal(syscall.SIGTERM)
		start("d")
		Expect(exitCode(a)).To(BeZero())
		working("b", "c", "d")

		By("replacing a supervisor with SIGKILL")
		b.Kill()
		start("e")
		working("c", "d", "e")

		By("cutting a supervisor off, while its child still reaches the API server")
		proxy.Cut()
		working("d", "e")
		proxy.Intercept(nil)
		working("c", "d", "e")

		stopChanging()
		Eventually(func() []checker.Violation {
			var configMaps corev1.ConfigMapList
			Expect(cluster.Client.List(ctx, &configMaps, client.InNamespace(r))).To(Succeed())
			return checker.CheckFinal(r.secrets(), configMaps.Items)
		}).Should(BeEmpty())
		report := checker.Check(must(checker.Load(dir)))
		AddReportEntry("checked", fmt.Sprintf("%d reconciles, %d hand-overs of an object", report.Reconciles, report.HandOvers))
		Expect(report.Violations).To(BeEmpty())
		Expect(report.HandOvers).To(BeNumerically(">=", 2*population))
	})

	It("can be a shell script around kubectl", func() {
		r := newRing("script", 2)
		Eventually(r.ready).Should(BeTrue())
		for i := range 6 {
			Expect(cluster.Client.Create(ctx, r.secret(i))).To(Succeed())
		}
		expectMarkedBy := func(shards ...string) {
			GinkgoHelper()
			r.settled(shards...)
			Eventually(func(g Gomega) {
				shares, err := cluster.Settled(ctx, string(r), shards...)
				g.Expect(err).NotTo(HaveOccurred())
				var seenBy []string
				for _, secret := range r.secrets() {
					p, err := strconv.Atoi(secret.Labels[v1alpha1.PartitionLabel(string(r))])
					g.Expect(err).NotTo(HaveOccurred())
					g.Expect(secret.Annotations).To(HaveKeyWithValue("seen-by", shares.Holder(p)))
					seenBy = append(seenBy, shares.Holder(p))
				}
				g.Expect(seenBy).To(ContainElements(shards))
			}).Should(Succeed())
		}
		a := r.start("a", "testdata/annotate.sh", "a")
		r.start("b", "testdata/annotate.sh", "b")
		expectMarkedBy("a", "b")
		Expect(a.Terminate()).To(Equal(128 + int(syscall.SIGTERM)))
		Expect(cluster.Client.Create(ctx, r.secret(6))).To(Succeed())
		expectMarkedBy("b")
	})
})
