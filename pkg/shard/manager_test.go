package shard_test

import (
	"context"
	"errors"
	"flag"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/pkg/shard"
)

var _ = Describe("NewManager", func() {
	quiet := func() ctrl.Options {
		return ctrl.Options{Scheme: api.Scheme(), Metrics: server.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: new(true)}}
	}

	DescribeTable("refuses by name what it cannot honour", func(m mode, set func(*ctrl.Options), name string) {
		options := quiet()
		set(&options)
		_, err := shard.NewManager(cluster.Config, options, shard.Options{Ring: deploy(m).apply().name})
		Expect(err).To(MatchError(ContainSubstring(name)))
	},
		EntryDescription("%[3]s in %[1]s"),
		Entry(nil, inWhole, func(o *ctrl.Options) {
			o.LeaderElection, o.LeaderElectionResourceLockInterface = true, struct{ resourcelock.Interface }{}
		}, "LeaderElectionResourceLockInterface"),
		Entry(nil, inWhole, func(o *ctrl.Options) { o.LeaderElection = true }, "LeaderElectionID"),
	)

	It("takes its settings from the environment, unless a flag is given", func() {
		d := deploy(inShare)
		d.apply()
		GinkgoT().Setenv("RINGSHARD_RING", " "+strings.ToUpper(d.name)+"\r\n")
		GinkgoT().Setenv("RINGSHARD_SHARD_NAME", "from-environment")
		GinkgoT().Setenv("RINGSHARD_LEASE_DURATION", " 7S ")
		GinkgoT().Setenv("RINGSHARD_DRAIN_TIMEOUT", "4s")
		GinkgoT().Setenv("RINGSHARD_PRINT_RING", "")
		d.start("", d.onSecrets(nil), d.settings, func(s *shardSettings) {
			s.Options = shard.Options{}
			flags := flag.NewFlagSet("test", flag.ContinueOnError)
			s.BindFlags(flags)
			Expect(flags.Parse([]string{"--drain-timeout=3s"})).To(Succeed())
		})
		d.settle()
		lease := &coordinationv1.Lease{}
		Expect(api.Get(ctx, d.key(protocol.LeaseName(d.name, "from-environment")), lease)).To(Succeed())
		Expect(protocol.ParseLease(lease)).To(And(HaveField("Duration", 7*time.Second), HaveField("Report.DrainSeconds", int32(3))))

		GinkgoT().Setenv("RINGSHARD_LEASE_DURATION", "15")
		_, err := shard.NewManager(cluster.Config, quiet(), shard.Options{})
		Expect(err).To(MatchError(`RINGSHARD_LEASE_DURATION is "15": it must be a duration with its unit, such as 15s`))
	})

	It("fences the clients that are made from its config, but not before it has joined", func() {
		d := deploy(inWhole)
		all := d.secrets()
		proxy, viaProxy := through()
		a := d.start("a", d.onSecrets(nil), d.settings, viaProxy, shortLease)
		own := kubernetes.NewForConfigOrDie(a.GetConfig()).CoreV1()
		write := func() error {
			return a.inRunnable(func() error {
				return own.Secrets(d.name).Delete(ctx, all[0].Name, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
			})
		}
		Expect(write()).To(Succeed())
		d.apply()
		d.reconciledByHolders(all)

		proxy.Intercept(withoutLeases)
		a.forget()
		d.start("b", d.onSecrets(nil), d.settings)
		d.reconciledByHolders(all)
		Expect(write()).To(MatchError(ContainSubstring("write refused")))
		_, err := own.Events(d.name).Create(ctx, &corev1.Event{ObjectMeta: d.meta("e"), InvolvedObject: corev1.ObjectReference{Namespace: d.name}}, metav1.CreateOptions{})
		Expect(err).NotTo(HaveOccurred())

		proxy.Intercept(nil)
		Eventually(write).Should(Succeed())
	})

	It("lists the shard's objects with ThisShard, and in a handler of the kind's own controller", func() {
		d := deploy(inShare)
		all := d.secrets()
		var counts notes[int]
		count := func(ctx context.Context, s *testShard, opts ...client.ListOption) {
			list := &corev1.SecretList{}
			if s.GetClient().List(ctx, list, opts...) == nil {
				counts.add(len(list.Items))
			}
		}
		d.run(func(s *testShard) error {
			return ctrl.NewControllerManagedBy(s.Manager).For(&corev1.Secret{}).
				Watches(&corev1.ServiceAccount{}, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) []ctrl.Request {
					count(ctx, s)
					return []ctrl.Request{{NamespacedName: d.key(all[0].Name)}}
				})).
				Complete(s.recorder(&corev1.Secret{}, func(ctx context.Context, s *testShard, _ ctrl.Request) (ctrl.Result, error) {
					count(ctx, s, shard.ThisShard)
					return ctrl.Result{}, nil
				}))
		})
		d.reconciledByHolders(all)
		d.journal.awaitRest()
		before := len(counts.all())
		create(&corev1.ServiceAccount{ObjectMeta: d.meta("shared")})
		Eventually(func() []int { return counts.all()[before:] }).Should(And(HaveLen(3), HaveEach(len(all)/2)))
	})

	DescribeTable("loses no change while the ring's resource is mistyped", func(m mode) {
		d := deploy(m)
		all := d.secrets()
		d.run(d.onSecrets(nil))
		d.reconciledByHolders(all)
		ring := d.object()
		patch(ring, `{"spec":{"resources":[{"resource":"secretz"}]}}`)
		for _, s := range d.shards {
			Eventually(s.holdsAny).WithArguments(all).Should(BeFalse())
		}
		d.journal.awaitRest()
		since := d.journal.fromNow()
		for _, secret := range all {
			touch(secret)
		}
		d.apply()
		for _, secret := range all {
			Eventually(since).Should(ContainElement(HaveField("Object", callTo("", secret).Object)))
		}
	}, Entry(nil, inShare), Entry(nil, inWhole))

	It("stops, to be started again, when a singleton's resource joins the ring", func() {
		d := deploy(inShare)
		a := d.run(func(s *testShard) error {
			return errors.Join(d.onSecrets(nil)(s), ctrl.NewControllerManagedBy(s.Manager).For(&corev1.ServiceAccount{}).Complete(s.recorder(&corev1.ServiceAccount{}, nil)))
		})[0]
		d.spec.Resources = append(d.spec.Resources, resource(serviceAccounts))
		d.apply()
		Eventually(a.done).Should(BeClosed())
		Expect(a.err).To(MatchError(ContainSubstring(`now has serviceaccounts as a main resource`)))
	})

	It("has the ring say which main resource no shard serves", func() {
		d := deploy(inShare, resource(serviceAccounts))
		replicas := d.run(d.onSecrets(nil))
		serving := func() *metav1.Condition {
			ring := d.object()
			Expect(api.Get(ctx, client.ObjectKeyFromObject(ring), ring)).To(Succeed())
			return meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionServing)
		}
		Eventually(serving).Should(HaveValue(And(HaveField("Status", metav1.ConditionFalse), HaveField("Message", ContainSubstring("serviceaccounts")))))
		for _, s := range replicas {
			Expect(ctrl.NewControllerManagedBy(s.Manager).For(&corev1.ServiceAccount{}).Complete(s.recorder(&corev1.ServiceAccount{}, nil))).To(Succeed())
		}
		Eventually(serving).Should(HaveValue(HaveField("Status", metav1.ConditionTrue)))
	})
})
