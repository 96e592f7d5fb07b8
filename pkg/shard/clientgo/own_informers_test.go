package clientgo_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/pkg/shard"
	"github.com/ringshard/ringshard/pkg/shard/clientgo"
)

// ledger says who has done what.
type ledger struct {
	mu sync.Mutex
	by map[string][]string
}

func (l *ledger) note(what, replica string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.by == nil {
		l.by = map[string][]string{}
	}
	l.by[what] = append(slices.Clip(l.by[what]), replica)
}

// last returns, for all that begins with the prefix, who did it last.
func (l *ledger) last(prefix string) map[string]string {
	l.mu.Lock()
	defer l.mu.Unlock()
	last := map[string]string{}
	for what, replicas := range l.by {
		if rest, ok := strings.CutPrefix(what, prefix); ok {
			last[rest] = replicas[len(replicas)-1]
		}
	}
	return last
}

func drain[K comparable](queue workqueue.TypedRateLimitingInterface[K], work func(K)) {
	for key, shutdown := queue.Get(); !shutdown; key, shutdown = queue.Get() {
		work(key)
		queue.Done(key)
	}
}

var _ = DescribeTable("A program with its own informers, in one namespace, does all its work once", func(mode v1alpha1.Cache) {
	const count = 24
	type check struct{ namespace, name, what string }
	w, done, proxy := newWorld(v1alpha1.CacheWhole), &ledger{}, link()
	ring := w.name
	if mode == "" {
		ring = ""
	}
	proxy.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Path == "/api/v1/secrets" || r.URL.Path == "/api/v1/serviceaccounts" {
			done.note("cluster-wide "+r.URL.Path, "")
		}
		next.ServeHTTP(rw, r)
	})
	shards := map[string]*clientgo.Shard{}
	start := func(name string) *replica {
		s := must(clientgo.New(proxy.Config, clientgo.Options{Shard: shard.Options{Ring: ring, Name: name}, Lease: cache.NewObjectName(w.name, "own")}))
		factory := informers.NewSharedInformerFactoryWithOptions(kubernetes.NewForConfigOrDie(s.Config()), 0, informers.WithNamespace(w.name))
		// Its handlers have only the queues that it made itself.
		texts, accounts, checks := newQueue(), newQueue(), workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[check]())
		must(factory.Core().V1().Secrets().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(obj any) {
			secret := obj.(*corev1.Secret)
			texts.Add(w.name + "/" + secret.Name)
			texts.Add(w.name + "/" + secret.Name + "/status")
			checks.Add(check{w.name, secret.Name, "age"})
		}}))
		must(factory.Core().V1().ServiceAccounts().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(obj any) {
			accounts.Add(must(cache.MetaNamespaceKeyFunc(obj)))
		}}))
		go drain(must(clientgo.QueueWith(s, texts, clientgo.QueueOptions[string]{
			Kind: &corev1.Secret{}, Left: func(_ context.Context, left cache.ObjectName) { done.note("left "+left.Name, name) },
		})), func(key string) {
			parts := append(strings.Split(key, "/"), "spec")
			done.note(parts[2]+" "+parts[1], name)
		})
		go drain(must(clientgo.QueueWith(s, checks, clientgo.QueueOptions[check]{
			Kind: &corev1.Secret{}, Name: "checks", Object: func(c check) cache.ObjectName { return cache.NewObjectName(c.namespace, c.name) },
		})), func(c check) { done.note("check "+c.name, name) })
		go drain(must(clientgo.Queue(s, &corev1.ServiceAccount{}, accounts)), func(key string) { done.note("leader "+key, name) })
		Expect(errors.Join(s.Follow(factory), s.OnLeader(func(context.Context) error { done.note("leader itself", name); return nil }))).To(Succeed())

		running, cancel := context.WithCancel(ctx)
		factory.Start(running.Done())
		r := &replica{cancel: cancel, done: make(chan struct{})}
		go func() {
			defer close(r.done)
			r.err.Store(new(s.Run(running)))
		}()
		DeferCleanup(r.stop)
		shards[name] = s
		return r
	}
	allBy := func(replicas ...string) {
		GinkgoHelper()
		Eventually(func(g Gomega) {
			specs := done.last("spec ")
			g.Expect(specs).To(And(HaveLen(count), Equal(done.last("status ")), Equal(done.last("check "))))
			g.Expect(slices.Compact(slices.Sorted(maps.Values(specs)))).To(Equal(replicas))
			for secret, by := range specs {
				g.Expect(shards[by].Holds(w.secret(secret, ""))).To(BeTrue())
			}
		}).Should(Succeed())
	}

	w.create(count)
	for i := range 8 {
		Expect(cluster.Client.Create(ctx, &corev1.ServiceAccount{ObjectMeta: w.secret(fmt.Sprint("account-", i), "").ObjectMeta})).To(Succeed())
	}
	start("a")
	allBy("a")
	Eventually(done.last).WithArguments("leader ").Should(HaveLen(9))
	b := start("b")
	if mode != "" {
		w.settle("a", "b")
		allBy("a", "b")
		moved := done.last("spec ")
		maps.DeleteFunc(moved, func(_, by string) bool { return by == "a" })
		Expect(slices.Sorted(maps.Keys(done.last("left ")))).To(Equal(slices.Sorted(maps.Keys(moved))))
		b.stop()
	}
	allBy("a")
	Consistently(done.last).WithArguments("leader ").Should(HaveEach("a"))
	Expect(done.last("cluster-wide")).To(BeEmpty())
},
	Entry("unsharded", v1alpha1.Cache("")),
	Entry("in a ring", v1alpha1.CacheWhole),
)
