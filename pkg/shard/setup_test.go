package shard_test

import (
	"context"
	"flag"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/pkg/shard"
)

var _ = Describe("Setting up", func() {
	var ring *testRing
	BeforeEach(func() { ring = newRing(inWhole, resource(secrets, configMaps)) })

	It("binds the flags", func() {
		opts := shard.Options{Ring: "preset"}
		flags := flag.NewFlagSet("test", flag.ContinueOnError)
		opts.BindFlags(flags)
		Expect(flags.Parse([]string{"--shard-name=a", "--drain-timeout=3s"})).To(Succeed())
		Expect(opts).To(Equal(shard.Options{Ring: "preset", Name: "a", DrainTimeout: 3 * time.Second}))
	})

	DescribeTable("refuses bad options with the cause", func(opts shard.Options, cause string) {
		_, err := shard.NewManager(cluster.Config, ctrl.Options{}, opts)
		Expect(err).To(MatchError(ContainSubstring(cause)))
	},
		Entry(nil, shard.Options{Ring: "a ring"}, "--ring"),
		Entry(nil, shard.Options{Ring: "r", Name: "under_score"}, "--shard-name"),
		Entry(nil, shard.Options{Ring: "r", LeaseDuration: time.Hour}, "--lease-duration"),
	)

	It("refuses a sharded controller without For, and names the fix", func() {
		s := ring.start("a", secretsController(nil))
		Expect(shard.NewControllerManagedBy(s.Manager).Named("x").Watches(&corev1.Secret{}, handler.Funcs{}).Complete(s.recorder(&corev1.Secret{}, nil))).
			To(MatchError(ContainSubstring("needs For()")))
	})

	elected := func(s *shardSettings) {
		s.manager.LeaderElection, s.manager.LeaderElectionReleaseOnCancel = true, true
		s.manager.LeaderElectionNamespace, s.manager.LeaderElectionID = ring.name, "leader"
	}

	DescribeTable("runs unsharded, under leader election", func(plain bool) {
		secret := create(&corev1.Secret{ObjectMeta: ring.meta("unlabelled")})
		setup, blankRing := secretsController(nil), func(s *shardSettings) { s.Ring, s.plain = " ", plain }
		a := ring.start("a", setup, elected, blankRing)
		Eventually(ring.journal.of).WithArguments(secret).ShouldNot(BeEmpty())
		ring.start("b", setup, elected, blankRing)
		Consistently(ring.journal.of).WithArguments(secret).Should(HaveEach(HaveField("Shard", "a")))
		Expect(plain || a.Holds(secret)).To(BeTrue())
		a.stop()
		Eventually(ring.journal.last).WithArguments(secret).Should(HaveField("Shard", "b"))
	},
		Entry("with no ring", false),
		Entry("on a plain manager", true),
	)

	DescribeTable("runs shards on every replica, beside a controller that only the leader runs", func(m mode) {
		ring = newRing(m, resource(secrets, configMaps))
		all := ring.secrets()
		ring.apply()
		var singletons notes[string]
		for _, name := range []string{"a", "b"} {
			ring.start(name, func(s *testShard) error {
				Expect(secretsController(nil)(s)).To(Succeed())
				return ctrl.NewControllerManagedBy(s.Manager).For(&corev1.ConfigMap{}).Complete(reconcile.Func(
					func(_ context.Context, req ctrl.Request) (ctrl.Result, error) {
						if req.Namespace == ring.name {
							singletons.add(name)
						}
						return ctrl.Result{}, nil
					}))
			}, elected)
		}
		ring.reconciledByHolders(all)
		Eventually(singletons.all).Should(HaveLen(len(all)))
		Expect(singletons.all()).To(Or(HaveEach("a"), HaveEach("b")))
	}, Entry(nil, inShare), Entry(nil, inWhole))
})
