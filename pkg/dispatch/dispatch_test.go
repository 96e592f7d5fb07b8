package dispatch_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/internal/shard/locality"
	"github.com/ringshard/ringshard/pkg/dispatch"
)

type set = map[string]string

var _ = Describe("A dispatcher", func() {
	var f *fixture
	BeforeEach(func(ctx SpecContext) { f = newFixture(ctx) })

	// hold is a handler that blocks until release is closed.
	hold := func(release chan struct{}) handler {
		return handler{Name: "hold", Reconcile: func(ctx context.Context, _ object) (reconcile.Result, error) {
			select {
			case <-release:
			case <-ctx.Done():
			}
			return reconcile.Result{}, nil
		}}
	}
	gone := func(ctx context.Context, obj object) {
		GinkgoHelper()
		Eventually(func() error { _, err := live(ctx, obj)(); return err }).Should(MatchError(apierrors.IsNotFound, "IsNotFound"))
	}

	Describe("with live objects", func() {
		It("has one watch and never runs two handlers on one object at once", func(ctx SpecContext) {
			release := make(chan struct{})
			f.handle(handler{Name: "first", Reconcile: f.note("first")}, hold(release), handler{Name: "last", Reconcile: f.note("last")})
			f.start()
			obj := f.create(ctx, "a", nil)
			Eventually(f.calls.all).Should(HaveLen(1))
			patch(ctx, obj, `{"data":{"k":"v"}}`)
			Consistently(f.calls.all).Should(HaveLen(1))
			close(release)
			Eventually(f.calls.all).Should(Equal([]string{"first a", "last a", "first a", "last a"}))
			Expect(f.watches.Load()).To(BeEquivalentTo(1))
		})

		It("runs the matching handlers in order, each on what the one before left", func(ctx SpecContext) {
			f.handle(
				handler{Name: "blank", Selector: " \t\r\n", Reconcile: f.note("blank")},
				handler{Name: "early", Selector: "stage", Reconcile: f.note("early")},
				handler{Name: "edit", Selector: "tier in (web, api), !skip, size>3", Reconcile: func(_ context.Context, obj object) (reconcile.Result, error) {
					obj.Labels, obj.Data = set{"stage": "two"}, set{"from": "edit"}
					return reconcile.Result{}, nil
				}},
				handler{Name: "stale", Selector: "tier", Reconcile: f.note("stale")},
				handler{Name: "refuses", ShouldHandle: func(context.Context, object) bool { return false }, Reconcile: f.note("refuses")},
				handler{Name: "late", Selector: "stage=two", Reconcile: f.note("late"),
					ShouldHandle: func(_ context.Context, obj object) bool { return obj.Data["from"] == "edit" }},
				handler{Name: "all", Reconcile: f.note("all")},
			)
			f.start()
			f.create(ctx, "a", set{"tier": "web", "size": "4"})
			Eventually(f.calls.all).Should(Equal([]string{"blank a", "late a", "all a"}))
		})

		It("stops at the first error, names its handler, retries and counts", func(ctx SpecContext) {
			var attempts atomic.Int32
			counts := func() (all []float64) {
				for _, name := range []string{"calls_total", "errors_total", "duration_seconds"} {
					all = append(all, metric(name, "flaky", "ConfigMap", "reconcile"))
				}
				return all
			}
			before := counts()
			f.handle(handler{Name: "before", Reconcile: f.note("before")},
				handler{Name: "flaky", Reconcile: func(context.Context, object) (reconcile.Result, error) {
					switch attempts.Add(1) {
					case 1:
						return reconcile.Result{}, errors.New("no luck")
					case 2:
						panic("worse luck")
					}
					return reconcile.Result{}, nil
				}},
				handler{Name: "after", Reconcile: f.note("after")})
			f.start()
			f.create(ctx, "a", nil)
			Eventually(f.calls.all).Should(Equal([]string{"before a", "before a", "before a", "after a"}))
			Expect(f.errors.all()).To(Equal([]string{`handler "flaky": no luck`}))
			Expect(counts()).To(Equal([]float64{before[0] + 3, before[1] + 2, before[2] + 3}))
		})

		It("ends the chain when a handler's write shows that the object is being deleted", func(ctx SpecContext) {
			f.handle(handler{Name: "write", Reconcile: func(ctx context.Context, obj object) (reconcile.Result, error) {
				return reconcile.Result{}, errors.Join(cluster.Client.Delete(ctx, obj.DeepCopy()),
					cluster.Client.Patch(ctx, obj, client.RawPatch("application/merge-patch+json", []byte(`{"data":{"k":"v"}}`))))
			}}, handler{Name: "next", Reconcile: f.note("next")})
			f.start()
			f.create(ctx, "a", nil, "other.io/theirs")
			Eventually(f.results.all).ShouldNot(BeEmpty())
			Expect(f.errors.all()).To(BeEmpty())
			Expect(f.calls.all()).To(BeEmpty())
		})

		It("takes the earliest requeue", func(ctx SpecContext) {
			for i, after := range []time.Duration{3 * time.Hour, time.Hour, 0, 2 * time.Hour} {
				f.handle(handler{Name: fmt.Sprint(i), Reconcile: func(context.Context, object) (reconcile.Result, error) {
					return reconcile.Result{RequeueAfter: after}, nil
				}})
			}
			f.start()
			f.create(ctx, "a", nil)
			Eventually(f.results.all).Should(Equal([]reconcile.Result{{RequeueAfter: time.Hour}}))
		})

		It("treats no match as a quiet success", func(ctx SpecContext) {
			before := metric("unmatched_total", "ConfigMap", "reconcile")
			f.handle(handler{Name: "web", Selector: "tier=web", Reconcile: f.note("web")})
			f.start()
			quiet := len(f.logs.all())
			f.create(ctx, "a", nil)
			Eventually(f.results.all).Should(Equal([]reconcile.Result{{}}))
			Expect(f.errors.all()).To(BeEmpty())
			Expect(metric("unmatched_total", "ConfigMap", "reconcile")).To(Equal(before + 1))
			Expect(f.logs.all()[quiet:]).To(ConsistOf(ContainSubstring(`"level"=1 "msg"="No handler matches"`)))
		})

		It("refuses set-up and a second controller once started", func(ctx SpecContext) {
			f.start()
			Expect(f.AddHandler(handler{Name: "late", Reconcile: f.note("late")})).To(MatchError(ContainSubstring("already started")))
			Expect(f.Source(f.mgr).Start(ctx, nil)).To(MatchError(ContainSubstring("one controller only")))
		})

		It("works for unstructured objects", func(ctx SpecContext) {
			f.start()
			secret := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Secret"}}
			d := dispatch.New(secret)
			Expect(d.AddFinalizer(dispatch.Finalizer[*unstructured.Unstructured]{Name: "example.com/a",
				Finalize: func(_ context.Context, obj *unstructured.Unstructured) (reconcile.Result, error) {
					f.calls.add("finalize " + obj.GetName())
					return reconcile.Result{}, nil
				}})).To(Succeed())
			Expect(ctrl.NewControllerManagedBy(f.mgr).For(secret.DeepCopy()).WatchesRawSource(d.Source(f.mgr)).
				WithOptions(controller.Options{SkipNameValidation: new(true)}).Complete(d)).To(Succeed())
			secret.SetNamespace(f.namespace)
			secret.SetName("s")
			Expect(cluster.Client.Create(ctx, secret)).To(Succeed())
			Eventually(func() ([]string, error) {
				err := cluster.Client.Get(ctx, client.ObjectKeyFromObject(secret), secret)
				return secret.GetFinalizers(), err
			}).Should(HaveLen(1))
			Expect(cluster.Client.Delete(ctx, secret)).To(Succeed())
			Eventually(f.calls.all).Should(ContainElement("finalize s"))
		})
	})

	Describe("with deleted objects", func() {
		noteDelete := func(name, selector string) handler {
			return handler{Name: name, Selector: selector, Delete: func(_ context.Context, obj object) error {
				f.calls.add(fmt.Sprint(name, " deletes ", obj.Labels["v"]))
				return nil
			}}
		}
		noteVersion := handler{Name: "live", Reconcile: func(_ context.Context, obj object) (reconcile.Result, error) {
			f.calls.add("reconcile " + obj.Labels["v"])
			return reconcile.Result{}, nil
		}}

		It("gives the last known state to the handlers that match it", func(ctx SpecContext) {
			f.handle(noteDelete("old", "v=1"), noteDelete("new", "v=2"), noteDelete("all", ""))
			f.start()
			obj := f.create(ctx, "a", set{"v": "1"})
			patch(ctx, obj, `{"metadata":{"labels":{"v":"2"}}}`)
			Expect(cluster.Client.Delete(ctx, obj)).To(Succeed())
			Eventually(f.calls.all).Should(Equal([]string{"new deletes 2", "all deletes 2"}))
			Consistently(f.calls.all).Should(HaveLen(2))
		})

		It("retries a failed delete path with the same state, and settles each predecessor before the successor", func(ctx SpecContext) {
			var healed atomic.Bool
			f.handle(noteVersion, handler{Name: "flaky", Delete: func(_ context.Context, obj object) error {
				if !healed.Load() {
					obj.Labels["v"] = "spoilt"
					return errors.New("no luck")
				}
				return nil
			}}, noteDelete("h", ""))
			f.start()
			obj := f.create(ctx, "a", set{"v": "1"})
			Eventually(f.calls.all).Should(HaveLen(1))
			Expect(cluster.Client.Delete(ctx, obj)).To(Succeed())
			Eventually(f.errors.all).Should(ContainElement(`handler "flaky", after the deletion: no luck`))
			Expect(cluster.Client.Delete(ctx, f.create(ctx, "a", set{"v": "2"}))).To(Succeed())
			f.create(ctx, "a", set{"v": "3"})
			Eventually(func() (set, error) {
				err := f.mgr.GetCache().Get(ctx, client.ObjectKeyFromObject(obj), obj)
				return obj.Labels, err
			}).Should(HaveKeyWithValue("v", "3"))
			Consistently(f.calls.all).Should(HaveLen(1))
			healed.Store(true)
			Eventually(func() []string { return slices.Compact(f.calls.all()) }).
				Should(Equal([]string{"reconcile 1", "h deletes 1", "h deletes 2", "reconcile 3"}))
		})

		It("lets the successor through after a terminal error", func(ctx SpecContext) {
			f.handle(noteVersion, noteDelete("h", ""), handler{Name: "hopeless", Delete: func(context.Context, object) error {
				return reconcile.TerminalError(errors.New("never"))
			}})
			f.start()
			Expect(cluster.Client.Delete(ctx, f.create(ctx, "a", set{"v": "1"}))).To(Succeed())
			Eventually(f.logs.all).Should(ContainElement(ContainSubstring("never")))
			f.create(ctx, "a", set{"v": "2"})
			Eventually(f.calls.all).Should(ContainElement("reconcile 2"))
			Expect(slices.DeleteFunc(f.calls.all(), func(call string) bool { return call != "h deletes 1" })).To(HaveLen(1))
		})

		It("asks for the local informer, and sees a replacement that arrives as an update", func(ctx SpecContext) {
			f.handle(noteDelete("h", ""))
			spy := &spyCache{}
			other := newFixture(ctx)
			other.start()
			spy.Cache = other.mgr.GetCache()
			source := f.Source(spyManager{other.mgr, spy})
			queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
			DeferCleanup(queue.ShutDown)
			Expect(source.Start(ctx, queue)).To(Succeed())
			Eventually(spy.handlers.all).Should(HaveLen(1))
			Expect(spy.everything.Load()).To(BeFalse())

			successor := other.create(ctx, "a", nil)
			predecessor := successor.DeepCopy()
			predecessor.UID, predecessor.Labels = "earlier", set{"v": "1"}
			spy.handlers.all()[0].OnUpdate(predecessor, successor)
			Expect(queue.Len()).To(Equal(1))
			Expect(f.Reconcile(ctx, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(successor)})).To(BeZero())
			Expect(f.calls.all()).To(Equal([]string{"h deletes 1"}))
		})

		It("settles a pending deletion when the name leaves the shard, and keeps one that fails", func(ctx SpecContext) {
			healed := false
			f.handle(handler{Name: "flaky", ObjectLeft: func(context.Context, reconcile.Request) { f.calls.add("left") },
				Delete: func(context.Context, object) error {
					if !healed {
						return errors.New("no luck")
					}
					return nil
				}}, noteDelete("h", ""))
			other := newFixture(ctx)
			other.start()
			spy := &spyCache{Cache: other.mgr.GetCache()}
			queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
			DeferCleanup(queue.ShutDown)
			Expect(f.Source(spyManager{other.mgr, spy}).Start(ctx, queue)).To(Succeed())
			Eventually(spy.handlers.all).Should(HaveLen(1))

			successor := other.create(ctx, "a", set{"v": "2"})
			predecessor := successor.DeepCopy()
			predecessor.UID, predecessor.Labels = "earlier", set{"v": "1"}
			spy.handlers.all()[0].OnDelete(predecessor)
			spy.handlers.all()[0].OnDelete(successor) // It has only left the watch.
			for _, healed = range []bool{false, true, true} {
				f.ObjectLeft(ctx, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(successor)})
			}
			Expect(f.calls.all()).To(Equal([]string{"left", "h deletes 1", "left", "left"}))
		})

		It("watches only what LimitWatch selects, and takes leaving the watch for no deletion", func(ctx SpecContext) {
			Expect(f.LimitWatch(&f.cache, "v")).To(Succeed())
			f.handle(noteVersion, noteDelete("h", ""),
				handler{Name: "files", Selector: "other", ObjectLeft: func(_ context.Context, req reconcile.Request) { f.calls.add("left " + req.Name) }})
			f.start()
			f.create(ctx, "unseen", nil)
			obj := f.create(ctx, "a", set{"v": "1"})
			Eventually(f.calls.all).Should(HaveLen(1))
			patch(ctx, obj, `{"metadata":{"labels":null}}`)
			Eventually(f.calls.all).Should(Equal([]string{"reconcile 1", "left a"}))

			f.ObjectLeft(ctx, reconcile.Request{NamespacedName: client.ObjectKey{Name: "moved"}})
			Expect(f.calls.all()[2:]).To(Equal([]string{"left moved"}))
		})
	})

	Describe("with finalizers", func() {
		It("attaches the matching ones before any handler that follows the match", func(ctx SpecContext) {
			for _, fin := range []finalizer{
				{Name: "example.com/web", Selector: "tier=web"},
				{Name: "example.com/db", Selector: "tier=db"},
				{Name: "example.com/refuses", ShouldHandle: func(context.Context, object) bool { return false }},
				{Name: "example.com/later", ShouldHandle: func(_ context.Context, obj object) bool { return obj.Data["k"] == "unsaved" }},
			} {
				fin.Finalize = f.note(fin.Name)
				Expect(f.AddFinalizer(fin)).To(Succeed())
			}
			look := func(ctx context.Context, obj object) (reconcile.Result, error) {
				stored, err := live(ctx, obj)()
				f.calls.add(fmt.Sprint(stored.Finalizers, stored.Data, obj.Data, stored.ResourceVersion == obj.ResourceVersion))
				obj.Data = set{"k": "unsaved"}
				return reconcile.Result{}, err
			}
			f.handle(handler{Name: "one", Reconcile: look}, handler{Name: "two", Reconcile: look})
			f.start()
			f.create(ctx, "a", set{"tier": "web"})
			Eventually(func() int { return len(f.calls.all()) }).Should(BeNumerically(">=", 2))
			Expect(f.calls.all()[:2]).To(Equal([]string{
				"[example.com/web] map[] map[] true",
				"[example.com/web example.com/later] map[] map[k:unsaved] true",
			}))
		})

		It("runs and removes an attached one that no longer matches, and no other", func(ctx SpecContext) {
			Expect(f.AddFinalizer(finalizer{Name: "example.com/web", Selector: "tier=web", Finalize: f.note("web")})).To(Succeed())
			Expect(f.AddFinalizer(finalizer{Name: "example.com/db", Selector: "tier=db", Finalize: f.note("db")})).To(Succeed())
			f.handle(handler{Name: "db", Selector: "tier=db", Reconcile: f.note("reconcile"),
				Delete: func(context.Context, object) error { f.calls.add("deleted"); return nil }})
			f.start()
			obj := f.create(ctx, "a", set{"tier": "web"}, "other.io/theirs")
			Eventually(live(ctx, obj)).Should(HaveField("Finalizers", HaveLen(2)))
			patch(ctx, obj, `{"metadata":{"labels":null}}`)
			Consistently(live(ctx, obj)).Should(HaveField("Finalizers", HaveLen(2)))

			Expect(cluster.Client.Delete(ctx, obj)).To(Succeed())
			Eventually(live(ctx, obj)).Should(HaveField("Finalizers", ConsistOf("other.io/theirs")))
			patch(ctx, obj, `{"metadata":{"labels":{"tier":"db"}}}`)
			Consistently(f.calls.all).Should(HaveEach("web a"))
			patch(ctx, obj, `{"metadata":{"finalizers":null}}`)
			Eventually(f.calls.all).Should(ContainElement("deleted"))
		})

		It("keeps one that fails or asks for more time", func(ctx SpecContext) {
			var stage atomic.Int32
			Expect(f.AddFinalizer(finalizer{Name: "example.com/slow", Finalize: func(context.Context, object) (reconcile.Result, error) {
				switch stage.Load() {
				case 0:
					return reconcile.Result{}, errors.New("no luck")
				case 1:
					return reconcile.Result{RequeueAfter: 20 * time.Millisecond}, nil
				}
				return reconcile.Result{}, nil
			}})).To(Succeed())
			Expect(f.AddFinalizer(finalizer{Name: "example.com/quick", Finalize: f.note("quick")})).To(Succeed())
			f.start()
			obj := f.create(ctx, "a", nil)
			Eventually(live(ctx, obj)).Should(HaveField("Finalizers", HaveLen(2)))
			Expect(cluster.Client.Delete(ctx, obj)).To(Succeed())
			Eventually(f.errors.all).Should(ContainElement(`finalizer "example.com/slow": no luck`))
			Expect(metric("errors_total", "example.com/slow", "ConfigMap", "finalize")).To(BeNumerically(">", 0))
			Expect(live(ctx, obj)()).To(HaveField("Finalizers", HaveLen(2)))
			stage.Store(1)
			Eventually(live(ctx, obj)).Should(HaveField("Finalizers", ConsistOf("example.com/slow")))
			stage.Store(2)
			gone(ctx, obj)
		})

		It("keeps another's finalizer that arrives just before its own patch", func(ctx SpecContext) {
			var raced atomic.Bool
			Expect(f.AddFinalizer(finalizer{Name: "example.com/ours", Finalize: f.note("ours"),
				ShouldHandle: func(ctx context.Context, obj object) bool {
					defer GinkgoRecover()
					if !raced.Swap(true) {
						patch(ctx, obj.DeepCopy(), `{"metadata":{"finalizers":["other.io/theirs"]}}`)
					}
					return true
				}})).To(Succeed())
			f.handle(handler{Name: "look", Reconcile: func(ctx context.Context, obj object) (reconcile.Result, error) {
				stored, err := live(ctx, obj)()
				f.calls.add(fmt.Sprint(stored.Finalizers))
				return reconcile.Result{}, err
			}})
			f.start()
			f.create(ctx, "a", nil)
			Eventually(f.calls.all).ShouldNot(BeEmpty())
			Expect(f.calls.all()).To(HaveEach("[other.io/theirs example.com/ours]"))
			Expect(f.errors.all()).To(BeEmpty())
		})
	})
})

// spyManager's cache hands out the event handler that a source registers, and notes the scope asked for.
type spyManager struct {
	ctrl.Manager
	cache *spyCache
}

func (m spyManager) GetCache() cache.Cache { return m.cache }

type spyCache struct {
	cache.Cache
	everything atomic.Bool
	handlers   journal[toolscache.ResourceEventHandler]
}

func (c *spyCache) GetInformer(ctx context.Context, obj client.Object, opts ...cache.InformerGetOption) (cache.Informer, error) {
	c.everything.Store(!locality.Of(ctx).Informer)
	informer, err := c.Cache.GetInformer(ctx, obj, opts...)
	return spyInformer{informer, c}, err
}

type spyInformer struct {
	cache.Informer
	cache *spyCache
}

func (i spyInformer) AddEventHandlerWithOptions(h toolscache.ResourceEventHandler, o toolscache.HandlerOptions) (toolscache.ResourceEventHandlerRegistration, error) {
	i.cache.handlers.add(h)
	return i.Informer.AddEventHandlerWithOptions(h, o)
}
