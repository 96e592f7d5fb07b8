package shard_test

import (
	"errors"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/pkg/shard"
)

var _ = Describe("Joining", func() {
	var (
		ring *testRing
		all  []*corev1.Secret
	)
	BeforeEach(func() {
		ring = newRing(inShare, resource(secrets, configMaps))
		all = ring.secrets()
	})

	It("waits for the ring, and says so", func() {
		ring.spec.Cache, ring.whole = v1alpha1.CacheWhole, true
		a := ring.start("a", secretsController(nil))
		Eventually(a.ready).Should(MatchError(ContainSubstring(ring.name)))
		Consistently(a.done).ShouldNot(BeClosed())
		ring.apply()
		ring.reconciledByHolders(all)
		Eventually(a.ready).Should(Succeed())
	})

	DescribeTable("gives a restarted replica nothing until the sharder does, though the table still has its name", func(mode v1alpha1.Cache) {
		ring.spec.Cache, ring.whole = mode, mode == v1alpha1.CacheWhole
		ring.apply()
		a := ring.start("a", secretsController(nil), shortLease)
		ring.reconciledByHolders(all)
		since := ring.journal.fromNow()
		withoutSharder(func() {
			a.stop()
			Expect(api.DeleteAllOf(ctx, &coordinationv1.Lease{}, client.InNamespace(ring.name))).To(Succeed())
			a = ring.start("a", secretsController(nil))
			Eventually(a.ready).Should(Succeed())
			Expect(ring.granted("a").Len()).To(Equal(len(all)))
			Consistently(a.holdsAny).WithArguments(all).Should(BeFalse())
			if mode == v1alpha1.CacheShare {
				Expect(cached(a, &corev1.SecretList{})()).To(BeEmpty())
			}
			Expect(since()).To(BeEmpty())
		})
		Eventually(since).Should(HaveLen(len(all)))
	}, Entry(nil, v1alpha1.CacheShare), Entry(nil, v1alpha1.CacheWhole))

	It("keeps replicas of one name apart in two rings and two namespaces", func() {
		other := newRing(inShare, resource(secrets, configMaps))
		others := other.secrets()
		ring.apply().start("shard-0", secretsController(nil))
		namesake := other.apply().start("shard-0", secretsController(nil))
		before := ring.reconciledByHolders(all)
		other.reconciledByHolders(others)
		namesake.stop()
		Eventually(other.granted).WithArguments("shard-0").Should(BeZero())
		Expect(ring.settle()).To(Equal(before))
		Expect(ring.journal.all()).To(HaveLen(len(all)))
	})

	DescribeTable("takes nothing from a healthy shard without a right that it needs, and says why", func(resource string, watchOnly bool, reason string) {
		ring.apply()
		setup := func(s *testShard) error {
			return shard.NewControllerManagedBy(s.Manager).For(&corev1.Secret{}).Owns(&corev1.ConfigMap{}).
				Watches(&corev1.ServiceAccount{}, handler.Funcs{}).Complete(s.recorder(&corev1.Secret{}, nil))
		}
		ring.start("healthy", setup)
		ring.reconciledByHolders(all)

		proxy, viaProxy := through()
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if strings.HasSuffix(r.URL.Path, "/"+resource) && (!watchOnly || r.URL.Query().Has("watch")) {
				refuse(w, apierrors.NewForbidden(schema.GroupResource{Resource: resource}, "", errors.New("no rule allows it")))
				return
			}
			next.ServeHTTP(w, r)
		})
		s := ring.start("lacking", setup, viaProxy)
		Eventually(s.ready).Should(MatchError(ContainSubstring(reason)))
		Consistently(func() int { return ring.granted("healthy").Len() }).Should(Equal(len(all)))

		proxy.Intercept(nil)
		ring.reconciledByHolders(all)
	},
		Entry("to list a ring type", "configmaps", false, "configmaps is forbidden"),
		Entry("to watch a ring type", "secrets", true, "secrets is forbidden"),
		Entry("to list a watched type", "serviceaccounts", false, "may list and watch it"),
	)

	It("takes nothing until the CRD of its type exists and the ring lists it", func() {
		ring.apply()
		ring.start("healthy", secretsController(nil))
		ring.reconciledByHolders(all)
		ahead := ring.keepRunning("ahead", func(s *testShard) error {
			return errors.Join(secretsController(nil)(s),
				shard.NewControllerManagedBy(s.Manager).For(custom("Gadget")).Complete(s.recorder(custom("Gadget"), nil)))
		})
		Eventually(ahead.process().ready).Should(MatchError(ContainSubstring("Gadget.test.example.com, which is not a main resource of the ring")))
		Consistently(func() int { return ring.granted("healthy").Len() }).Should(Equal(len(all)))

		install("Gadget")
		ring.spec.Resources = append(ring.spec.Resources, resource(v1alpha1.GroupResource{Group: testGroup, Resource: "gadgets"}))
		ring.apply()
		ring.reconciledByHolders(all)
	})
})
