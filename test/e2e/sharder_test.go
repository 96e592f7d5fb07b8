//go:build e2e

package e2e

import (
	"context"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
)

var _ = Describe("The sharder", func() {
	var w *workload
	BeforeEach(func(ctx SpecContext) {
		installed(ctx, checksumController)
		w = newWorkload(ctx)
		w.isReconciled(ctx)
		webhookWorks(ctx)
	})

	It("restarts without missing an admission or moving a partition", func(ctx SpecContext) {
		shares, old := checksumController.settled(ctx), sharder.pods(ctx)
		// With no pause, so that a request is on its way whenever a connection ends.
		var missed atomic.Int64
		var admitting sync.WaitGroup
		busy, stop := context.WithCancel(ctx)
		defer admitting.Wait()
		defer stop()
		for range 8 {
			admitting.Go(func() {
				defer GinkgoRecover()
				for busy.Err() == nil {
					if admitted(ctx, probe())[v1alpha1.PartitionLabel("checksum")] == "" {
						missed.Add(1)
					}
				}
			})
		}
		sharder.restart(ctx)
		Eventually(func() (remaining []string) {
			pods := &corev1.PodList{}
			Expect(cluster.Client.List(ctx, pods, client.InNamespace(sharder.namespace))).To(Succeed())
			for _, pod := range pods.Items {
				remaining = append(remaining, pod.Name)
			}
			return remaining
		}).ShouldNot(ContainElement(BeElementOf(old)))
		stop()
		admitting.Wait()
		Expect(missed.Load()).To(BeZero(), "objects were admitted with no label")
		sharder.pods(ctx)
		Expect(checksumController.settled(ctx)).To(Equal(shares))
		refusedNothing(ctx, sharder)
	})

	It("is not needed for work to go on, and catches up when it is back", func(ctx SpecContext) {
		sharder.scale(ctx, 0)
		Expect(sharder.pods(ctx)).To(BeEmpty())
		w.changeAll(ctx)
		w.isReconciled(ctx)

		Expect(w.add(ctx).Labels).To(BeEmpty())
		sharder.scale(ctx, 2)
		sharder.pods(ctx)
		w.isReconciled(ctx)
		webhookWorks(ctx)
		refusedNothing(ctx, sharder)
	})

	It("gets over the loss of a node that has its leader and a shard", func(ctx SpecContext) {
		if os.Getenv("E2E_CLUSTER") != "kind" || len(workers(ctx)) != 2 {
			Skip("this needs kind, with two workers")
		}
		By("finding replicas on both workers after a rollout, in which the old pods must not count")
		for _, a := range []app{sharder, checksumController} {
			a.restart(ctx)
			Expect(slices.Compact(slices.Sorted(maps.Values(a.nodes(ctx))))).To(HaveLen(2), "the nodes of %s", a.deployment)
		}
		checksumController.settled(ctx)
		sharders, shards := sharder.nodes(ctx), checksumController.nodes(ctx)
		var lost string
		Eventually(func() string {
			leader, _, _ := strings.Cut(holder(ctx, sharder, "ringshard-sharder"), "_")
			lost = sharders[leader]
			return lost
		}).ShouldNot(BeEmpty())
		maps.DeleteFunc(shards, func(_, node string) bool { return node == lost })

		By("killing " + lost)
		engine := os.Getenv("CONTAINER_TOOL")
		must(ctx, engine, "kill", lost)
		DeferCleanup(func(ctx SpecContext) {
			must(ctx, engine, "start", lost)
			// A pod that starts before kube-proxy has made its rules cannot reach the API server, and exits.
			service := must(ctx, "kubectl", "get", "service", "kubernetes", "--namespace=default", "--output=jsonpath={.spec.clusterIP}")
			Eventually(func() error {
				_, err := run(ctx, engine, "exec", lost, "timeout", "1", "bash", "-c", "</dev/tcp/"+service+"/443")
				return err
			}).Should(Succeed())
			// Its pods come back with a restart, which other specs would take for a crash.
			must(ctx, "kubectl", "delete", "pods", "--all-namespaces", "--selector=control-plane", "--field-selector=spec.nodeName="+lost)
			must(ctx, "kubectl", "wait", "node", lost, "--for=condition=Ready", "--timeout=3m")
		})
		since := time.Now()
		// Kubernetes replaces the node's pods only after five minutes, which is longer than this waits.
		w.changeAll(ctx)
		w.isReconciled(ctx)
		AddReportEntry("From the loss until all was reconciled", time.Since(since).Round(time.Second))
		Eventually(func() error {
			_, err := cluster.Settled(ctx, checksumController.ring, slices.Collect(maps.Keys(shards))...)
			return err
		}).Should(Succeed())
		w.add(ctx)
		w.isReconciled(ctx)
	})
})
