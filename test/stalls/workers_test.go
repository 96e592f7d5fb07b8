package stalls_test

import (
	"context"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

var _ = DescribeTable("A replica whose workers are all busy gives turns to what it inherits", func(m mode) {
	w := newWorld(m, resource("secrets"))
	var (
		mu    sync.Mutex
		turns = map[string]int{}
	)
	program := func(mgr ctrl.Manager) error {
		return ctrl.NewControllerManagedBy(mgr).For(&corev1.Secret{}).WithOptions(controller.Options{MaxConcurrentReconciles: 50}).
			Complete(reconcile.Func(func(_ context.Context, req ctrl.Request) (ctrl.Result, error) {
				<-time.After(100 * time.Millisecond)
				mu.Lock()
				defer mu.Unlock()
				turns[req.Name]++
				return ctrl.Result{RequeueAfter: time.Millisecond}, nil
			}))
	}
	first := w.start("a", program)
	Eventually(first.log).Should(ContainSubstring("Starting workers"))
	w.start("b", program)
	w.settle()
	all := w.secrets(200)
	starving := func() (count int) {
		mu.Lock()
		defer mu.Unlock()
		for _, name := range all {
			if turns[name] < 3 {
				count++
			}
		}
		return count
	}
	Eventually(starving).Should(BeZero())

	first.stop()
	mu.Lock()
	clear(turns)
	mu.Unlock()
	Eventually(starving).Should(BeZero())
}, everywhere)

var _ = Describe("A shard that cancels a reconcile logs why", func() {
	hang := func(w *world) func(ctrl.Manager) error {
		return func(mgr ctrl.Manager) error {
			return ctrl.NewControllerManagedBy(mgr).For(&corev1.Secret{}).Complete(reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
				w.note(req.Name, "begun")
				<-ctx.Done()
				return ctrl.Result{}, nil
			}))
		}
	}
	short := func(r *replica) { r.shard.LeaseDuration, r.shard.DrainTimeout = 3*time.Second, time.Second }

	It("at shutdown", func() {
		w := newWorld(whole, resource("secrets"))
		a := w.start("a", hang(w), short)
		w.await("begun", w.secrets(1)...)
		a.stop()
		Expect(a.log()).To(MatchRegexp(`Cancelling a reconcile.*"s0".*(stopping|shut)`))
	})

	It("at a fence", func() {
		w := newWorld(whole, resource("secrets"))
		var leases valve
		a := w.start("a", hang(w), short, through("leases", leases.intercept))
		w.await("begun", w.secrets(1)...)
		leases.shut()
		Eventually(a.log).Should(MatchRegexp(`Cancelling a reconcile.*"s0".*not renewed in time`))
	})
})
