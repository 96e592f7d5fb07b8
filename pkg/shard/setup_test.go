package shard_test

import (
	"context"
	"flag"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/pkg/shard"
)

var _ = Describe("Setting up", func() {
	var ring *testRing
	BeforeEach(func() { ring = newRing(resource(secrets, configMaps)) })

	It("binds the flags", func() {
		opts := shard.Options{Ring: "preset"}
		flags := flag.NewFlagSet("test", flag.ContinueOnError)
		opts.BindFlags(flags)
		Expect(flags.Parse([]string{"--shard-name=a", "--drain-timeout=3s"})).To(Succeed())
		Expect(opts).To(Equal(shard.Options{Ring: "preset", Name: "a", LeaseDuration: 15 * time.Second, DrainTimeout: 3 * time.Second}))
	})

	DescribeTable("refuses bad options with the cause", func(opts shard.Options, cause string) {
		_, err := shard.New(ring.prepare("a").plain, opts)
		Expect(err).To(MatchError(ContainSubstring(cause)))
	},
		Entry(nil, shard.Options{Ring: "a ring"}, "--ring"),
		Entry(nil, shard.Options{Ring: "r", Name: "under_score"}, "--shard-name"),
		Entry(nil, shard.Options{Ring: "r", LeaseDuration: time.Hour}, "--lease-duration"),
		Entry(nil, shard.Options{Ring: "r", Client: client.Options{Cache: &client.CacheOptions{}}}, "Options.Client.Cache"),
	)

	It("refuses controller-runtime's builder, and a controller without For, and names the fix", func() {
		s := ring.prepare("a")
		r := s.recorder(&corev1.Secret{}, nil)
		Expect(ctrl.NewControllerManagedBy(s.Manager).For(&corev1.Secret{}).Complete(r)).
			To(MatchError(ContainSubstring("use shard.NewControllerManagedBy")))
		Expect(shard.NewControllerManagedBy(s.Manager).Named("x").Watches(&corev1.Secret{}, handler.Funcs{}).Complete(r)).
			To(MatchError(ContainSubstring("needs For()")))
	})

	elected := func(s *shardSettings) {
		s.manager.LeaderElection, s.manager.LeaderElectionReleaseOnCancel = true, true
		s.manager.LeaderElectionNamespace, s.manager.LeaderElectionID = ring.name, "leader"
	}
	onPlainManager := func(s *testShard) error {
		return shard.NewControllerManagedBy(s.plain).For(&corev1.Secret{}).Complete(s.recorder(&corev1.Secret{}, nil))
	}

	DescribeTable("runs unsharded, under leader election", func(setup func(*testShard) error) {
		secret := create(&corev1.Secret{ObjectMeta: ring.meta("unlabelled")})
		blankRing := func(s *shardSettings) { s.Ring = " " }
		a := ring.start("a", setup, elected, blankRing)
		Eventually(ring.journal.of).WithArguments(secret).ShouldNot(BeEmpty())
		ring.start("b", setup, elected, blankRing)
		Consistently(ring.journal.of).WithArguments(secret).Should(HaveEach(HaveField("Shard", "a")))
		Expect(a.Holds(secret)).To(BeTrue())
		a.stop()
		Eventually(ring.journal.last).WithArguments(secret).Should(HaveField("Shard", "b"))
	},
		Entry("with no ring", secretsController(nil)),
		Entry("on a plain manager", onPlainManager),
	)

	It("runs shards on every replica, beside a controller that only the leader runs", func() {
		all := ring.secrets()
		ring.apply()
		var singletons notes[string]
		for _, name := range []string{"a", "b"} {
			ring.start(name, func(s *testShard) error {
				Expect(secretsController(nil)(s)).To(Succeed())
				return ctrl.NewControllerManagedBy(s.plain).For(&corev1.ConfigMap{}).Complete(reconcile.Func(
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
	})
})
