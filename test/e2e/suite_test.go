//go:build e2e

// Package e2e tests Ringshard on real pods, installed as users install it. Run it with `make test-e2e`.
//
// Every spec stands alone. It starts from whatever the last one left, with installed or uninstalled.
package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/test/testenv"
)

var cluster = &testenv.Cluster{Kubeconfig: os.Getenv("E2E_KUBECONFIG")}

func TestE2E(t *testing.T) {
	if cluster.Kubeconfig == "" {
		t.Fatal("E2E_KUBECONFIG is not set, and this suite never uses the current kubectl context: run `make test-e2e`")
	}
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(3 * time.Minute)
	EnforceDefaultTimeoutsWhenUsingContexts()
	SetDefaultEventuallyPollingInterval(500 * time.Millisecond)
	RunSpecs(t, "e2e")
}

var _ = BeforeSuite(func(ctx SpecContext) {
	log.SetLogger(GinkgoLogr)
	var err error
	cluster.Config, err = clientcmd.BuildConfigFromFlags("", cluster.Kubeconfig)
	Expect(err).NotTo(HaveOccurred())
	cluster.Config.QPS = -1
	cluster.Client, err = client.NewWithWatch(cluster.Config, client.Options{Scheme: testenv.Scheme()})
	Expect(err).NotTo(HaveOccurred())

	Expect(must(ctx, "kubectl", "get", "crds", "--output=name")).NotTo(ContainSubstring("ringshard.dev"),
		"this suite uninstalls Ringshard, so it needs a cluster without it")
	if os.Getenv("E2E_KEEP") == "" {
		DeferCleanup(uninstalled)
	}
})

var _ = JustAfterEach(func(ctx SpecContext) {
	if !CurrentSpecReport().Failed() {
		return
	}
	commands := [][]string{{"get", "pods,leases,events", "--all-namespaces"}, {"get", "ringshard", "--output=yaml"}}
	for _, a := range apps {
		commands = append(commands, []string{"logs", "--namespace", a.namespace, "--selector=control-plane", "--prefix", "--tail=40"})
	}
	for _, args := range commands {
		output, _ := run(ctx, "kubectl", args...)
		GinkgoWriter.Println(output)
	}
})

func run(ctx context.Context, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env = testenv.Root(), append(os.Environ(), "KUBECONFIG="+cluster.Kubeconfig)
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s", program, strings.Join(args, " "), err, output)
	}
	return string(output), err
}

func must(ctx context.Context, program string, args ...string) string {
	GinkgoHelper()
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	output, err := run(ctx, program, args...)
	Expect(err).NotTo(HaveOccurred())
	return output
}
