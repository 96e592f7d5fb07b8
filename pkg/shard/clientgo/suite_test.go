package clientgo_test

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/pkg/shard"
	"github.com/ringshard/ringshard/pkg/shard/clientgo"
	"github.com/ringshard/ringshard/test/testenv"
)

var (
	ctx     = context.Background()
	cluster *testenv.Cluster
	worlds  int
)

func TestClientGo(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(50 * time.Millisecond)
	SetDefaultConsistentlyDuration(2 * time.Second)
	SetDefaultConsistentlyPollingInterval(100 * time.Millisecond)
	RunSpecs(t, "client-go")
}

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

var _ = BeforeSuite(func() {
	logf.SetLogger(GinkgoLogr)
	cluster = must(testenv.Start())
	DeferCleanup(cluster.Stop)
	DeferCleanup(must(cluster.RunSharder(ctx, cluster.Kubeconfig, "--leader-elect=false")).Kill)
})

// world is a namespace, a ring of the same name, and what workers have done there.
type world struct {
	name     string
	embedded bool

	mu sync.Mutex
	// working and last name the replica that has, and that last had, each Secret.
	working, last map[string]string
	overlaps      []string
}

func newWorld(mode v1alpha1.Cache) *world {
	GinkgoHelper()
	worlds++
	w := &world{name: fmt.Sprint("world-", worlds), working: map[string]string{}, last: map[string]string{}}
	Expect(cluster.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.name}})).To(Succeed())
	Expect(cluster.Client.Create(ctx, &v1alpha1.ControllerRing{
		ObjectMeta: metav1.ObjectMeta{Name: w.name},
		Spec: v1alpha1.ControllerRingSpec{
			LeaseNamespace: w.name, Cache: mode, Partitions: 16, RebalanceDelay: &metav1.Duration{},
			Resources: []v1alpha1.RingResource{{
				GroupResource:       v1alpha1.GroupResource{Resource: "secrets"},
				ControlledResources: []v1alpha1.GroupResource{{Resource: "configmaps"}},
			}},
		},
	})).To(Succeed())
	return w
}

func (w *world) secret(name, value string) *corev1.Secret {
	return &corev1.Secret{Type: copied, ObjectMeta: metav1.ObjectMeta{Namespace: w.name, Name: name, Annotations: map[string]string{"value": value}}}
}

func (w *world) create(count int) {
	GinkgoHelper()
	for i := range count {
		Expect(cluster.Client.Create(ctx, w.secret(fmt.Sprint("s", i), "first"))).To(Succeed())
	}
}

// copies returns the value in each ConfigMap.
func (w *world) copies() (map[string]string, error) {
	list, values := &corev1.ConfigMapList{}, map[string]string{}
	err := cluster.Client.List(ctx, list, client.InNamespace(w.name))
	for _, configMap := range list.Items {
		values[configMap.Name] = configMap.Data["value"]
	}
	return values, err
}

func (w *world) settle(shards ...string) {
	GinkgoHelper()
	Eventually(func() (testenv.Shares, error) { return cluster.Settled(ctx, w.name, shards...) }).ShouldNot(BeEmpty())
}

func (w *world) lastWorkers() map[string]string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return maps.Clone(w.last)
}

func (w *world) overlapsSoFar() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.overlaps
}

// around is what a worker does with a Secret of its world. sync is the copier's.
type around func(c *copier, name string, sync func() error) error

// work starts two workers, which pass over the keys of other worlds.
func (w *world) work(ctx context.Context, replica string, c *copier, do around) {
	for range 2 {
		go c.run(ctx, func(_ context.Context, key string) error {
			namespace, name, _ := cache.SplitMetaNamespaceKey(key)
			if namespace != w.name {
				return nil
			}
			w.mu.Lock()
			if other := w.working[name]; other != "" {
				w.overlaps = append(w.overlaps, fmt.Sprint(name, " on ", other, " and ", replica))
			}
			w.working[name], w.last[name] = replica, replica
			w.mu.Unlock()
			defer func() {
				w.mu.Lock()
				defer w.mu.Unlock()
				delete(w.working, name)
			}()
			sync := func() error { return c.sync(context.Background(), key) }
			if do == nil {
				return sync()
			}
			return do(c, name, sync)
		})
	}
}

type replica struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    atomic.Pointer[error]
}

// start runs the example's controller. ring is empty for a replica that is not sharded.
func (w *world) start(name, ring string, config *rest.Config, do around) *replica {
	GinkgoHelper()
	s := must(clientgo.New(config, clientgo.Options{
		Shard: shard.Options{Ring: ring, Embedded: w.embedded, Name: name, LeaseDuration: 6 * time.Second, DrainTimeout: time.Minute},
		Lease: cache.NewObjectName(w.name, "copier"),
	}))
	running, cancel := context.WithCancel(ctx)
	r := &replica{cancel: cancel, done: make(chan struct{})}
	w.work(running, name, must(shardedCopier(running, s)), do)
	go func() {
		defer close(r.done)
		r.err.Store(new(s.Run(running)))
	}()
	DeferCleanup(func() {
		cancel()
		Eventually(r.done).Should(BeClosed())
	})
	return r
}

func (r *replica) outcome() error {
	GinkgoHelper()
	Eventually(r.done).Should(BeClosed())
	return *r.err.Load()
}

func (r *replica) stop() {
	GinkgoHelper()
	r.cancel()
	Expect(r.outcome()).To(Succeed())
}
