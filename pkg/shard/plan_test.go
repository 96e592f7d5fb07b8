package shard_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
	"sigs.k8s.io/yaml"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/pkg/shard"
)

// connections is a reconciler of ServiceAccounts that keeps something for each, which another controller needs.
type connections struct{ open sync.Map }

func (c *connections) Reconcile(_ context.Context, req ctrl.Request) (ctrl.Result, error) {
	c.open.Store(req.Name, true)
	return ctrl.Result{}, nil
}

// connected does its work once the connection is there. The plan cannot see into work.
type connected struct {
	via  *connections
	work func(name string)
}

func (c *connected) Reconcile(_ context.Context, req ctrl.Request) (ctrl.Result, error) {
	if _, open := c.via.open.Load("remote"); !open {
		return ctrl.Result{}, errors.New("not connected yet")
	}
	c.work(req.Name)
	return ctrl.Result{}, nil
}

// print returns what the program prints.
func (d *deployment) print(setup func(*testShard) error, adjust ...func(*shardSettings)) (string, error) {
	GinkgoHelper()
	file := filepath.Join(GinkgoT().TempDir(), "ring.yaml")
	GinkgoT().Setenv("RINGSHARD_PRINT_FILE", file)
	s, err := d.prepare("printer", setup, append([]func(*shardSettings){d.settings, func(s *shardSettings) { s.PrintRing = true }}, adjust...)...)
	if err == nil {
		err = s.Start(ctx)
	}
	text, _ := os.ReadFile(file)
	return string(text), err
}

// runPrinted runs the program in the ring that it prints.
func (d *deployment) runPrinted(setup func(*testShard) error, adjust ...func(*shardSettings)) (printed string) {
	GinkgoHelper()
	if d.mode != unsharded {
		var (
			ring v1alpha1.ControllerRing
			err  error
		)
		printed, err = d.print(setup, adjust...)
		Expect(errors.Join(err, yaml.Unmarshal([]byte(printed), &ring))).To(Succeed())
		d.spec.Resources = ring.Spec.Resources
	}
	d.run(setup, adjust...)
	return printed
}

func placing(settings string) func(*shardSettings) {
	return func(s *shardSettings) { s.Controllers = settings }
}

var _ = Describe("The plan", func() {
	var worked, workers *notes[string]
	BeforeEach(func() { worked, workers = &notes[string]{}, &notes[string]{} })
	work := func(s *testShard) func(string) {
		return func(name string) { workers.add(s.Name()); worked.add(name) }
	}
	allWorked := func(all []*corev1.Secret) {
		GinkgoHelper()
		Eventually(func() []string { return distinct(worked) }).Should(HaveLen(len(all)))
	}
	// independent gives each ring something to divide.
	independent := func(s *testShard) error {
		return ctrl.NewControllerManagedBy(s.Manager).For(&corev1.ConfigMap{}).Complete(&connections{})
	}
	coupled := func(s *testShard) error {
		kept := &connections{}
		return errors.Join(independent(s),
			ctrl.NewControllerManagedBy(s.Manager).Named("connections").For(&corev1.ServiceAccount{}).Complete(kept),
			ctrl.NewControllerManagedBy(s.Manager).For(&corev1.Secret{}).Complete(&connected{kept, work(s)}))
	}

	Describe("keeps a controller with the one that fills its memory", everyWay(func(d *deployment) {
		all := d.secrets()
		create(&corev1.ServiceAccount{ObjectMeta: d.meta("remote")})
		printed := d.runPrinted(coupled)
		allWorked(all)
		Expect(distinct(workers)).To(HaveLen(1))
		if d.mode != unsharded {
			Expect(printed).To(MatchRegexp(`(?m)^# secret +leader +it shares shard_test.connections.open with connections. To divide: RINGSHARD_CONTROLLERS=connections=everywhere`))
		}
	}))

	Describe("divides it with the setting that it suggests", inBothModes(func(m mode) {
		It("and all is still done", func() {
			d := deploy(m)
			all := d.secrets()
			create(&corev1.ServiceAccount{ObjectMeta: d.meta("remote")})
			d.runPrinted(coupled, placing("connections=everywhere"))
			allWorked(all)
			Eventually(func() []string { return distinct(workers) }).Should(HaveLen(2))
		})
	}))

	Describe("starts a second cache on every shard", everyWay(func(d *deployment) {
		all := d.secrets()
		d.runPrinted(func(s *testShard) error {
			second, err := cache.New(s.GetConfig(), cache.Options{DefaultNamespaces: map[string]cache.Config{d.name: {}}})
			return errors.Join(err, s.Add(second), d.onSecrets(func(ctx context.Context, s *testShard, req ctrl.Request) (ctrl.Result, error) {
				err := second.Get(ctx, req.NamespacedName, &corev1.ConfigMap{})
				if err == nil {
					work(s)(req.Name)
				}
				return ctrl.Result{}, err
			})(s))
		})
		allWorked(all)
	}))

	Describe("keeps a controller with the runnable that feeds its channel", everyWay(func(d *deployment) {
		names := make([]*corev1.Secret, 16)
		d.runPrinted(func(s *testShard) error {
			events := make(chan event.GenericEvent, len(names))
			return errors.Join(independent(s),
				s.Add(manager.RunnableFunc(func(context.Context) error {
					for i := range names {
						events <- event.GenericEvent{Object: &corev1.Secret{ObjectMeta: d.meta(string(rune('a' + i)))}}
					}
					return nil
				})),
				ctrl.NewControllerManagedBy(s.Manager).For(&corev1.Secret{}).WatchesRawSource(source.Channel(events, &handler.EnqueueRequestForObject{})).
					Complete(reconcile.Func(func(_ context.Context, req ctrl.Request) (ctrl.Result, error) {
						work(s)(req.Name)
						return done(nil)
					})))
		})
		allWorked(names)
	}))

	Describe("lets what runs everywhere feed the channel of a leader's controller", everyWay(func(d *deployment) {
		all := d.secrets()
		var heard notes[string]
		replicas := d.run(func(s *testShard) error {
			events, fed := make(chan event.GenericEvent), make(chan struct{})
			return errors.Join(
				shard.OnEveryReplica(s.Manager).Add(manager.RunnableFunc(func(ctx context.Context) error {
					for _, secret := range all {
						select {
						case events <- event.GenericEvent{Object: secret}:
						case <-ctx.Done():
						}
					}
					close(fed)
					return nil
				})),
				ctrl.NewControllerManagedBy(s.Manager).Named("listener").WatchesRawSource(source.Channel(events, &handler.EnqueueRequestForObject{})).
					Complete(reconcile.Func(func(_ context.Context, req ctrl.Request) (ctrl.Result, error) {
						heard.add(req.Name)
						return done(nil)
					})),
				d.onSecrets(func(ctx context.Context, s *testShard, req ctrl.Request) (ctrl.Result, error) {
					select {
					case <-fed:
						work(s)(req.Name)
						return done(nil)
					default:
						return ctrl.Result{RequeueAfter: 50 * time.Millisecond}, nil
					}
				})(s))
		})
		allWorked(all)
		Eventually(func() []string { return distinct(workers) }).Should(HaveLen(len(replicas)))
		Eventually(heard.all).Should(HaveLen(len(all)), "only the leader reconciles them, and it has lost none")
	}))

	It("has the controllers that a goroutine adds beside the start", func() {
		var adding sync.WaitGroup
		defer adding.Wait()
		Expect(deploy(inWhole).print(func(s *testShard) error {
			adding.Go(func() {
				defer GinkgoRecover()
				time.Sleep(10 * time.Millisecond)
				Expect(coupled(s)).To(Succeed())
			})
			return nil
		})).To(And(MatchRegexp(`(?m)^# configmap +sharded`), MatchRegexp(`(?m)^# secret +leader`)))
	})

	It("says why nothing can be divided, and refuses what a shard would", func() {
		d := deploy(inWhole)
		Expect(d.print(coupled, placing("configmap=leader"))).Error().To(MatchError(And(ContainSubstring("nothing can be divided"), ContainSubstring("it shares"))))
		unknown := MatchError(ContainSubstring("It has: configmap, connections, secret"))
		Expect(d.print(coupled, placing("secrets=leader"))).Error().To(unknown)
		Expect(d.print(coupled, func(s *shardSettings) { s.manager.LeaderElection = true })).Error().To(MatchError(ContainSubstring("LeaderElectionID")))

		a := d.alone(coupled, placing("secrets=leader"))
		Eventually(a.done).Should(BeClosed())
		Expect(a.err).To(unknown)
	})

	It("does not tell a program that a missing CRD exists, and prints for one service account", func() {
		GinkgoT().Setenv("RINGSHARD_PRINT_NAMESPACE", " Operators\r\n")
		GinkgoT().Setenv("RINGSHARD_PRINT_SERVICE_ACCOUNT", "manager")
		printed, err := deploy(inWhole).print(func(s *testShard) error {
			optional := custom("Absent")
			if _, err := s.GetRESTMapper().RESTMapping(optional.GroupVersionKind().GroupKind()); meta.IsNoMatchError(err) {
				return independent(s)
			}
			return ctrl.NewControllerManagedBy(s.Manager).For(client.Object(optional)).Complete(&connections{})
		})
		Expect(err).NotTo(HaveOccurred())
		Expect(printed).To(And(ContainSubstring(`leaseNamespace: "operators"`), ContainSubstring(`name: "manager"`)))
		Expect(printed).NotTo(Or(ContainSubstring("absents"), ContainSubstring("system:serviceaccounts"), ContainSubstring(`name: "*"`)))
	})

	DescribeTable("takes a variable", func(name string, known bool) {
		GinkgoT().Setenv(name, "1")
		_, err := shard.NewManager(cluster.Config, ctrl.Options{}, shard.Options{})
		if known {
			Expect(err).NotTo(HaveOccurred())
		} else {
			Expect(err).To(MatchError(And(ContainSubstring(name), ContainSubstring("RINGSHARD_SHARD_WEIGHT"))))
		}
	},
		EntryDescription("%s: %t"),
		Entry(nil, "RINGSHARD_WEIGHT", false), Entry(nil, "RINGSHARD_RING_NAME", false),
		Entry(nil, "RINGSHARD_WEBHOOK_SERVICE_HOST", true), Entry(nil, "RINGSHARD_METRICS_PORT_8443_TCP_ADDR", true), Entry(nil, "RINGSHARD_METRICS_SERVICE_PORT_HTTPS", true),
	)
})
