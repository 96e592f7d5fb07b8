package shard_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/test/testenv"
)

// looper is a reconciler that starts a loop for each Secret that is not switched off, and remembers that.
type looper struct {
	shard *testShard
	// loops counts those of all processes.
	loops *tally
	// detached loops run on context.Background, and create an object at each tick.
	detached bool
	// stops has a context.CancelFunc for each name.
	stops sync.Map
}

func (l *looper) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	secret := &corev1.Secret{}
	if err := l.shard.GetClient().Get(ctx, req.NamespacedName, secret); err != nil {
		return done(err)
	}
	if secret.Annotations["off"] != "" {
		l.forget(req.Name)
	} else if _, started := l.stops.Load(req.Name); !started {
		if l.detached {
			ctx = context.Background()
		}
		ctx, stop := context.WithCancel(ctx)
		l.stops.Store(req.Name, stop)
		go l.loop(ctx, req)
	}
	return done(nil)
}

func (l *looper) loop(ctx context.Context, req ctrl.Request) {
	defer l.loops.enter(req.Name)()
	for ticks := time.Tick(500 * time.Millisecond); ; {
		select {
		case <-ctx.Done():
			return
		case <-l.shard.done:
			return
		case <-ticks:
			if job := (&corev1.ServiceAccount{}); l.detached {
				job.Namespace, job.GenerateName = req.Namespace, req.Name+"-"
				_ = l.shard.GetClient().Create(ctx, job)
			}
		}
	}
}

func (l *looper) forget(name string) {
	if stop, started := l.stops.LoadAndDelete(name); started {
		stop.(context.CancelFunc)()
	}
}

// tidyLooper cleans up after itself.
type tidyLooper struct{ *looper }

func (l tidyLooper) ObjectLeft(_ context.Context, req ctrl.Request) { l.forget(req.Name) }

type loopStyle int

const (
	onOwnContext loopStyle = iota
	withObjectLeft
	onBackground
)

func looping(loops *tally, style loopStyle) func(*testShard) error {
	return func(s *testShard) error {
		l := &looper{shard: s, loops: loops, detached: style == onBackground}
		var r reconcile.Reconciler = l
		if style == withObjectLeft {
			r = tidyLooper{l}
		}
		return ctrl.NewControllerManagedBy(s.Manager).For(&corev1.Secret{}).Complete(r)
	}
}

func oneForEach(all []*corev1.Secret) OmegaMatcher { return And(HaveLen(len(all)), HaveEach(1)) }

func switchOff(all []*corev1.Secret) {
	GinkgoHelper()
	for _, secret := range all {
		patch(secret, `{"metadata":{"annotations":{"off":"yes"}}}`)
	}
}

// settlesUnpinned waits for even shares, and fails at once if a reports a pin meanwhile.
func (d *deployment) settlesUnpinned() {
	GinkgoHelper()
	Eventually(func() error {
		if p, err := d.pinning("a"); err == nil && p != (pinning{}) {
			return StopTrying("partitions " + p.Pinned.String() + " are pinned: " + p.Pins)
		}
		_, err := cluster.Settled(ctx, d.name, "a", "b")
		return err
	}).Should(Succeed())
	for _, name := range []string{"a", "b"} {
		Expect(d.pinning(name)).To(BeZero())
	}
}

var _ = Describe("An operator with background work", func() {
	Describe("keeps one loop for each object while replicas come and go", everyWay(func(d *deployment) {
		all, loops := d.secrets(), newTally()
		setup := looping(loops, onOwnContext)
		a := d.pod("a", setup)
		Eventually(loops.counts).Should(oneForEach(all))
		b, c := d.pod("b", setup), d.pod("c", setup)
		d.offered(a, b)
		d.offered(a, c)
		c.stop()
		b.stop()
		Eventually(loops.counts).Should(oneForEach(all))
		Consistently(loops.counts).Should(oneForEach(all))
		Expect(a.exits.all()).To(BeEmpty())
	}))

	Describe("does not stand still for the whole drain timeout when it is offered a move", inBothModes(func(m mode) {
		It("but declines", func() {
			d := deploy(m)
			all, loops := d.secrets(), newTally()
			a := d.pod("a", looping(loops, onOwnContext), drainTimeout(5*time.Minute))
			Eventually(loops.counts).Should(oneForEach(all))
			d.pod("b", looping(loops, onOwnContext))
			Eventually(func() (pinning, error) { return d.pinning("a") }).Should(HaveField("Pins", ContainSubstring("background work")))
			Expect(a.exits.all()).To(BeEmpty())
		})
	}))

	for _, way := range []struct {
		text  string
		style loopStyle
	}{{"", onOwnContext}, {", also with ObjectLeft", withObjectLeft}} {
		Describe("has its loops again after the API server was away"+way.text, everyWay(func(d *deployment) {
			all, loops := d.secrets(), newTally()
			a := d.pod("a", looping(loops, way.style))
			Eventually(loops.counts).Should(oneForEach(all))
			a.proxy.Cut()
			By("waiting for the fence, or the RenewDeadline")
			Eventually(loops.counts).Should(BeEmpty())
			a.proxy.Intercept(nil)
			Eventually(loops.counts).Should(oneForEach(all))
			Consistently(loops.counts).Should(oneForEach(all))
		}))
	}

	Describe("has no timer fire twice, or outlive its schedule, when a replica is added", everyWay(func(d *deployment) {
		all, timers := d.secrets(), newTally()
		setup := looping(timers, onBackground)
		a := d.pod("a", setup)
		Eventually(timers.counts).Should(oneForEach(all))
		d.offered(a, d.pod("b", setup))
		Consistently(timers.counts, time.Second).Should(oneForEach(all))
		switchOff(all)
		Eventually(timers.counts).Should(BeEmpty())
	}))
})

var _ = Describe("A pin", inBothModes(func(m mode) {
	var (
		d   *deployment
		all []*corev1.Secret
	)
	BeforeEach(func() {
		d = deploy(m)
		all = d.secrets()
	})
	pinnedByThisFile := And(HaveField("Pinned", Not(BeZero())), HaveField("Pins", MatchRegexp(`background_work_test\.go:\d+`)))

	It("says where the background work is, and goes with it", func() {
		loops := newTally()
		setup := looping(loops, onOwnContext)
		d.pod("a", setup)
		Eventually(loops.counts).Should(oneForEach(all))
		d.pod("b", setup)
		Eventually(d.pinning).WithArguments("a").Should(pinnedByThisFile)
		Expect(d.granted("b")).To(BeZero())

		switchOff(all)
		d.settle()
		Eventually(d.pinning).WithArguments("a").Should(BeZero())
	})

	It("holds everything after a write from a goroutine that the manager did not start, and says where that was", func() {
		a := d.pod("a", d.onSecrets(nil))
		d.reconciledByHolders(all)
		written := make(chan error, 1)
		go func() {
			written <- a.process().GetClient().Create(ctx, &corev1.ServiceAccount{ObjectMeta: d.meta("scheduled")})
		}()
		Eventually(written).Should(Receive(Succeed()))
		d.pod("b", d.onSecrets(nil))
		Eventually(d.pinning).WithArguments("a").Should(pinnedByThisFile)
		Consistently(d.granted, 2*podDrain).WithArguments("b").Should(BeZero())

		By("working on meanwhile, and letting go at its end")
		d.reconcilesEach(all, func(secret *corev1.Secret) { touch(secret) })
		a.stop()
		d.reconciledByHolders(all)
	})

	It("is not for the background work of a reconciler with ObjectLeft", func() {
		loops := newTally()
		setup := looping(loops, withObjectLeft)
		d.pod("a", setup, drainTimeout(10*time.Second))
		Eventually(loops.counts).Should(oneForEach(all))
		d.pod("b", setup)
		d.settlesUnpinned()
		Eventually(loops.counts).Should(oneForEach(all))
		Consistently(loops.counts).Should(oneForEach(all))
	})

	It("is not for connections, events, informers, or a reconcile's writes under context.TODO", func() {
		web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") }))
		DeferCleanup(web.Close)
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		Expect(err).NotTo(HaveOccurred())
		rpc := grpc.NewServer()
		healthpb.RegisterHealthServer(rpc, health.NewServer())
		go func() { _ = rpc.Serve(listener) }()
		DeferCleanup(rpc.Stop)
		// It connects at the first call, so its goroutines descend from a reconcile.
		conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(conn.Close)

		var outcomes notes[error]
		setup := func(s *testShard) error {
			c, events := s.GetClient(), s.GetEventRecorder("test")
			write := func(obj client.Object) error {
				return c.Patch(context.TODO(), obj, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"annotations":{"by":"`+s.Name()+`"}}}`)))
			}
			return d.onSecrets(func(ctx context.Context, _ *testShard, req ctrl.Request) (ctrl.Result, error) {
				secret := &corev1.Secret{}
				if err := c.Get(ctx, req.NamespacedName, secret); err != nil {
					return done(err)
				}
				resp, webErr := web.Client().Get(web.URL)
				if webErr == nil {
					_, webErr = io.Copy(io.Discard, resp.Body)
					_ = resp.Body.Close()
				}
				_, rpcErr := healthpb.NewHealthClient(conn).Check(ctx, &healthpb.HealthCheckRequest{})
				events.Eventf(secret, nil, corev1.EventTypeNormal, "Checked", "Check", "All is well")
				var group errgroup.Group
				group.Go(func() error { return write(&corev1.ConfigMap{ObjectMeta: d.meta(req.Name)}) })
				group.Go(func() error { return c.List(context.TODO(), &rbacv1.RoleList{}) })
				outcomes.add(errors.Join(webErr, rpcErr, group.Wait(), write(secret), c.List(ctx, &corev1.ServiceAccountList{})))
				return done(nil)
			})(s)
		}
		a := d.pod("a", setup, drainTimeout(10*time.Second))
		d.reconciledAll(all)
		Eventually(func() (int, error) {
			list := &eventsv1.EventList{}
			err := api.List(ctx, list, client.InNamespace(d.name))
			return len(list.Items), err
		}).Should(BeNumerically(">=", len(all)))
		d.pod("b", setup, drainTimeout(10*time.Second))
		d.settlesUnpinned()
		d.reconciledByHolders(all)
		d.journal.awaitRest()
		By("moving on from a shard whose first event came from a reconcile")
		d.pod("c", setup, drainTimeout(10*time.Second))
		Eventually(func() (testenv.Shares, error) { return cluster.Settled(ctx, d.name, "a", "b", "c") }).Should(HaveLen(3))
		Expect(d.pinning("b")).To(BeZero())
		d.journal.awaitRest()
		Expect(outcomes.all()).To(HaveEach(Succeed()))
		Expect(a.exits.all()).To(BeEmpty())
	})
}))
