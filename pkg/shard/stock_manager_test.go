package shard_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/pkg/shard"
	"github.com/ringshard/ringshard/test/testenv"
)

var idle = reconcile.Func(func(context.Context, ctrl.Request) (ctrl.Result, error) { return done(nil) })

// oneInformer confines the cache by a field, since DefaultNamespaces puts an informer of its own in front.
func (d *deployment) oneInformer(s *shardSettings) {
	s.manager.Cache.DefaultNamespaces, s.manager.Cache.DefaultFieldSelector = nil, fields.OneTermEqualSelector("metadata.namespace", d.name)
}

// slowStockWatches delays the watches that bring their first list, as a stock informer's do. A second
// informer of the type that lists in another way then runs ahead.
func slowStockWatches() func(*shardSettings) {
	proxy, viaProxy := through()
	late := lateWatches(func() { <-time.After(100 * time.Millisecond) })
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Query().Has("sendInitialEvents") {
			late(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	})
	return viaProxy
}

// onAdds adds a singleton that calls added for each Secret, and says when it listens.
func onAdds(s *testShard, listening func(), added func(context.Context, *corev1.Secret)) error {
	return s.Add(manager.RunnableFunc(func(ctx context.Context) error {
		informer, err := s.GetCache().GetInformer(ctx, &corev1.Secret{})
		if err != nil {
			return err
		}
		_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: func(obj any) { added(ctx, obj.(*corev1.Secret)) }})
		listening()
		<-ctx.Done()
		return err
	}))
}

// heardBy notes each event as "<verb> <name>".
func heardBy(heard *notes[string]) handler.Funcs {
	type queue = workqueue.TypedRateLimitingInterface[ctrl.Request]
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, _ queue) { heard.add("add " + e.Object.GetName()) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, _ queue) { heard.add("update " + e.ObjectNew.GetName()) },
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, _ queue) { heard.add("delete " + e.Object.GetName()) },
	}
}

// alarm is a custom resource with a field that the API server accepts and Go may fail to decode.
type alarm struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Every             metav1.Duration `json:"every"`
}

func (a *alarm) DeepCopyObject() runtime.Object { return &alarm{a.TypeMeta, *a.DeepCopy(), a.Every} }

type alarmList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []alarm `json:"items"`
}

func (l *alarmList) DeepCopyObject() runtime.Object {
	copied := &alarmList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		copied.Items = append(copied.Items, *l.Items[i].DeepCopyObject().(*alarm))
	}
	return copied
}

// installNamespaced defines a kind whose objects may have any fields.
func installNamespaced(kind string) v1alpha1.GroupResource {
	GinkgoHelper()
	crd := crdOf(kind)
	crd.Spec.Scope, crd.Spec.Versions[0].Schema.OpenAPIV3Schema.XPreserveUnknownFields = apiextensionsv1.NamespaceScoped, new(true)
	_, err := envtest.InstallCRDs(cluster.Config, envtest.CRDInstallOptions{CRDs: []*apiextensionsv1.CustomResourceDefinition{crd}})
	Expect(err).NotTo(HaveOccurred())
	return v1alpha1.GroupResource{Group: testGroup, Resource: crd.Spec.Names.Plural}
}

// headWriter passes on the first bytes of a response, and calls wait before the rest.
type headWriter struct {
	http.ResponseWriter
	left int
	wait func()
}

func (w *headWriter) Write(data []byte) (int, error) {
	if w.left -= len(data); w.left < 0 {
		w.wait()
	}
	return w.ResponseWriter.Write(data)
}

func (w *headWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

var _ = Describe("A stock manager", func() {
	Describe("has shared informers with stores, for types in the ring and outside it", everyWay(func(d *deployment) {
		all := d.secrets()
		create(&corev1.ServiceAccount{ObjectMeta: d.meta("only")})
		var stores notes[string]
		d.run(d.onSecrets(func(ctx context.Context, s *testShard, _ ctrl.Request) (ctrl.Result, error) {
			for _, kind := range []client.Object{&corev1.Secret{}, &corev1.ServiceAccount{}} {
				informer, err := s.GetCache().GetInformer(ctx, kind)
				if err != nil {
					return done(err)
				}
				if shared, ok := informer.(toolscache.SharedIndexInformer); !ok {
					stores.add(fmt.Sprintf("a %T", informer))
				} else if store := shared.GetStore(); store.LastStoreSyncResourceVersion() == "" {
					stores.add("no version")
				} else {
					stores.add(fmt.Sprintf("%d of %T", len(store.ListKeys()), kind))
				}
			}
			return done(nil)
		}), d.oneInformer)
		d.reconciledAll(all)
		Expect(distinct(&stores)).To(ConsistOf("16 of *v1.Secret", "1 of *v1.ServiceAccount"))
	}))

	Describe("lets a singleton get what it has just heard of, beside an unelected controller", everyWay(func(d *deployment) {
		var gets notes[error]
		listening, markListening := barrier()
		d.run(func(s *testShard) error {
			// Such a controller races with the reading of the ring. Asking before the start settles the race.
			_, err := s.GetCache().GetInformer(ctx, &corev1.Secret{})
			return errors.Join(err, d.onSecrets(nil)(s),
				ctrl.NewControllerManagedBy(s.Manager).Named("unelected").For(&corev1.Secret{}).
					WithOptions(controller.Options{NeedLeaderElection: new(false)}).Complete(idle),
				onAdds(s, markListening, func(ctx context.Context, secret *corev1.Secret) {
					gets.add(s.GetClient().Get(ctx, client.ObjectKeyFromObject(secret), &corev1.Secret{}))
				}))
		}, slowStockWatches())
		Eventually(listening).Should(BeClosed())
		all := d.secrets()
		Eventually(gets.all).Should(HaveLen(len(all)))
		Expect(gets.all()).To(HaveEach(Succeed()))
	}))

	Describe("shows each change to a reconciler with a context of its own, beside a singleton's watch", everyWay(func(d *deployment) {
		all := d.secrets()
		var read notes[string]
		listening, markListening := barrier()
		d.run(func(s *testShard) error {
			return errors.Join(onAdds(s, markListening, func(context.Context, *corev1.Secret) {}),
				d.onSecrets(func(_ context.Context, s *testShard, req ctrl.Request) (ctrl.Result, error) {
					own, cancel := context.WithTimeout(context.Background(), time.Minute)
					defer cancel()
					secret := &corev1.Secret{}
					err := s.GetClient().Get(own, req.NamespacedName, secret)
					if secret.Annotations["touched"] != "" {
						read.add(req.Name)
					}
					return done(err)
				})(s))
		}, slowStockWatches())
		Eventually(listening).Should(BeClosed())
		d.reconciledAll(all)
		for _, secret := range all {
			touch(secret)
		}
		Eventually(distinct[string]).WithArguments(&read).Should(HaveLen(len(all)))
	}))

	Describe("gives every event to a wrapped handler that goes by the owner, or else by an annotation", everyWay(func(d *deployment) {
		all := d.secrets()
		ownerOrAnnotation := handler.WithLowPriorityWhenUnchanged(handler.EventHandler(handler.Funcs{
			CreateFunc: func(_ context.Context, e event.CreateEvent, q workqueue.TypedRateLimitingInterface[ctrl.Request]) {
				name := e.Object.GetAnnotations()["for"]
				if owner := metav1.GetControllerOf(e.Object); owner != nil {
					name = owner.Name
				}
				q.Add(ctrl.Request{NamespacedName: d.key(name)})
			},
		}))
		d.run(func(s *testShard) error {
			return ctrl.NewControllerManagedBy(s.Manager).For(&corev1.Secret{}).
				Watches(&corev1.ConfigMap{}, ownerOrAnnotation).Complete(s.recorder(&corev1.Secret{}, nil))
		})
		d.reconciledAll(all)
		d.reconcilesEach(all, func(secret *corev1.Secret) {
			note := &corev1.ConfigMap{ObjectMeta: d.meta("for-" + secret.Name)}
			note.Annotations = map[string]string{"for": secret.Name}
			create(note)
		})
	}))

	Describe("goes on once an object that it could not decode has been corrected", everyWay(func(d *deployment) {
		d.spec.Resources = []v1alpha1.RingResource{resource(installNamespaced("Alarm"))}
		scheme, version := testenv.Scheme(), schema.GroupVersion{Group: testGroup, Version: "v1"}
		scheme.AddKnownTypeWithName(version.WithKind("Alarm"), &alarm{})
		scheme.AddKnownTypeWithName(version.WithKind("AlarmList"), &alarmList{})
		metav1.AddToGroupVersion(scheme, version)
		obj := custom("Alarm")
		obj.SetNamespace(d.name)
		obj.SetName("daily")
		patch(create(obj), `{"every":"1h"}`)

		var read notes[time.Duration]
		d.run(func(s *testShard) error {
			return ctrl.NewControllerManagedBy(s.Manager).For(&alarm{}).Complete(reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
				got := &alarm{}
				err := s.GetClient().Get(ctx, req.NamespacedName, got)
				read.add(got.Every.Duration)
				return done(err)
			}))
		}, func(s *shardSettings) { s.manager.Scheme = scheme })
		Eventually(read.all).Should(ContainElement(time.Hour))
		patch(obj, `{"every":"1d"}`)
		Consistently(read.all).Should(HaveEach(time.Hour))
		patch(obj, `{"every":"24h"}`)
		Eventually(read.all).Should(ContainElement(24 * time.Hour))
	}))

	Describe("takes over from a killed replica after a cached type has left the ring and the cluster", everyWay(func(d *deployment) {
		d.spec.Resources[0].ControlledResources = append(d.spec.Resources[0].ControlledResources, installNamespaced("Gizmo"))
		all := d.secrets()
		var retired atomic.Bool
		var made notes[string]
		setup := d.onSecrets(func(ctx context.Context, s *testShard, req ctrl.Request) (ctrl.Result, error) {
			gizmo := custom("Gizmo")
			if retired.Load() {
				return done(nil)
			}
			if err := s.GetCache().Get(ctx, req.NamespacedName, gizmo); !apierrors.IsNotFound(err) {
				return done(err)
			}
			gizmo.SetNamespace(req.Namespace)
			gizmo.SetName(req.Name)
			defer made.add(req.Name)
			return done(client.IgnoreAlreadyExists(s.GetClient().Create(ctx, controlledBy(all[d.partitionOf(req.Name)], gizmo))))
		})
		a, _ := d.pod("a", setup), d.pod("b", setup)
		d.reconciledEverywhere(all)
		Expect(distinct(&made)).To(HaveLen(len(all)))

		retired.Store(true)
		d.spec.Resources = []v1alpha1.RingResource{resource(secrets, configMaps)}
		if d.mode != unsharded {
			d.apply()
		}
		crd := crdOf("Gizmo")
		Expect(api.Delete(ctx, crd)).To(Succeed())
		Eventually(api.Get).WithArguments(ctx, client.ObjectKeyFromObject(crd), crd).Should(MatchError(apierrors.IsNotFound, "IsNotFound"))
		a.kill()
		for _, secret := range all {
			touch(secret)
			Eventually(d.journal.last).WithArguments(secret).Should(HaveField("Shard", "b"))
		}
	}))

	Describe("transforms the first objects of a list before the last have been sent", everyWay(func(d *deployment) {
		if !streamsLists() {
			Skip("this API server does not stream lists")
		}
		const size = 16 << 10
		all := d.secrets()
		for _, secret := range all {
			patch(secret, `{"stringData":{"large":%q}}`, bytes.Repeat([]byte("x"), size))
		}
		proxy, viaProxy := through()
		proceed, release := barrier()
		held, markHeld := barrier()
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if path.Base(r.URL.Path) == "secrets" {
				r.Header.Del("Accept-Encoding")
				w = &headWriter{w, size * len(all) / 2, func() { markHeld(); <-proceed }}
			}
			next.ServeHTTP(w, r)
		})
		var transformed notes[string]
		d.alone(d.onSecrets(nil), viaProxy, func(s *shardSettings) {
			s.manager.Cache.ByObject = map[client.Object]cache.ByObject{&corev1.Secret{}: {Transform: func(obj any) (any, error) {
				if secret, ok := obj.(*corev1.Secret); ok && secret.Name != "" {
					secret.Data = nil
					transformed.add(secret.Name)
				}
				return obj, nil
			}}}
		})
		DeferCleanup(release)
		Eventually(held).Should(BeClosed())
		Eventually(transformed.all).ShouldNot(BeEmpty())
		Expect(len(distinct(&transformed))).To(BeNumerically("<", len(all)))
		release()
		d.reconciledAll(all)
	}))

	Describe("shows a new owner, whose watch lags, the old one's last write", func() {
		Describe("to a type outside the ring", everyWay(func(d *deployment) {
			d.spec.Resources = []v1alpha1.RingResource{resource(secrets)}
			Expect(d.readsAfterHandOver(d.secrets(), lastWord)).To(ConsistOf("word"))
		}))

		Describe("if that removed a last finalizer", everyWay(func(d *deployment) {
			all := d.secrets()
			for _, secret := range all {
				child := &corev1.ConfigMap{ObjectMeta: d.meta(secret.Name)}
				patch(child, `{"metadata":{"finalizers":["example.com/clean-up"]}}`)
				Expect(api.Delete(ctx, child)).To(Succeed())
			}
			Expect(d.readsAfterHandOver(all, func(ctx context.Context, c client.Client, child *corev1.ConfigMap) error {
				child.Finalizers = nil
				return c.Update(ctx, child)
			})).To(ConsistOf("NotFound"))
		}))

		Describe("with a NewCache that ignores its options", everyWay(func(d *deployment) {
			Expect(d.readsAfterHandOver(d.secrets(), lastWord, func(s *shardSettings) {
				s.manager.NewCache = func(config *rest.Config, _ cache.Options) (cache.Cache, error) {
					return cache.New(config, cache.Options{DefaultNamespaces: map[string]cache.Config{d.name: {}}})
				}
			})).To(ConsistOf("word"))
		}))
	})

	Describe("calls NewCache once, and but for Share hands out what NewCache and NewClient made", everyWay(func(d *deployment) {
		var caches notes[cache.Cache]
		var clients notes[client.Client]
		all := d.secrets()
		a := d.alone(d.onSecrets(nil), func(s *shardSettings) {
			s.manager.NewCache = func(config *rest.Config, opts cache.Options) (cache.Cache, error) {
				c, err := cache.New(config, opts)
				caches.add(c)
				return c, err
			}
			s.manager.NewClient = func(config *rest.Config, opts client.Options) (client.Client, error) {
				c, err := client.New(config, opts)
				clients.add(c)
				return c, err
			}
		})
		d.reconciledAll(all)
		Expect(caches.all()).To(HaveLen(1), "calls of NewCache")
		Expect(clients.all()).To(HaveLen(1), "calls of NewClient")
		if d.mode != inShare {
			Expect(a.GetCache()).To(BeIdenticalTo(caches.all()[0]), "GetCache returned a %T", a.GetCache())
			Expect(a.GetClient()).To(BeIdenticalTo(clients.all()[0]), "GetClient returned a %T", a.GetClient())
		}
	}))

	Describe("makes each type's informer with Cache.NewInformer", everyWay(func(d *deployment) {
		var made notes[string]
		all := d.secrets()
		replicas := d.run(d.onSecrets(nil), func(s *shardSettings) {
			name := s.Name
			s.manager.Cache.NewInformer = func(lw toolscache.ListerWatcher, obj runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
				made.add(fmt.Sprintf("%s %T", name, obj))
				return toolscache.NewSharedIndexInformer(lw, obj, resync, indexers)
			}
		})
		Expect(d.reconcilesOfAChange(replicas, all, func(secret *corev1.Secret) { touch(secret) })).To(Equal(len(all)))
		var want []string
		for _, s := range replicas {
			want = append(want, s.Name()+" *v1.Secret", s.Name()+" *v1.ConfigMap")
		}
		Expect(made.all()).To(ConsistOf(want))
	}))

	for _, m := range []mode{unsharded, inWhole} {
		DescribeTable("reads its own writes, "+string(m), func(options func() *client.CacheOptions) {
			d, cacheOptions := deploy(m), options()
			all := d.secrets()
			proxy, viaProxy := through()
			proxy.Intercept(lateWatches(func() { <-time.After(10 * time.Millisecond) }))
			var reads notes[string]
			d.run(d.onSecrets(func(ctx context.Context, s *testShard, req ctrl.Request) (ctrl.Result, error) {
				child := &corev1.ConfigMap{}
				err := cmp.Or(s.GetClient().Get(ctx, req.NamespacedName, child), lastWord(ctx, s.GetClient(), child))
				if child = (&corev1.ConfigMap{}); err == nil {
					err = s.GetClient().Get(ctx, req.NamespacedName, child)
					reads.add(child.Data["last"])
				}
				return done(err)
			}), viaProxy, func(s *shardSettings) { s.manager.Client.Cache = new(*cacheOptions) })
			d.reconciledAll(all)
			Expect(distinct(&reads)).To(ConsistOf("word"))
		},
			Entry("through Client.Cache.Reader", func() *client.CacheOptions { return &client.CacheOptions{Reader: api} }),
			Entry("with EnableReadYourWritesConsistency", func() *client.CacheOptions { return testenv.ReadYourWrites(Skip) }),
		)
	}

	Describe("has one watch for each type, whoever asks for it", everyWay(func(d *deployment) {
		all := d.secrets()
		proxy, viaProxy := through()
		open := newTally()
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if resource := path.Base(r.URL.Path); r.URL.Query().Has("watch") && (resource == "secrets" || resource == "configmaps") {
				defer open.enter(resource)()
			}
			next.ServeHTTP(w, r)
		})
		listening, markListening := barrier()
		d.alone(func(s *testShard) error {
			_, err := s.GetCache().GetInformer(ctx, &corev1.Secret{})
			return errors.Join(err,
				onAdds(s, markListening, func(context.Context, *corev1.Secret) {}),
				ctrl.NewControllerManagedBy(s.Manager).Named("watcher").For(&corev1.Secret{}).Watches(&corev1.ConfigMap{}, handler.Funcs{}).Complete(idle),
				d.onSecrets(func(_ context.Context, s *testShard, _ ctrl.Request) (ctrl.Result, error) {
					return done(s.GetClient().List(context.TODO(), &corev1.ConfigMapList{}))
				})(s))
		}, viaProxy)
		Eventually(listening).Should(BeClosed())
		d.reconciledAll(all)
		Eventually(open.counts).Should(Equal(map[string]int{"secrets": 1, "configmaps": 1}))
		Consistently(open.counts).Should(Equal(map[string]int{"secrets": 1, "configmaps": 1}))
	}))

	Describe("gives a handler of Watches each event once, while partitions come and go", everyWay(func(d *deployment) {
		all := d.secrets()
		var heard notes[string]
		var want []string
		expect := func(verb string, change func(client.Object)) {
			GinkgoHelper()
			for _, secret := range all {
				change(&corev1.ConfigMap{ObjectMeta: d.meta(secret.Name)})
				want = append(want, verb+" "+secret.Name)
			}
			Eventually(heard.all).Should(ContainElements(want))
		}
		d.pod("a", func(s *testShard) error {
			return ctrl.NewControllerManagedBy(s.Manager).For(&corev1.Secret{}).Owns(&corev1.ConfigMap{}).
				Watches(&corev1.ConfigMap{}, heardBy(&heard)).Complete(s.recorder(&corev1.Secret{}, nil))
		})
		d.reconciledEverywhere(all)
		expect("add", func(client.Object) {})
		b := d.pod("b", d.onSecrets(nil))
		d.reconciledEverywhere(all)
		expect("update", touch)
		b.stop()
		d.reconciledEverywhere(all)
		expect("delete", func(obj client.Object) { Expect(api.Delete(ctx, obj)).To(Succeed()) })
		Consistently(heard.all).Should(ConsistOf(want))
	}))

	Describe("reaches the owner through WatchesLocal of a kind that is both main and controlled", everyWay(func(d *deployment) {
		d.spec.Resources = append(d.spec.Resources, resource(configMaps))
		all := d.secrets()
		d.run(func(s *testShard) error {
			namesake := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []ctrl.Request {
				return []ctrl.Request{{NamespacedName: client.ObjectKeyFromObject(obj)}}
			})
			return errors.Join(
				ctrl.NewControllerManagedBy(s.Manager).For(&corev1.ConfigMap{}).Complete(idle),
				shard.NewControllerManagedBy(s.Manager).For(&corev1.Secret{}).
					WatchesLocal(&corev1.ConfigMap{}, namesake).Complete(s.recorder(&corev1.Secret{}, nil)))
		})
		d.reconciledEverywhere(all)
		d.reconcilesEach(all, func(secret *corev1.Secret) { touch(&corev1.ConfigMap{ObjectMeta: d.meta(secret.Name)}) })
	}))

	It("in Whole gives a handler of WatchesLocal the events of every shard's objects", func() {
		d := deploy(inWhole)
		heard := map[string]*notes[string]{"a": {}, "b": {}}
		d.run(func(s *testShard) error {
			return shard.NewControllerManagedBy(s.Manager).For(&corev1.Secret{}).WatchesLocal(&corev1.ConfigMap{}, heardBy(heard[s.Name()])).Complete(idle)
		})
		all := d.secrets()
		for _, events := range heard {
			Eventually(events.all).Should(HaveLen(len(all)))
		}
	})

	It("in Whole asks for no steps", func() {
		d := deploy(inWhole)
		all := d.secrets()
		d.run(inSteps, shortLease)
		d.reconciledByHolders(all)
		Consistently(d.report, 1500*time.Millisecond).WithArguments("a").Should(HaveField("Step", BeZero()))
	})

	DescribeTable("stops, to be started again, when the table has another mode than it read", func(m mode, exists bool, next v1alpha1.Cache) {
		d := deploy(m)
		all := d.secrets()
		if exists {
			d.apply()
		}
		a := d.keepRunning("a", d.onSecrets(nil), d.settings)
		if exists {
			d.reconciledByHolders(all)
		}
		d.spec.Cache = next
		d.apply()
		Eventually(a.exits.all).Should(ConsistOf(MatchError(ContainSubstring("to be started again"))))
		d.reconcilesEach(all, func(secret *corev1.Secret) { touch(secret) })
		Expect(a.exits.all()).To(HaveLen(1))
	},
		Entry("from Whole to Share", inWhole, true, v1alpha1.CacheShare),
		Entry("from Share to Whole", inShare, true, v1alpha1.CacheWhole),
		Entry("from no ring to Share", inShare, false, v1alpha1.CacheShare),
	)
})

// readsAfterHandOver has one replica write each of its Secrets' children once and stop, while no watch shows
// anything. It returns what the next owner then reads: the child's last word, "stale", or an error's reason.
func (d *deployment) readsAfterHandOver(
	all []*corev1.Secret, write func(context.Context, client.Client, *corev1.ConfigMap) error, adjust ...func(*shardSettings),
) []string {
	GinkgoHelper()
	var (
		writing               atomic.Bool
		stalled               sync.RWMutex
		writes, readers, seen notes[string]
	)
	proxy, viaProxy := through()
	proxy.Intercept(lateWatches(func() { stalled.RLock(); defer stalled.RUnlock() }))
	adjust = append(adjust, viaProxy)
	a := d.alone(d.onSecrets(func(ctx context.Context, s *testShard, req ctrl.Request) (ctrl.Result, error) {
		if child := (&corev1.ConfigMap{}); writing.Load() && !slices.Contains(writes.all(), req.Name) {
			Expect(s.GetAPIReader().Get(ctx, req.NamespacedName, child)).To(Succeed())
			Expect(write(ctx, s.GetClient(), child)).To(Succeed())
			writes.add(req.Name)
		}
		return ctrl.Result{RequeueAfter: 100 * time.Millisecond}, nil
	}), adjust...)
	startNext := func() {
		d.start("b", d.onSecrets(func(ctx context.Context, s *testShard, req ctrl.Request) (ctrl.Result, error) {
			if child := (&corev1.ConfigMap{}); slices.Contains(writes.all(), req.Name) {
				err := s.GetClient().Get(ctx, req.NamespacedName, child)
				seen.add(cmp.Or(child.Data["last"], string(apierrors.ReasonForError(err)), "stale"))
				readers.add(req.Name)
			}
			return done(nil)
		}), append([]func(*shardSettings){d.settings}, adjust...)...)
	}
	written := len(all)
	if d.mode != unsharded {
		startNext()
		written /= 2
	}
	d.reconciledEverywhere(all)

	stalled.Lock()
	resume := sync.OnceFunc(stalled.Unlock)
	DeferCleanup(resume)
	writing.Store(true)
	Eventually(writes.all).Should(HaveLen(written))
	if a.stop(); d.mode == unsharded {
		startNext()
	} else {
		d.settle()
	}
	Consistently(seen.all, time.Second).ShouldNot(ContainElement("stale"))
	resume()
	Eventually(distinct[string]).WithArguments(&readers).Should(HaveLen(written))
	return distinct(&seen)
}
