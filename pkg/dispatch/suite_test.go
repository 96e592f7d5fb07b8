package dispatch_test

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/pkg/dispatch"
	"github.com/ringshard/ringshard/test/testenv"
)

type (
	object     = *corev1.ConfigMap
	dispatcher = dispatch.Dispatcher[object]
	handler    = dispatch.Handler[object]
	finalizer  = dispatch.Finalizer[object]
)

var cluster *testenv.Cluster

func TestDispatch(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultConsistentlyDuration(300 * time.Millisecond)
	RunSpecs(t, "dispatch")
}

var _ = BeforeSuite(func() {
	ctrl.SetLogger(GinkgoLogr)
	var err error
	cluster, err = testenv.Start()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(cluster.Stop)
})

// journal is a list that handlers append to while a spec reads it.
type journal[E any] struct {
	mu      sync.Mutex
	entries []E
}

func (j *journal[E]) add(entry E) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entry)
}

func (j *journal[E]) all() []E {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.entries)
}

// fixture is a dispatcher for the ConfigMaps of a namespace of its own.
type fixture struct {
	*dispatcher
	namespace string
	cache     cache.Options
	mgr       ctrl.Manager
	watches   atomic.Int32

	calls, logs, errors journal[string]
	results             journal[reconcile.Result]
}

func newFixture(ctx context.Context) *fixture {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "dispatch-"}}
	Expect(cluster.Client.Create(ctx, namespace)).To(Succeed())
	return &fixture{
		dispatcher: dispatch.New(&corev1.ConfigMap{}),
		namespace:  namespace.Name,
		cache:      cache.Options{DefaultNamespaces: map[string]cache.Config{namespace.Name: {}}},
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (f *fixture) start() {
	config := rest.CopyConfig(cluster.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			resp, err := next.RoundTrip(r)
			// A server that does not stream lists refuses an informer's first watch.
			if err == nil && resp.StatusCode == http.StatusOK && r.URL.Query().Get("watch") == "true" {
				f.watches.Add(1)
			}
			return resp, err
		})
	})
	var err error
	f.mgr, err = ctrl.NewManager(config, ctrl.Options{
		Cache:   f.cache,
		Metrics: metricsserver.Options{BindAddress: "0"},
		Logger:  funcr.New(func(_, line string) { f.logs.add(line) }, funcr.Options{Verbosity: 1}),
	})
	Expect(err).NotTo(HaveOccurred())
	Expect(ctrl.NewControllerManagedBy(f.mgr).
		For(&corev1.ConfigMap{}).
		WatchesRawSource(f.Source(f.mgr)).
		WithOptions(controller.Options{MaxConcurrentReconciles: 4, SkipNameValidation: new(true)}).
		Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
			result, err := f.Reconcile(ctx, req)
			if err != nil {
				f.errors.add(err.Error())
			}
			f.results.add(result)
			return result, err
		}))).To(Succeed())

	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- f.mgr.Start(ctx) }()
	DeferCleanup(func() {
		cancel()
		Expect(<-done).To(Succeed())
	})
	Eventually(f.logs.all).Should(ContainElement(ContainSubstring("Starting workers")))
}

func (f *fixture) handle(handlers ...handler) {
	for _, h := range handlers {
		Expect(f.AddHandler(h)).To(Succeed())
	}
}

// note returns a function that writes "<what> <object>" into the journal of calls.
func (f *fixture) note(what string) func(context.Context, object) (reconcile.Result, error) {
	return func(_ context.Context, obj object) (reconcile.Result, error) {
		f.calls.add(what + " " + obj.Name)
		return reconcile.Result{}, nil
	}
}

func (f *fixture) create(ctx context.Context, name string, labels map[string]string, finalizers ...string) object {
	obj := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: f.namespace, Name: name, Labels: labels, Finalizers: finalizers}}
	Expect(cluster.Client.Create(ctx, obj)).To(Succeed())
	return obj
}

func patch(ctx context.Context, obj object, json string) {
	GinkgoHelper()
	Expect(cluster.Client.Patch(ctx, obj, client.RawPatch("application/merge-patch+json", []byte(json)))).To(Succeed())
}

func live(ctx context.Context, obj object) func() (object, error) {
	return func() (object, error) {
		current := &corev1.ConfigMap{}
		return current, cluster.Client.Get(ctx, client.ObjectKeyFromObject(obj), current)
	}
}

// metric returns a counter's value or a histogram's count. Label values are in the order of their names.
func metric(name string, labelValues ...string) float64 {
	families, err := metrics.Registry.Gather()
	Expect(err).NotTo(HaveOccurred())
	for _, family := range families {
		for _, m := range family.GetMetric() {
			var values []string
			for _, label := range m.GetLabel() {
				values = append(values, label.GetValue())
			}
			if family.GetName() == "ringshard_dispatch_"+name && slices.Equal(values, labelValues) {
				return m.GetCounter().GetValue() + float64(m.GetHistogram().GetSampleCount())
			}
		}
	}
	return 0
}
