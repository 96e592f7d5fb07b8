package shard_test

import (
	"context"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/pkg/shard"
)

// inSteps is a controller for which two partitions, of one Secret and one ConfigMap each, make a step.
func inSteps(s *testShard) error {
	s.Manager.(*shard.Manager).SetStepObjects(4)
	return secretsController(nil)(s)
}

// holdingLists returns a setting under which a shard's lists of Secrets wait, from hold until release.
func holdingLists() (setting func(*shardSettings), hold, release func()) {
	proxy, setting := through()
	proceed, release := barrier()
	var holding atomic.Bool
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if isList(r, "secrets") && holding.Load() {
			<-proceed
		}
		next.ServeHTTP(w, r)
	})
	return setting, func() { holding.Store(true) }, release
}

var _ = Describe("A large move", func() {
	var (
		ring *testRing
		all  []*corev1.Secret
	)
	BeforeEach(func() {
		ring = newRing(inShare, resource(secrets, configMaps))
		all = ring.secrets()
		ring.apply()
	})
	balanced := func() (string, error) {
		obj := ring.object()
		err := api.Get(ctx, client.ObjectKeyFromObject(obj), obj)
		if c := meta.FindStatusCondition(obj.Status.Conditions, v1alpha1.ConditionBalanced); c != nil {
			return c.Message, err
		}
		return "", err
	}

	It("waits for each step to be loaded, but not for ever, and shows that in the status", func() {
		ring.start("a", inSteps)
		ring.reconciledByHolders(all)
		Eventually(balanced).Should(HavePrefix("Every partition"))
		slow, hold, release := holdingLists()
		hold()
		ring.start("b", inSteps, slow)
		Eventually(balanced).Should(Equal("2 partitions are moving, and wait for a report from: b. 6 more follow in steps."))
		Eventually(balanced).Should(Equal("4 partitions are moving, and wait for a report from: b. 4 more follow in steps."))
		release()
		ring.reconciledByHolders(all)
		Eventually(balanced).Should(HavePrefix("Every partition"))
		Expect(ring.journal.all()).To(HaveLen(len(all) + len(all)/2))
	})

	It("opens what is granted all at once a step at a time", func() {
		a := ring.start("a", secretsController(nil))
		ring.reconciledByHolders(all)
		proxy, proxied := through()
		ring.start("b", inSteps, proxied)
		ring.reconciledByHolders(all)
		Eventually(balanced).Should(HavePrefix("Every partition"))

		proceed, release := barrier()
		var lists atomic.Int32
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if isList(r, "secrets") && lists.Add(1) > 1 {
				<-proceed
			}
			next.ServeHTTP(w, r)
		})
		a.stop()
		Eventually(balanced).Should(HavePrefix("6 partitions are moving, and wait for a report from: b."))
		release()
		ring.reconciledByHolders(all)
	})

	It("keeps a stopping shard at work in what has not been revoked yet", func() {
		a := ring.start("a", inSteps, drainTimeout(time.Minute))
		ring.reconciledByHolders(all)
		slow, hold, release := holdingLists()
		ring.start("b", inSteps, slow)
		ring.reconciledByHolders(all)

		hold()
		a.forget()
		a.cancel()
		Eventually(balanced).Should(HaveSuffix("more follow in steps."))
		// Steps are taken from the high end.
		since := ring.journal.fromNow()
		touch(all[0])
		Eventually(since).Should(ContainElement(callTo("a", all[0])))
		release()
		a.stop()
		ring.reconciledByHolders(all)
	})

	It("lets a stopping shard go after two drain timeouts, if no sharder revokes anything", func() {
		a := ring.start("a", inSteps, drainTimeout(1500*time.Millisecond))
		ring.reconciledByHolders(all)
		Eventually(balanced).Should(HavePrefix("Every partition"))
		withoutSharder(func() {
			began := time.Now()
			a.stop()
			Expect(time.Since(began)).To(BeNumerically(">=", 3*time.Second))
		})
	})

	It("goes on with the replay of one step while the next cannot be loaded", func() {
		// More than the pace lets through in two goes, in the first step.
		var names []string
		for i := 0; len(names) < 600; i++ {
			if name := "many" + strconv.Itoa(i); ring.partitionOf(name) >= 8 {
				names = append(names, name)
			}
		}
		workqueue.ParallelizeUntil(ctx, 8, len(names), func(i int) {
			defer GinkgoRecover()
			create(&corev1.Secret{ObjectMeta: ring.meta(names[i])})
		})
		a := ring.start("a", secretsController(nil))
		ring.reconciledByHolders(all)

		slow, hold, _ := holdingLists()
		proceed, release := barrier()
		since := ring.journal.fromNow()
		ring.start("b", secretsController(func(context.Context, *testShard, ctrl.Request) (ctrl.Result, error) {
			<-proceed
			return ctrl.Result{}, nil
		}), slow)
		onB := func() sets.Set[string] {
			objects := sets.New[string]()
			for _, c := range since() {
				if c.Shard == "b" {
					objects.Insert(c.Object)
				}
			}
			return objects
		}
		Eventually(onB).ShouldNot(BeEmpty())
		Eventually(balanced).Should(HavePrefix("Every partition"))
		hold()
		a.stop()
		Eventually(balanced).Should(HavePrefix("8 partitions are moving, and wait for a report from: b."))
		release()
		Eventually(onB).Should(HaveLen(len(names) + 8))
	})
})
