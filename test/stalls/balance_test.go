package stalls_test

import (
	"context"
	"fmt"
	"os/exec"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/test/testenv"
)

var _ = DescribeTable("Work that waits on one busy shard is spread by load, and off a shard that is drained", func(m mode) {
	w := newWorld(m, resource("secrets"))
	all := w.secrets(60)
	program := func(mgr ctrl.Manager) error {
		return ctrl.NewControllerManagedBy(mgr).For(&corev1.Secret{}).WithOptions(controller.Options{MaxConcurrentReconciles: 2}).
			Complete(reconcile.Func(func(ctx context.Context, req ctrl.Request) (result ctrl.Result, err error) {
				if _, err = w.noting(mgr)(ctx, req); len(w.lacking("hot", []string{req.Name})) == 0 {
					<-time.After(50 * time.Millisecond)
					result.RequeueAfter = time.Millisecond
				}
				return result, err
			}))
	}
	for _, name := range []string{"a", "b"} {
		w.start(name, program, func(r *replica) { r.shard.LeaseDuration = 5 * time.Second })
	}
	shares := w.settle()
	var hot []string
	for left := shares["a"]; len(hot) < 4; all = all[1:] {
		if p := w.partitionOf(all[0]); left.Has(p) {
			left.Remove(p)
			hot = append(hot, all[0])
		}
	}
	w.set("hot", hot...)
	onA := func() (count int) {
		shares := w.settle()
		for _, name := range hot {
			if shares.Holder(w.partitionOf(name)) == "a" {
				count++
			}
		}
		return count
	}
	Eventually(onA).Should(Equal(2))

	ringshard := func(args ...string) (string, error) {
		output, err := exec.Command(testenv.Binary("ringshard"), append(args, "--kubeconfig", cluster.Kubeconfig)...).CombinedOutput()
		return string(output), err
	}
	Eventually(ringshard).WithArguments("status", w.name).Should(MatchRegexp(`a +Active .* 100 +(1\.[89]|2\.)\d+ `))
	Expect(ringshard("drain", "a", "--ring", w.name, "--timeout=1m")).To(HaveSuffix(fmt.Sprintf("shard a of ring %s drained\n", w.name)))
	Expect(ringshard("status", w.name)).To(MatchRegexp(`b +Active .* 16 +60 `))
	w.set("drained", all...)
	w.await("drained", all...)
	Expect(ringshard("uncordon", "a", "--ring", w.name)).To(HaveSuffix("uncordoned\n"))
	w.settle()
}, inARing)

var _ = DescribeTable("A shard gets partitions by its weight", func(m mode) {
	w := newWorld(m, resource("secrets"))
	w.start("a", w.plain)
	w.start("b", w.plain, func(r *replica) { r.shard.Weight = 300 })
	Expect(w.settle()["a"].Len()).To(Equal(4))
}, inARing)
