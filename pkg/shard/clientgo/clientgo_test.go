package clientgo_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/pkg/shard"
	"github.com/ringshard/ringshard/pkg/shard/clientgo"
	"github.com/ringshard/ringshard/test/testenv"
)

// pause keeps workers from going on until it is released.
func pause() (wait, release func()) {
	released := make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	return func() { <-released }, release
}

func link() *testenv.Proxy {
	GinkgoHelper()
	proxy := must(testenv.NewProxy(cluster.Config))
	DeferCleanup(proxy.Close)
	return proxy
}

// heldWriter holds back a response's body.
type heldWriter struct {
	http.ResponseWriter
	held *sync.RWMutex
}

func (w heldWriter) Write(data []byte) (int, error) {
	w.held.RLock()
	defer w.held.RUnlock()
	return w.ResponseWriter.Write(data)
}

func (w heldWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

var _ = Describe("A client-go controller", func() {
	const count = 24

	It("does the same on shards that come and go as on client-go's own informers and queue", func() {
		// The first attempt at each Secret fails, so that nothing works without retries.
		failingOnce := func() around {
			var tried sync.Map
			return func(_ *copier, name string, sync func() error) error {
				if _, before := tried.LoadOrStore(name, true); !before {
					return errors.New("not yet")
				}
				return sync()
			}
		}
		play := func(w *world, between func(round int)) {
			w.create(count)
			passedOver := w.secret("passed-over", "first")
			passedOver.Type = corev1.SecretTypeOpaque
			Expect(cluster.Client.Create(ctx, passedOver)).To(Succeed())
			Eventually(w.copies).Should(HaveLen(count))
			for round := range 3 {
				between(round)
				for i := round; i < count; i += 4 {
					Expect(cluster.Client.Update(ctx, w.secret(fmt.Sprint("s", i), fmt.Sprint("round-", round)))).To(Succeed())
				}
				Expect(cluster.Client.Delete(ctx, &corev1.ConfigMap{ObjectMeta: w.secret(fmt.Sprint("s", 4*round+3), "").ObjectMeta})).To(Succeed())
			}
			Eventually(w.copies).Should(And(HaveLen(count), HaveKeyWithValue("s22", "round-2")))
			Expect(cluster.Client.Delete(ctx, w.secret("s23", ""))).To(Succeed())
			Eventually(w.copies).Should(HaveLen(count - 1))
		}

		plain, clientset := newWorld(v1alpha1.CacheWhole), must(kubernetes.NewForConfig(cluster.Config))
		factory, queue := informers.NewSharedInformerFactory(clientset, 0), newQueue()
		running, stop := context.WithCancel(ctx)
		defer stop()
		defer queue.ShutDown()
		plain.work(running, "plain", must(newCopier(clientset, factory.Core().V1().Secrets().Informer(), factory.Core().V1().ConfigMaps().Informer(), queue)), failingOnce())
		factory.Start(running.Done())
		play(plain, func(int) {})

		w := newWorld(v1alpha1.CacheWhole)
		a := w.start("a", w.name, cluster.Config, failingOnce())
		play(w, func(round int) {
			switch round {
			case 0:
				w.start("b", w.name, cluster.Config, failingOnce())
				w.settle("a", "b")
			case 1:
				w.start("c", w.name, cluster.Config, failingOnce())
			case 2:
				a.stop()
				w.settle("b", "c")
			}
		})
		Eventually(func(g Gomega) { g.Expect(w.copies()).To(Equal(must(plain.copies()))) }).Should(Succeed())
		Expect(w.lastWorkers()).To(And(HaveLen(count), ContainElements("b", "c"), Not(HaveKey("passed-over"))))
		Expect(w.overlapsSoFar()).To(BeEmpty())
	})

	It("keeps a partition from Get to Done, and its next owner waits to see what was written there", func() {
		w, slow := newWorld(v1alpha1.CacheWhole), link()
		var watches sync.RWMutex
		slow.Intercept(func(rw http.ResponseWriter, r *http.Request, apiServer http.Handler) {
			if r.URL.Path == "/api/v1/configmaps" {
				rw = heldWriter{rw, &watches}
			}
			apiServer.ServeHTTP(rw, r)
		})
		wait, release := pause()
		defer release()
		a := w.start("a", w.name, cluster.Config, func(_ *copier, _ string, sync func() error) error { wait(); return sync() })
		w.create(1)
		Eventually(w.lastWorkers).Should(HaveKeyWithValue("s0", "a"))

		seen := make(chan error, 10)
		w.start("b", w.name, slow.Config, func(c *copier, name string, _ func() error) error {
			_, err := c.configMaps.ConfigMaps(w.name).Get(name)
			seen <- err
			return nil
		})
		Eventually(func() ([]v1alpha1.ShardAssignment, error) {
			table := &v1alpha1.RingAssignment{}
			err := cluster.Client.Get(ctx, client.ObjectKey{Name: w.name}, table)
			return table.Spec.Shards, err
		}).Should(ContainElement(HaveField("Name", "b")))
		a.cancel()
		Consistently(seen).ShouldNot(Receive())

		watches.Lock()
		catchUp := sync.OnceFunc(watches.Unlock)
		defer catchUp()
		release()
		a.stop()
		w.settle("b")
		Consistently(seen).ShouldNot(Receive())
		catchUp()
		Eventually(seen).Should(Receive(Succeed()))
	})

	It("stops when it loses its Lease while a worker has a key, and cannot write for that", func() {
		w, cut := newWorld(v1alpha1.CacheWhole), link()
		wait, release := pause()
		defer release()
		wrote := make(chan error, 10)
		a := w.start("a", w.name, cut.Config, func(_ *copier, _ string, sync func() error) error {
			wait()
			wrote <- sync()
			return nil
		})
		w.create(1)
		Eventually(w.lastWorkers).Should(HaveKeyWithValue("s0", "a"))
		cut.Intercept(func(rw http.ResponseWriter, r *http.Request, apiServer http.Handler) {
			if strings.Contains(r.URL.Path, "/leases") {
				panic(http.ErrAbortHandler)
			}
			apiServer.ServeHTTP(rw, r)
		})
		w.start("b", w.name, cluster.Config, nil)
		Eventually(w.copies).Should(HaveLen(1))

		cut.Intercept(nil)
		Consistently(func() (testenv.Shares, error) { return cluster.Settled(ctx, w.name, "b") }, "4s").Should(HaveLen(1))
		release()
		Eventually(wrote).Should(Receive(MatchError(ContainSubstring("write refused"))))
		Expect(a.outcome()).To(MatchError(ContainSubstring("to be started again")))
	})

	It("stays apart from a replica with no ring, both ways", func() {
		w := newWorld(v1alpha1.CacheWhole)
		w.create(2)
		wait, release := pause()
		defer release()
		leader := w.start("leader", "", cluster.Config, func(_ *copier, _ string, sync func() error) error { wait(); return sync() })
		Eventually(w.lastWorkers).Should(HaveLen(2))
		a := w.start("a", w.name, cluster.Config, nil)
		Consistently(w.lastWorkers).Should(HaveEach("leader"))
		leader.cancel()
		Consistently(w.lastWorkers).Should(HaveEach("leader"), "the leader's workers still have their keys")
		release()
		leader.stop()
		Eventually(w.lastWorkers).Should(HaveEach("a"))

		w.start("next", "", cluster.Config, nil)
		Consistently(w.lastWorkers).Should(HaveEach("a"))
		a.stop()
		Eventually(w.lastWorkers).Should(HaveEach("next"))
		Expect(w.overlapsSoFar()).To(BeEmpty())
	})

	It("works in a Share ring too", func() {
		w := newWorld(v1alpha1.CacheShare)
		w.create(10)
		w.start("a", w.name, cluster.Config, nil)
		Eventually(w.copies).Should(HaveLen(10))
	})

	It("stops when its ring is changed to Share", func() {
		w := newWorld(v1alpha1.CacheWhole)
		w.create(1)
		a := w.start("a", w.name, cluster.Config, nil)
		Eventually(w.copies).Should(HaveLen(1))
		Expect(cluster.Client.Patch(ctx, &v1alpha1.ControllerRing{ObjectMeta: metav1.ObjectMeta{Name: w.name}},
			client.RawPatch(types.MergePatchType, []byte(`{"spec":{"cache":"Share"}}`)))).To(Succeed())
		Expect(a.outcome()).To(MatchError(ContainSubstring("to be started again")))
	})

	It("works through an informer factory, with object names as keys, and ends its workers", func() {
		w := newWorld(v1alpha1.CacheWhole)
		w.create(3)
		s := must(clientgo.New(cluster.Config, clientgo.Options{Shard: shard.Options{Ring: w.name, Name: "a"}}))
		informer := must(s.Informer(&corev1.Secret{}))
		factory := informers.NewSharedInformerFactory(must(kubernetes.NewForConfig(s.Config())), 0)
		factory.InformerFor(&corev1.Secret{}, func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer { return informer })
		secrets := factory.Core().V1().Secrets()
		queue := must(clientgo.Queue(s, &corev1.Secret{}, workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[cache.ObjectName]())))
		must(secrets.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(obj any) { queue.Add(cache.MetaObjectToName(obj.(*corev1.Secret))) }}))

		running, stop := context.WithCancel(ctx)
		defer stop()
		var found atomic.Int64
		var all sync.WaitGroup
		factory.Start(running.Done())
		all.Go(func() {
			defer GinkgoRecover()
			Expect(s.Run(running)).To(Succeed())
		})
		all.Go(func() {
			for key, shutdown := queue.Get(); !shutdown; key, shutdown = queue.Get() {
				if _, err := secrets.Lister().Secrets(key.Namespace).Get(key.Name); err == nil && key.Namespace == w.name {
					found.Add(1)
				}
				queue.Done(key)
			}
		})
		Eventually(found.Load).Should(BeNumerically(">=", 3))
		stop()
		all.Wait()
		factory.Shutdown()
	})

	It("names a type that it cannot watch", func() {
		s := must(clientgo.New(cluster.Config, clientgo.Options{}))
		Expect(s.Informer(&v1alpha1.ControllerRing{})).Error().To(MatchError(ContainSubstring("must be in Options.Scheme")))
		Expect(clientgo.Queue(s, &corev1.SecretList{}, newQueue())).Error().To(MatchError(ContainSubstring("has no object metadata")))
	})
})
