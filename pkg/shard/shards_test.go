package shard_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/ringshard/ringshard/pkg/shard"
	"github.com/ringshard/ringshard/test/testenv"
)

// testShard is one process of an operator.
type testShard struct {
	manager.Manager
	name string
	// ring is a function so that the plan, which reads what a reconciler can reach, sees nothing of the other processes.
	ring func() *testRing
	// probes is the address of its readiness check.
	probes string
	cancel context.CancelFunc
	// done is closed when the process has ended.
	done chan struct{}
	err  error
}

type shardSettings struct {
	shard.Options
	config  *rest.Config
	manager ctrl.Options
	// plain is for ctrl.NewManager, with no Ringshard at all.
	plain bool
}

// through makes a shard reach the API server through a new proxy.
func through() (*testenv.Proxy, func(*shardSettings)) {
	GinkgoHelper()
	proxy, err := testenv.NewProxy(cluster.Config)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(proxy.Close)
	return proxy, func(s *shardSettings) { s.config = proxy.Config }
}

// prepare makes a shard, but does not start it.
func (r *testRing) prepare(name string, setup func(*testShard) error, adjust ...func(*shardSettings)) (*testShard, error) {
	probes, err := testenv.FreeAddress()
	if err != nil {
		return nil, err
	}
	settings := shardSettings{
		Options: shard.Options{Ring: r.name, Name: name},
		config:  cluster.Config,
		manager: ctrl.Options{
			Scheme: api.Scheme(), Metrics: server.Options{BindAddress: "0"}, HealthProbeBindAddress: probes,
			Controller: config.Controller{SkipNameValidation: new(true)},
		},
	}
	if r.whole {
		// Or each shard would go through the objects of all earlier specs.
		settings.manager.Cache.DefaultFieldSelector = fields.OneTermEqualSelector("metadata.namespace", r.name)
	}
	for _, f := range adjust {
		f(&settings)
	}
	s := &testShard{name: name, ring: func() *testRing { return r }, probes: probes, done: make(chan struct{})}
	if settings.plain {
		// controller-runtime 0.24's priority queue can deadlock as it shuts down. A shard does not wait for that.
		settings.manager.Controller.UsePriorityQueue = new(false)
		s.Manager, err = ctrl.NewManager(settings.config, settings.manager)
	} else {
		s.Manager, err = shard.NewManager(settings.config, settings.manager, settings.Options)
	}
	if err != nil {
		return nil, err
	}
	return s, setup(s)
}

func (s *testShard) run(ctx context.Context) {
	defer close(s.done)
	s.err = s.Start(ctx)
}

func (s *testShard) Name() string {
	if mgr, ok := s.Manager.(*shard.Manager); ok {
		return mgr.Name()
	}
	return s.name
}

func (s *testShard) Holds(obj client.Object) bool { return s.Manager.(*shard.Manager).Holds(obj) }

func (s *testShard) holdsAny(all []*corev1.Secret) bool {
	return slices.ContainsFunc(all, func(secret *corev1.Secret) bool { return s.Holds(secret) })
}

func (s *testShard) ready() error {
	resp, err := http.Get("http://" + s.probes + "/readyz/shard-" + s.ring().name)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if text, _ := io.ReadAll(resp.Body); resp.StatusCode != http.StatusOK {
		return errors.New(string(text))
	}
	return nil
}

func (r *testRing) start(name string, setup func(*testShard) error, adjust ...func(*shardSettings)) *testShard {
	GinkgoHelper()
	s, err := r.prepare(name, setup, adjust...)
	Expect(err).NotTo(HaveOccurred())
	var running context.Context
	running, s.cancel = context.WithCancel(ctx)
	go s.run(running)
	r.shards = append(r.shards, s)
	DeferCleanup(func() {
		s.cancel()
		Eventually(s.done).Should(BeClosed())
	})
	return s
}

// forget stops expecting the shard in the table.
func (s *testShard) forget() {
	s.ring().shards = slices.DeleteFunc(s.ring().shards, func(other *testShard) bool { return other == s })
}

func (s *testShard) stop() {
	GinkgoHelper()
	s.forget()
	s.cancel()
	Eventually(s.done).Should(BeClosed())
	Expect(s.err).NotTo(HaveOccurred())
}

// inRunnable writes from a runnable of the shard's. A write from the spec's own goroutine would pin everything.
func (s *testShard) inRunnable(write func() error) error {
	result := make(chan error, 1)
	if err := shard.OnEveryReplica(s.Manager).Add(manager.RunnableFunc(func(context.Context) error {
		result <- write()
		return nil
	})); err != nil {
		return err
	}
	return <-result
}

// behaviour is what a reconciler does once it has read its object.
type behaviour func(ctx context.Context, s *testShard, req ctrl.Request) (ctrl.Result, error)

// recorder is a reconciler that writes its calls into the ring's journal.
type recorder struct {
	shard *testShard
	kind  client.Object
	then  behaviour
}

func (s *testShard) recorder(kind client.Object, then behaviour) *recorder {
	return &recorder{shard: s, kind: kind, then: then}
}

func (r *recorder) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	err := r.shard.GetClient().Get(ctx, req.NamespacedName, r.kind.DeepCopyObject().(client.Object), shard.CachedOnly)
	if client.IgnoreNotFound(err) != nil {
		return ctrl.Result{}, err
	}
	defer r.shard.ring().journal.begin(call{Shard: r.shard.Name(), Object: idOf(r.kind, req.NamespacedName), Gone: apierrors.IsNotFound(err)})()
	if r.then == nil {
		return ctrl.Result{}, nil
	}
	return r.then(ctx, r.shard, req)
}

// secretsController is For(Secret).Owns(ConfigMap), with enough workers for every partition.
func secretsController(then behaviour) func(*testShard) error {
	return func(s *testShard) error {
		return shard.NewControllerManagedBy(s.Manager).
			For(&corev1.Secret{}).Owns(&corev1.ConfigMap{}).
			WithOptions(controller.Options{MaxConcurrentReconciles: 16}).
			Complete(s.recorder(&corev1.Secret{}, then))
	}
}

func idOf(kind client.Object, key client.ObjectKey) string {
	gvk, _ := api.GroupVersionKindFor(kind)
	return gvk.Kind + " " + key.String()
}

type call struct {
	Shard, Object string
	// Gone: the reconciler did not find its object.
	Gone, Running bool
}

// journal has the calls of all of a ring's shards, in the order that they began.
type journal struct {
	mu      sync.Mutex
	calls   []call
	clashes []string
}

func (j *journal) begin(c call) (end func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, other := range j.calls {
		if other.Running && other.Object == c.Object && other.Shard != c.Shard {
			j.clashes = append(j.clashes, fmt.Sprintf("%s on %s and %s", c.Object, other.Shard, c.Shard))
		}
	}
	c.Running = true
	j.calls = append(j.calls, c)
	i := len(j.calls) - 1
	return func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.calls[i].Running = false
	}
}

func (j *journal) overlaps() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.clashes
}

func (j *journal) all() []call {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.calls)
}

// fromNow returns a function that gives the calls which have begun since.
func (j *journal) fromNow() func() []call {
	n := len(j.all())
	return func() []call { return j.all()[n:] }
}

func (j *journal) of(obj client.Object) []call {
	id := idOf(obj, client.ObjectKeyFromObject(obj))
	return slices.DeleteFunc(j.all(), func(c call) bool { return c.Object != id })
}

func (j *journal) last(obj client.Object) call {
	calls := append([]call{{}}, j.of(obj)...)
	return calls[len(calls)-1]
}

// callTo is a finished reconcile of an object that exists.
func callTo(shard string, obj client.Object) call {
	return call{Shard: shard, Object: idOf(obj, client.ObjectKeyFromObject(obj))}
}

// notes collects values from any goroutine.
type notes[T comparable] struct {
	mu     sync.Mutex
	values []T
}

func (n *notes[T]) add(value T) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.values = append(n.values, value)
}

func (n *notes[T]) all() []T {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.values)
}

// barrier is closed by open, or at the end of the spec.
func barrier() (wait <-chan struct{}, open func()) {
	ch := make(chan struct{})
	open = sync.OnceFunc(func() { close(ch) })
	DeferCleanup(open)
	return ch, open
}

// awaitRest waits until no call has begun for half a second.
func (j *journal) awaitRest() {
	GinkgoHelper()
	count, since := -1, time.Now()
	Eventually(func() time.Duration {
		if n := len(j.all()); n != count {
			count, since = n, time.Now()
		}
		return time.Since(since)
	}).Should(BeNumerically(">", 500*time.Millisecond))
}
