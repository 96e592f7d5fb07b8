package shard_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// pinning is what a shard's report says of the partitions that it did not let go.
type pinning struct {
	Pinned partition.Set `json:"pinned"`
	Pins   string        `json:"pins"`
}

func (r *testRing) lease(shard string) (*coordinationv1.Lease, error) {
	lease := &coordinationv1.Lease{}
	return lease, api.Get(ctx, r.key(protocol.LeaseName(r.name, shard)), lease)
}

func (r *testRing) pinning(shard string) (p pinning, err error) {
	lease, err := r.lease(shard)
	if err == nil {
		err = json.Unmarshal([]byte(lease.Annotations[protocol.AnnotationReport]), &p)
	}
	return p, err
}

// offered waits until a has answered the offer to give partitions to b: by pinning, letting go or exiting.
func (d *deployment) offered(a, b *pod) {
	GinkgoHelper()
	if d.mode != unsharded {
		Eventually(func() bool {
			p, _ := d.pinning(a.first.Name())
			return !p.Pinned.Empty() || !d.granted(b.first.Name()).Empty() || len(a.exits.all()) > 0
		}).Should(BeTrue())
	}
}

// longWork is reconciles that go on until they are let finish, whatever becomes of their contexts.
type longWork struct {
	contexts notes[context.Context]
	proceed  <-chan struct{}
	finish   func()
}

func newLongWork() *longWork {
	w := &longWork{}
	w.proceed, w.finish = barrier()
	return w
}

func (w *longWork) do(ctx context.Context, _ *testShard, _ ctrl.Request) (ctrl.Result, error) {
	w.contexts.add(ctx)
	<-w.proceed
	return done(nil)
}

func (w *longWork) begun() int { return len(w.contexts.all()) }

func (w *longWork) cancelled() int {
	return len(slices.DeleteFunc(w.contexts.all(), func(ctx context.Context) bool { return ctx.Err() == nil }))
}

var _ = Describe("An operator with long or unfinished work", func() {
	Describe("has no reconcile cancelled, and does not exit, when a replica is added", everyWay(func(d *deployment) {
		all, work := d.secrets(), newLongWork()
		defer work.finish()
		a := d.pod("a", d.onSecrets(work.do))
		Eventually(work.begun).Should(Equal(len(all)))
		d.offered(a, d.pod("b", d.onSecrets(work.do)))
		Consistently(work.cancelled, podDrain*3/2).Should(BeZero())
		Expect(a.exits.all()).To(BeEmpty())
		Expect(work.begun()).To(Equal(len(all)))
	}))

	Describe("has no reconcile cancelled for the sake of balance", everyWay(func(d *deployment) {
		all, work := d.secrets(), newLongWork()
		defer work.finish()
		var installing atomic.Bool
		setup := d.onSecrets(func(ctx context.Context, s *testShard, req ctrl.Request) (ctrl.Result, error) {
			if installing.Load() {
				return work.do(ctx, s, req)
			}
			return done(nil)
		})
		a, _ := d.pod("a", setup), d.pod("b", setup)
		d.reconciledEverywhere(all)
		d.journal.awaitRest()
		installing.Store(true)
		hot := partition.First(len(all) / 2)
		if d.mode != unsharded {
			hot = d.settle()["a"]
		}
		for p := range hot.All() {
			touch(all[p])
		}
		Eventually(work.begun).Should(Equal(hot.Len()))
		if d.mode != unsharded {
			Eventually(func() bool {
				p, _ := d.pinning("a")
				return !p.Pinned.Empty() || work.cancelled() > 0
			}).WithPolling(200*time.Millisecond).Should(BeTrue(), "the balancer's offer has had no answer")
		}
		Consistently(work.cancelled).Should(BeZero())
		Expect(a.exits.all()).To(BeEmpty())
	}))

	Describe("takes its mark off under WithoutCancel when it is told to stop", everyWay(func(d *deployment) {
		all := d.secrets()
		var marks, unmarks notes[error]
		a := d.pod("a", func(s *testShard) error {
			install := func(ctx context.Context, s *testShard, req ctrl.Request) (ctrl.Result, error) {
				mark := func(ctx context.Context, state string) error {
					return s.GetClient().Patch(ctx, &corev1.ConfigMap{ObjectMeta: d.meta(req.Name)},
						client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"data":{"state":%q}}`, state)))
				}
				marks.add(mark(ctx, "pending"))
				<-ctx.Done()
				unmarks.add(mark(context.WithoutCancel(ctx), "failed"))
				return done(nil)
			}
			return ctrl.NewControllerManagedBy(s.Manager).For(&corev1.Secret{}).
				WithOptions(controller.Options{MaxConcurrentReconciles: len(all)}).Complete(s.recorder(&corev1.Secret{}, install))
		}, drainTimeout(3*time.Second))
		Eventually(marks.all).Should(And(HaveLen(len(all)), HaveEach(Succeed())))
		a.stop()
		Expect(unmarks.all()).To(And(HaveLen(len(all)), HaveEach(Succeed())))
		children := &corev1.ConfigMapList{}
		Expect(api.List(ctx, children, client.InNamespace(d.name))).To(Succeed())
		Expect(children.Items).To(HaveEach(HaveField("Data", HaveKeyWithValue("state", "failed"))))
	}))

	Describe("finishes a clean-up on NotFound that is being retried when a replica is added", everyWay(func(d *deployment) {
		all := d.secrets()
		var reachable atomic.Bool
		var tried, cleaned notes[string]
		setup := func(s *testShard) error {
			return ctrl.NewControllerManagedBy(s.Manager).For(&corev1.Secret{}).WithOptions(controller.Options{
				RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](300*time.Millisecond, 300*time.Millisecond),
			}).Complete(s.recorder(&corev1.Secret{}, func(ctx context.Context, s *testShard, req ctrl.Request) (ctrl.Result, error) {
				if err := s.GetClient().Get(ctx, req.NamespacedName, &corev1.Secret{}); !apierrors.IsNotFound(err) {
					return done(err)
				}
				if tried.add(req.Name); !reachable.Load() {
					return done(errors.New("the outside system is down"))
				}
				cleaned.add(req.Name)
				return done(nil)
			}))
		}
		a := d.pod("a", setup)
		d.reconciledEverywhere(all)
		Expect(api.DeleteAllOf(ctx, &corev1.Secret{}, client.InNamespace(d.name))).To(Succeed())
		Eventually(distinct[string]).WithArguments(&tried).Should(HaveLen(len(all)))
		d.offered(a, d.pod("b", setup))
		reachable.Store(true)
		Eventually(distinct[string]).WithArguments(&cleaned).Should(HaveLen(len(all)))
	}))

	It("has no reconcile cancelled by a pause of the API server that its manager's RenewDeadline allows", func() {
		// The pause must outlast the fence of a default shard, so all three ways share one.
		paused, resume := barrier()
		defer resume()
		works, deployments := map[mode]*longWork{}, map[mode]*deployment{}
		var pods []*pod
		for _, m := range []mode{unsharded, inShare, inWhole} {
			d, work := deploy(m), newLongWork()
			defer work.finish()
			all := d.secrets()
			pods = append(pods, d.pod("a", d.onSecrets(work.do), func(s *shardSettings) {
				s.LeaseDuration, s.manager.LeaseDuration, s.manager.RenewDeadline = 0, new(time.Minute), new(45*time.Second)
			}))
			Eventually(work.begun).Should(Equal(len(all)))
			works[m], deployments[m] = work, d
		}
		for _, p := range pods {
			p.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				<-paused
				next.ServeHTTP(w, r)
			})
		}
		cancelled := func() map[mode]int {
			return map[mode]int{unsharded: works[unsharded].cancelled(), inShare: works[inShare].cancelled(), inWhole: works[inWhole].cancelled()}
		}
		Consistently(cancelled, 11*time.Second, time.Second).Should(HaveEach(0))
		resume()
		Consistently(cancelled).Should(HaveEach(0))
		for _, m := range []mode{inShare, inWhole} {
			Expect(deployments[m].lease("a")).To(HaveField("Spec.LeaseDurationSeconds", HaveValue(BeEquivalentTo(60))))
		}
	})
})

var _ = Describe("After a crash, the next owner", func() {
	Describe("hears every source, and makes the objects that they ask for", everyWay(func(d *deployment) {
		d.spec.Resources = []v1alpha1.RingResource{resource(configMaps)}
		name := d.name + "-wanted"
		setup := func(s *testShard) error {
			return ctrl.NewControllerManagedBy(s.Manager).For(&corev1.ConfigMap{}).
				Watches(&corev1.Namespace{}, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, namespace client.Object) []ctrl.Request {
					return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: namespace.GetName(), Name: name}}}
				})).
				Complete(reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
					wanted := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: req.Namespace, Name: req.Name}}
					return ctrl.Result{}, client.IgnoreAlreadyExists(s.GetClient().Create(ctx, wanted))
				}))
		}
		ownObjects := func(s *shardSettings) {
			s.manager.Cache = cache.Options{ByObject: map[client.Object]cache.ByObject{
				&corev1.Namespace{}: {Label: d.selected().AsSelector()},
				&corev1.ConfigMap{}: {Field: fields.OneTermEqualSelector("metadata.name", name)},
			}}
		}
		made := func() (int, error) {
			list := &corev1.ConfigMapList{}
			err := api.List(ctx, list, client.MatchingFields{"metadata.name": name})
			return len(list.Items), err
		}
		a, _ := d.pod("a", setup, ownObjects), d.pod("b", setup, ownObjects)
		if d.mode != unsharded {
			d.settle()
		}
		Eventually(made).Should(Equal(1))
		a.kill()
		const namespaces = 16
		for i := range namespaces {
			d.namespace(fmt.Sprint(d.name, "-", i))
		}
		Eventually(made).WithPolling(200 * time.Millisecond).Should(Equal(1 + namespaces))
	}))

	// A restarted process does not, so there is no control.
	It("in Whole reconciles the deletions that it saw while their partitions had no owner", func() {
		d := deploy(inWhole)
		all := d.secrets()
		// With Owns, the children that are left would ask for their owners.
		setup := func(s *testShard) error {
			return ctrl.NewControllerManagedBy(s.Manager).For(&corev1.Secret{}).Complete(s.recorder(&corev1.Secret{}, nil))
		}
		a, _ := d.pod("a", setup), d.pod("b", setup)
		d.reconciledByHolders(all)
		a.kill()
		Expect(api.DeleteAllOf(ctx, &corev1.Secret{}, client.InNamespace(d.name))).To(Succeed())
		Expect(d.granted("b").Len()).To(Equal(len(all)/2), "the deletions must come before the takeover")
		for _, secret := range all {
			Eventually(d.journal.last).WithArguments(secret).Should(And(HaveField("Shard", "b"), HaveField("Gone", true)))
		}
	})
})
