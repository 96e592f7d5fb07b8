//go:build linux

package run_test

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/test/testenv"
)

func get(url string) func() (string, error) {
	return func() (string, error) {
		resp, err := http.Get(url)
		if err != nil {
			return "", err
		}
		defer func() { _ = resp.Body.Close() }()
		body, err := io.ReadAll(resp.Body)
		return string(body), err
	}
}

// processIn waits for a line "pid N" in the output, and returns that process's directory.
func processIn(output func() string) string {
	GinkgoHelper()
	line := regexp.MustCompile(`(?m)^pid (\d+)$`)
	Eventually(output).Should(MatchRegexp(line.String()))
	return "/proc/" + line.FindStringSubmatch(output())[1]
}

var _ = Describe("the supervisor", func() {
	DescribeTable("refuses in one line, before it asks the cluster anything", func(status int, want string, args ...string) {
		proxy, server := proxied()
		proxy.Intercept(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
			defer GinkgoRecover()
			Fail("it asked for " + r.URL.Path)
		})
		shard := ring("any").start("a", append([]string{server}, args...)...)
		Expect(exitCode(shard)).To(Equal(status))
		Expect(shard.Output()).To(And(MatchRegexp(`^error: .*\n$`), ContainSubstring(want)))
	},
		Entry(nil, 127, "executable file not found", "--", "no-such-program"),
		Entry(nil, 127, "no such file", "--", "/no/such/program"),
		Entry(nil, 127, "no shell is involved", "--", "sleep 1"),
		Entry(nil, 126, "permission denied", "--", "./suite_test.go"),
		Entry(nil, 1, "no program to run", "--"),
		Entry(nil, 1, "--ring is empty", "--ring=", "--lease-duration=1h", "true"),
		Entry(nil, 1, "say so with --never-deletes-unlisted", "--never-deletes-unlisted=false", "true"),
		Entry(nil, 1, "write NAME or NAMESPACE/NAME", "--leader-lease=a/b/c", "true"),
		Entry(nil, 1, "write NAME or NAMESPACE/NAME", "--leader-lease=a/", "true"),
		Entry(nil, 1, "--restart-delay -1s is out of range", "--restart-delay=-1s", "true"),
	)

	It("does not take it for granted that the program never deletes what it does not see listed", func() {
		shard := must(cluster.Run(testenv.Binary("ringshard"), "run", "--ring=any", "true"))
		DeferCleanup(shard.Kill)
		Expect(exitCode(shard)).To(Equal(1))
		Expect(shard.Output()).To(ContainSubstring("--never-deletes-unlisted"))
	})

	It("passes on the selector, the output and the exit status, and leaves the ring with its child", func() {
		r := newRing("status", 3)
		GinkgoT().Setenv("OWN_NAME", "app=a,{selector}")
		shard := r.start("a", "--", "sh", "-c", `printf '[%s]\n' "$@" "$RINGSHARD_SELECTOR" "$OWN_NAME"; echo sorry >&2; exit 42`,
			"sh", "-l={selector}", "$(true) *")
		Expect(exitCode(shard)).To(Equal(42))
		Expect(shard.Output()).To(ContainSubstring(
			strings.ReplaceAll("[-l=S]\n[$(true) *]\n[S]\n[app=a,S]\nsorry\n", "S", "partition.ringshard.dev/status in (0,1,2)")))
		Expect(r.members()).To(BeEmpty())
	})

	It("stands by ready, and takes over only when a stubborn child is dead and its writes have had time to land", func() {
		r := newRing("stubborn", 1)
		a := r.start("a", "--drain-timeout=500ms", "--lease-duration=6s", "--", "sh", "-c",
			`trap 'echo got TERM' TERM; trap 'echo got USR1' USR1; echo pid $$; while :; do sleep 0.05; done`)
		child := processIn(a.Output)
		a.Signal(syscall.SIGUSR1)
		Eventually(a.Output).Should(ContainSubstring("got USR1"))

		probes, metrics := must(testenv.FreeAddress()), must(testenv.FreeAddress())
		b := r.start("b", "--health-probe-bind-address="+probes, "--metrics-bind-address="+metrics, "--metrics-secure=false",
			"--", "sh", "-c", `setsid sleep 600 & echo pid $!; wait`)
		Eventually(get("http://" + probes + "/readyz")).Should(Equal("ok"))
		Expect(get("http://" + probes + "/healthz")()).To(Equal("ok"))
		Eventually(get("http://" + metrics + "/metrics")).Should(ContainSubstring(`ringshard_run_child_starts_total{ring="stubborn"} 0`))

		stopped := time.Now()
		a.Signal(syscall.SIGTERM)
		descendant := processIn(b.Output)
		Expect(time.Since(stopped)).To(BeNumerically(">", 500*time.Millisecond+protocol.DoubtWait(6*time.Second)))
		Expect(child).NotTo(BeAnExistingFile())
		Expect(exitCode(a)).To(Equal(128 + int(syscall.SIGKILL)))
		Expect(a.Output()).To(ContainSubstring("got TERM"))
		Eventually(get("http://" + metrics + "/metrics")).Should(ContainSubstring(`ringshard_run_child_partitions{ring="stubborn"} 1`))

		By("taking even a daemon with it when its whole process group is killed")
		Expect(syscall.Kill(-b.PID(), syscall.SIGKILL)).To(Succeed())
		Eventually(descendant).ShouldNot(BeAnExistingFile())
	})

	It("fences the child even while nobody reads the log", func() {
		r := newRing("unread", 1)
		unread, log, err := os.Pipe()
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(unread.Close)
		DeferCleanup(log.Close)
		out := must(os.Create(filepath.Join(GinkgoT().TempDir(), "out")))
		DeferCleanup(out.Close)
		// Once the log is full, the supervisor's next line blocks it. Deleting the ring makes it log.
		shard := exec.Command(testenv.Binary("ringshard"), append(r.flags("a"), "--drain-timeout=1h", "--", "sh", "-c",
			`trap '' TERM; dd if=/dev/zero of=/dev/fd/5 bs=1 oflag=nonblock 5>&2 2>/dev/null; echo pid $$; exec sleep 600`)...)
		shard.Stdout, shard.Stderr = out, log
		Expect(shard.Start()).To(Succeed())
		DeferCleanup(func() { _, _ = shard.Process.Kill(), shard.Wait() })
		child := processIn(func() string { return string(must(os.ReadFile(out.Name()))) })
		Expect(cluster.Client.Delete(ctx, &v1alpha1.ControllerRing{ObjectMeta: metav1.ObjectMeta{Name: string(r)}})).To(Succeed())
		Eventually(child).ShouldNot(BeAnExistingFile())
	})
})

var _ = Describe("a ring that names no cache", func() {
	It("makes run say what to do, and runs the program once that is done", func() {
		r := ring("unset")
		shard := r.start("a", "--", "sh", "-c", "echo runs; exec sleep 600")
		obj := &v1alpha1.ControllerRing{
			ObjectMeta: metav1.ObjectMeta{Name: string(r)},
			Spec: v1alpha1.ControllerRingSpec{
				LeaseNamespace: example, Resources: []v1alpha1.RingResource{{GroupResource: v1alpha1.GroupResource{Resource: "configmaps"}}},
			},
		}
		Expect(cluster.Client.Create(ctx, obj)).To(Succeed())
		DeferCleanup(cluster.Client.Delete, ctx, obj)
		Eventually(shard.Output).Should(ContainSubstring("Set its spec.cache to Share"))
		Eventually(func() ([]metav1.Condition, error) {
			err := cluster.Client.Get(ctx, client.ObjectKeyFromObject(obj), obj)
			return obj.Status.Conditions, err
		}).Should(ContainElement(HaveField("Message", ContainSubstring("`ringshard run` need labels: set spec.cache to Share"))))
		Expect(shard.Output()).NotTo(ContainSubstring("runs\n"))

		Expect(cluster.Kubectl(ctx, "", "patch", "controllerring", string(r), "--type=merge", `--patch={"spec":{"cache":"Share"}}`)).To(Succeed())
		Eventually(shard.Output).Should(ContainSubstring("runs\n"))
	})
})

var _ = Describe("the kustomize component", func() {
	It("makes a pod that the restricted profile admits, whose init container provides the entry point", func() {
		Eventually(ring(example).ready).Should(BeTrue())
		var deployment appsv1.Deployment
		Expect(cluster.Client.Get(ctx, client.ObjectKey{Namespace: example, Name: example}, &deployment)).To(Succeed())
		pod := deployment.Spec.Template.Spec
		Expect(cluster.Client.Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: example, Name: "a"}, Spec: *pod.DeepCopy()})).To(Succeed())
		Expect(pod.Containers).To(HaveExactElements(HaveField("Name", example)))

		// The pod's own command lines, with a directory for the volume and echo for the image's program.
		volume := GinkgoT().TempDir()
		local := strings.NewReplacer("/ringshard/", volume+"/", "/ringshard", volume, "$(POD_NAME)", "a", ":8091", "0", "/app", "echo")
		words := func(c corev1.Container) []string {
			return strings.Split(local.Replace(strings.Join(append(c.Command, c.Args...), "\n")), "\n")
		}
		for range 2 {
			Expect(exitCode(must(cluster.Run(testenv.Binary("ringshard"), words(pod.InitContainers[0])...)))).To(BeZero())
		}
		Expect(os.ReadDir(volume)).To(HaveLen(1))
		command := words(pod.Containers[0])
		shard := must(cluster.Run(command[0], command[1:]...))
		DeferCleanup(shard.Kill)
		Eventually(shard.Output).Should(MatchRegexp(`--resource-label-selector=partition.ringshard.dev/reloader in \(0,1,[0-9,]+,1023\)\n`))
	})
})
