package conformance_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/ringshard/ringshard/internal/shard/locality"
	"github.com/ringshard/ringshard/pkg/shard"
)

// probeName is that of a Secret that never exists. Its reconcile lasts as long as the trial.
const probeName = "probe"

var trials int

// trial is one life of a subject's manager. A spec sets the options, and then calls build or start.
type trial struct {
	program
	subject *subject
	link    *link
	kinds   []*kind

	mgr    manager.Manager
	cache  cache.Cache
	client client.Client
	// ctx is that of a running reconcile, once the trial has started.
	ctx context.Context
	// stop ends the manager, and waits for it.
	stop func()

	probes   chan event.GenericEvent
	probed   chan context.Context
	stopping chan struct{}
}

func (s *subject) newTrial() *trial {
	GinkgoHelper()
	trials++
	t := &trial{
		subject: s, link: newLink(), ctx: ctx,
		probes: make(chan event.GenericEvent, 1), probed: make(chan context.Context, 1), stopping: make(chan struct{}),
	}
	t.program = program{
		config: t.link.Config,
		options: manager.Options{
			Scheme: api.Scheme(), Metrics: server.Options{BindAddress: "0"},
			// controller-runtime 0.24's priority queue can deadlock if a request gets ready as it shuts down, as the probe does.
			Controller: config.Controller{SkipNameValidation: new(true), MaxConcurrentReconciles: 2, UsePriorityQueue: new(false)},
		},
		shard:      shard.Options{Ring: s.name, Name: fmt.Sprintf("trial-%d", trials)},
		reconciler: reconcile.Func(t.reconcile),
		requests:   source.Channel(t.probes, &handler.EnqueueRequestForObject{}),
	}
	for _, r := range everyRole {
		t.kinds = append(t.kinds, newKind(t, r))
	}
	t.each(func(k *kind) { k.createNamespace(k.namespace) })
	return t
}

func (t *trial) reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	if req.Name == probeName {
		select {
		case t.probed <- ctx:
		default:
		}
		<-t.stopping
	}
	return reconcile.Result{}, nil
}

// each runs body for all kinds at once, so that their waits overlap.
func (t *trial) each(body func(*kind)) {
	GinkgoHelper()
	var running sync.WaitGroup
	var passed atomic.Int32
	for _, k := range t.kinds {
		running.Go(func() {
			defer GinkgoRecover()
			body(k)
			passed.Add(1)
		})
	}
	running.Wait()
	Expect(passed.Load()).To(BeEquivalentTo(len(t.kinds)), "kinds that passed")
}

// byObject gives every kind an entry in the cache's ByObject.
func (t *trial) byObject(entry func(*kind) cache.ByObject) {
	t.options.Cache.ByObject = map[client.Object]cache.ByObject{}
	for _, k := range t.kinds {
		t.options.Cache.ByObject[k.object(typed)] = entry(k)
	}
}

// build makes the manager and its controllers, unless that has been done.
func (t *trial) build() {
	GinkgoHelper()
	if t.mgr != nil {
		return
	}
	var err error
	t.mgr, err = t.subject.newManager(t.program)
	Expect(err).NotTo(HaveOccurred())
	Expect(addControllers(t.mgr, t.program)).To(Succeed())
	t.cache, t.client = t.mgr.GetCache(), t.mgr.GetClient()
}

// launch starts the manager, and waits for nothing.
func (t *trial) launch() {
	GinkgoHelper()
	t.build()
	running, cancel := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() { ended <- t.mgr.Start(running) }()
	t.stop = sync.OnceFunc(func() {
		close(t.stopping)
		cancel()
		Eventually(ended).Should(Receive(Succeed()))
	})
	DeferCleanup(t.stop)
}

// start launches the manager, and waits until it reconciles. A shard then holds every partition.
func (t *trial) start() {
	GinkgoHelper()
	t.launch()
	probe := event.GenericEvent{Object: &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: t.kinds[0].namespace, Name: probeName}}}
	var reconciling context.Context
	Eventually(func() <-chan context.Context {
		// Again and again, since a shard drops a request for a partition that it does not hold yet.
		select {
		case t.probes <- probe:
		default:
		}
		return t.probed
	}).Should(Receive(&reconciling))
	if t.ctx = reconciling; t.subject.local {
		t.ctx = locality.ForWatch(reconciling) // Its informers are then those of For and Owns.
	}
	if t.subject.ring != nil {
		Eventually(cluster.Settled).WithArguments(ctx, t.shard.Ring, t.shard.Name).ShouldNot(BeEmpty())
	}
}

// readers are the two ways to a cache.
func (t *trial) readers() []client.Reader { return []client.Reader{t.cache, t.client} }
