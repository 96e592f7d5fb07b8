package shard_test

import (
	"context"
	"errors"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/ringshard/ringshard/pkg/dispatch"
	"github.com/ringshard/ringshard/pkg/shard"
)

type withHook struct {
	*recorder
	left func(context.Context, ctrl.Request)
}

var _ shard.LeaveHandler = withHook{}

func (r withHook) ObjectLeft(ctx context.Context, req ctrl.Request) { r.left(ctx, req) }

var _ = Describe("ObjectLeft", inBothModes(func(m mode) {
	var (
		ring *testRing
		all  []*corev1.Secret
		left *notes[string]
	)
	BeforeEach(func() {
		ring, left = newRing(m, resource(secrets, configMaps)), &notes[string]{}
		ring.spec.Resources[0].ObjectSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: "out", Operator: metav1.LabelSelectorOpDoesNotExist},
		}}
		all = ring.secrets()
		ring.apply()
	})
	hooked := func(hook func(context.Context, ctrl.Request), opts ...builder.ForOption) func(*testShard) error {
		return func(s *testShard) error {
			return shard.NewControllerManagedBy(s.Manager).For(&corev1.Secret{}, opts...).
				Complete(withHook{s.recorder(&corev1.Secret{}, nil), hook})
		}
	}
	note := func(_ context.Context, req ctrl.Request) { left.add(req.Name) }

	It("is called once for each object that moves, before the next owner starts, and at shutdown", func() {
		proceed, release := barrier()
		a := ring.start("a", hooked(func(ctx context.Context, req ctrl.Request) {
			note(ctx, req)
			<-proceed
			panic("on purpose")
		}), drainTimeout(time.Minute))
		ring.reconciledByHolders(all)
		ring.start("b", secretsController(nil))
		Eventually(left.all).Should(HaveLen(len(all) / 2))
		Consistently(ring.granted).WithArguments("b").Should(BeZero())
		release()
		shares := ring.reconciledByHolders(all)
		Expect(left.all()).To(ConsistOf(namesIn(all, shares["b"])))
		a.stop()
		Expect(left.all()).To(ConsistOf(namesIn(all, shares["a"].Union(shares["b"]))))
	})

	It("gets a context that ends at the drain timeout, after a reconcile that the shutdown has cancelled", func() {
		a := ring.start("a", func(s *testShard) error {
			stubborn := s.recorder(&corev1.Secret{}, func(ctx context.Context, _ *testShard, _ ctrl.Request) (ctrl.Result, error) {
				<-ctx.Done()
				return ctrl.Result{}, nil
			})
			return shard.NewControllerManagedBy(s.Manager).For(&corev1.Secret{}).
				Complete(withHook{stubborn, func(ctx context.Context, req ctrl.Request) { <-ctx.Done(); note(ctx, req) }})
		}, drainTimeout(2*time.Second))
		Eventually(ring.journal.all).Should(HaveLen(1))
		a.stop()
		Expect(left.all()).To(HaveLen(1))
	})

	It("is called for an object that leaves the ring just as its reconcile ends", func() {
		proceed, release := barrier()
		ring.start("a", func(s *testShard) error {
			slow := s.recorder(&corev1.Secret{}, func(context.Context, *testShard, ctrl.Request) (ctrl.Result, error) {
				<-proceed
				return ctrl.Result{}, nil
			})
			// The reconcile ends between the cache's event and the request that it causes.
			endReconcile := func() bool {
				defer GinkgoRecover()
				release()
				ring.journal.awaitRest()
				return true
			}
			return shard.NewControllerManagedBy(s.Manager).For(&corev1.Secret{}).WithEventFilter(predicate.Funcs{
				UpdateFunc: func(event.UpdateEvent) bool { return endReconcile() },
				DeleteFunc: func(event.DeleteEvent) bool { return endReconcile() },
			}).Complete(withHook{slow, note})
		})
		Eventually(ring.journal.all).Should(HaveLen(1))
		running := all[slices.IndexFunc(all, func(s *corev1.Secret) bool { return ring.journal.last(s).Running })]
		patch(running, `{"metadata":{"labels":{"out":"yes"}}}`)
		Eventually(left.all).Should(ConsistOf(running.Name))
	})

	DescribeTable("is called for an object that leaves the ring, and not for one that is deleted", func(seeDeletions bool) {
		a := ring.start("a", hooked(note, builder.WithPredicates(predicate.Funcs{
			DeleteFunc: func(event.DeleteEvent) bool { return seeDeletions },
		})))
		ring.reconciledByHolders(all)
		since := ring.journal.fromNow()
		Expect(api.Delete(ctx, all[0])).To(Succeed())
		patch(all[1], `{"metadata":{"labels":{"out":"yes"}}}`)
		Eventually(left.all).Should(ConsistOf(all[1].Name))
		a.stop()
		Expect(left.all()).To(And(HaveLen(len(all)-1), Not(ContainElement(all[0].Name))))
		if seeDeletions {
			Expect(since()).To(ContainElement(HaveField("Gone", true)))
		}
		Expect(since()).NotTo(ContainElement(And(HaveField("Gone", true), HaveField("Object", callTo("a", all[1]).Object))))
		if !seeDeletions {
			Expect(since()).NotTo(ContainElement(HaveField("Gone", true)))
		}
	},
		Entry("when the controller sees deletions", true),
		Entry("when a predicate hides them", false),
	)

	It("reaches the handlers of a dispatcher, whose other paths run on the holder alone", func() {
		const finalizer = "example.com/test"
		var calls notes[string]
		setup := func(s *testShard) error {
			told := func(what string, obj client.Object) { calls.add(s.Name() + " " + what + " " + obj.GetName()) }
			d := dispatch.New(&corev1.Secret{})
			return errors.Join(
				d.AddHandler(dispatch.Handler[*corev1.Secret]{
					Name: "journal",
					Reconcile: func(ctx context.Context, obj *corev1.Secret) (ctrl.Result, error) {
						return s.recorder(&corev1.Secret{}, nil).Reconcile(ctx, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(obj)})
					},
					ObjectLeft: func(_ context.Context, req ctrl.Request) { left.add(req.Name) },
				}),
				d.AddHandler(dispatch.Handler[*corev1.Secret]{
					Name:   "deletions",
					Delete: func(_ context.Context, obj *corev1.Secret) error { told("deleted", obj); return nil },
				}),
				d.AddFinalizer(dispatch.Finalizer[*corev1.Secret]{
					Name: finalizer,
					Finalize: func(_ context.Context, obj *corev1.Secret) (ctrl.Result, error) {
						told("finalized", obj)
						return ctrl.Result{}, nil
					},
				}),
				shard.NewControllerManagedBy(s.Manager).For(&corev1.Secret{}).WatchesRawSource(d.Source(s.Manager)).Complete(d),
			)
		}
		ring.start("a", setup)
		ring.reconciledByHolders(all)
		ring.start("b", setup)
		shares := ring.reconciledByHolders(all)
		Expect(left.all()).To(ConsistOf(namesIn(all, shares["b"])))
		Expect(calls.all()).To(BeEmpty())

		var want []string
		for p, secret := range all {
			Expect(api.Delete(ctx, secret)).To(Succeed())
			want = append(want, shares.Holder(p)+" finalized "+secret.Name, shares.Holder(p)+" deleted "+secret.Name)
		}
		Eventually(calls.all).Should(ContainElements(want))
		Consistently(calls.all).Should(HaveEach(BeElementOf(want)))
	})
}))
