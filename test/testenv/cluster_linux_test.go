package testenv_test

import (
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/test/testenv"
)

func TestStartSaysWhatInstallsTheControlPlane(t *testing.T) {
	t.Setenv("KUBEBUILDER_ASSETS", t.TempDir())
	_, err := testenv.Start(testenv.WithoutCRDs)
	NewWithT(t).Expect(err).To(MatchError(ContainSubstring("make setup-envtest")))
}

// The test runs itself again in a network namespace that has only the loopback interface.
func TestStartWithNoDefaultRoute(t *testing.T) {
	const inside = "TESTENV_HAS_NO_ROUTE"
	g := NewWithT(t)
	if os.Getenv(inside) == "" {
		again := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		again.Env, again.Stdout, again.Stderr = append(os.Environ(), inside+"=true"), t.Output(), t.Output()
		again.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
		if err := again.Start(); err != nil {
			t.Skip("this user may not make a network namespace:", err)
		}
		g.Expect(again.Wait()).To(Succeed())
		return
	}

	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	g.Expect(err).NotTo(HaveOccurred())
	loopback, err := unix.NewIfreq("lo")
	g.Expect(err).NotTo(HaveOccurred())
	loopback.SetUint16(unix.IFF_UP)
	g.Expect(unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback)).To(Succeed())

	logf.SetLogger(logr.Discard())
	cluster, err := testenv.Start(testenv.WithoutCRDs)
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { g.Expect(cluster.Stop()).To(Succeed()) })
	g.Expect(cluster.Kubectl(t.Context(), "", "create", "namespace", "offline")).To(Succeed())
}
