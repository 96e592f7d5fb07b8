//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/ringshard/ringshard/test/checksums"
	"github.com/ringshard/ringshard/test/testenv"
)

var _ = It("An embedded ring works in a cluster that has nothing of Ringshard, through a rollout and a crash of its planner", func(ctx SpecContext) {
	uninstalled(ctx)
	Eventually(leftovers).WithContext(ctx).Should(BeEmpty())
	a := checksumController
	a.ring = a.namespace + "/" + checksums.EmbeddedRing
	manifests := filepath.Join(GinkgoT().TempDir(), "embedded.yaml")
	rendered := must(ctx, os.Getenv("KUSTOMIZE"), "build", "config/examples/embedded")
	rendered = strings.ReplaceAll(rendered, "localhost/ringshard/checksum-controller:dev", a.repository()+":"+os.Getenv("E2E_TAG"))
	Expect(os.WriteFile(manifests, []byte(rendered), 0o600)).To(Succeed())
	must(ctx, "kubectl", "apply", "--filename", manifests)
	DeferCleanup(func(ctx SpecContext) { must(ctx, "kubectl", "delete", "--filename", manifests) })

	w := newWorkload(ctx)
	Expect(a.settled(ctx)).To(HaveLen(3))
	w.isReconciled(ctx)
	Expect(must(ctx, testenv.Binary("ringshard"), "status", checksums.EmbeddedRing, "--namespace", a.namespace)).To(MatchRegexp(`Serving: +True\n`))
	w.during(ctx, func() {
		a.restart(ctx)
		a.settled(ctx)
	})
	refusedNothing(ctx, a)

	_, table, err := cluster.Ring(ctx, a.ring)
	Expect(err).NotTo(HaveOccurred())
	planner := table.Spec.Shards[0].Name
	served := a.servedAfter(ctx, w, a.pods(ctx), planner, func() { signal(a.process(ctx, planner), syscall.SIGKILL) })
	AddReportEntry("Embedded: SIGKILL of the planner to served", served.Round(10*time.Millisecond))
	Expect(served).To(BeNumerically("<", soonestExpiry))
})
