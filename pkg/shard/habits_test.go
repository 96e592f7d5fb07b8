package shard_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/ringshard/ringshard/pkg/shard"
)

// wrappedBuilder is the habit of wrapping controller-runtime's builder in a type of one's own.
type wrappedBuilder struct{ *builder.Builder }

func done(err error) (ctrl.Result, error) { return ctrl.Result{}, client.IgnoreNotFound(err) } //nolint:unparam // It is what a reconciler returns.

var _ = Describe("An operator that", func() {
	Describe("is confined to a namespace leaves the others alone", compared(0, func(d *deployment) int {
		other := d.namespace(d.name + "-other")
		foreign := create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: other.Name, Name: "foreign"}})
		all := d.secrets()
		d.run(d.onSecrets(nil))
		d.reconciledAll(all)
		return len(d.journal.of(foreign))
	}))

	Describe("reads live sees its own writes", compared([]string{"fresh"}, func(d *deployment) []string {
		all := d.secrets()
		proxy, viaProxy := through()
		proxy.Intercept(lateWatches(func() { <-time.After(10 * time.Millisecond) }))
		var reads notes[string]
		d.run(d.onSecrets(func(ctx context.Context, s *testShard, req ctrl.Request) (ctrl.Result, error) {
			loose := &unstructured.Unstructured{}
			loose.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Secret"))
			for _, obj := range []client.Object{&corev1.ConfigMap{}, loose} {
				obj.SetNamespace(req.Namespace)
				obj.SetName(req.Name)
				err := s.GetClient().Patch(ctx, obj, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"annotations":{"a":"b"}}}`)))
				if err = cmp.Or(err, s.GetClient().Get(ctx, req.NamespacedName, obj)); err != nil {
					return done(err)
				}
				reads.add(map[bool]string{true: "fresh", false: "stale"}[obj.GetAnnotations()["a"] == "b"])
			}
			return done(nil)
		}), viaProxy, func(s *shardSettings) {
			s.manager.Client.Cache = &client.CacheOptions{DisableFor: []client.Object{&corev1.ConfigMap{}}}
		})
		d.reconciledAll(all)
		return distinct(&reads)
	}))

	Describe("copies its object's labels sees only its own", compared([]string{"app=mine"}, func(d *deployment) []string {
		var seen notes[string]
		d.run(d.onSecrets(func(ctx context.Context, s *testShard, req ctrl.Request) (ctrl.Result, error) {
			secret, live := &corev1.Secret{}, &corev1.Secret{}
			if err := cmp.Or(s.GetClient().Get(ctx, req.NamespacedName, secret), s.GetAPIReader().Get(ctx, req.NamespacedName, live)); err != nil {
				return done(err)
			}
			own, err := kubernetes.NewForConfigOrDie(s.GetConfig()).CoreV1().Secrets(req.Namespace).Get(ctx, req.Name, metav1.GetOptions{})
			if err != nil {
				return done(err)
			}
			child := controlledBy(secret, &corev1.ConfigMap{ObjectMeta: d.meta(req.Name)})
			child.Labels = secret.Labels
			// The second is refused, and leaves the object as it was.
			for range 2 {
				child.ResourceVersion = ""
				if err := client.IgnoreAlreadyExists(s.GetClient().Create(ctx, child)); err != nil {
					return done(err)
				}
			}
			for _, obj := range []client.Object{secret, live, own, child} {
				seen.add(labels.Set(obj.GetLabels()).String())
			}
			return done(nil)
		}))
		secret := &corev1.Secret{ObjectMeta: d.meta("labelled")}
		secret.Labels = map[string]string{"app": "mine"}
		d.reconciledAll([]*corev1.Secret{create(secret)})
		return distinct(&seen)
	}))

	Describe("adds a controller at run time has all its objects reconciled", compared(true, func(d *deployment) bool {
		all := d.secrets()
		d.run(func(s *testShard) error {
			return shard.OnEveryReplica(s.Manager).Add(manager.RunnableFunc(func(context.Context) error { return d.onSecrets(nil)(s) }))
		})
		d.reconciledAll(all)
		since := d.journal.fromNow()
		touch(&corev1.ConfigMap{ObjectMeta: d.meta(all[3].Name)})
		Eventually(since).Should(HaveLen(1))
		return since()[0].Object == callTo("", all[3]).Object
	}))

	Describe("owns what is not in the ring, or not as its controller, hears of it", compared(32, func(d *deployment) (heard int) {
		all := d.secrets()
		var shared, roles []client.Object
		for _, secret := range all {
			child := &corev1.ConfigMap{ObjectMeta: d.meta(secret.Name + "-shared")}
			Expect(controllerutil.SetOwnerReference(secret, child, api.Scheme())).To(Succeed())
			shared, roles = append(shared, create(child)), append(roles, create(controlledBy(secret, &rbacv1.Role{ObjectMeta: d.meta(secret.Name)})))
		}
		d.run(func(s *testShard) error {
			return wrappedBuilder{ctrl.NewControllerManagedBy(s.Manager)}.For(&corev1.Secret{}).
				Owns(&rbacv1.Role{}).Owns(&corev1.ConfigMap{}, builder.MatchEveryOwner).Complete(s.recorder(&corev1.Secret{}, nil))
		})
		d.reconciledAll(all)
		for _, children := range [][]client.Object{shared, roles} {
			since := d.journal.fromNow()
			for _, child := range children {
				Expect(api.Delete(ctx, child)).To(Succeed())
			}
			d.journal.awaitRest()
			var owners notes[string]
			Eventually(func() []string {
				for _, c := range since() {
					owners.add(c.Object)
				}
				return distinct(&owners)
			}).Should(HaveLen(len(all)))
			heard += len(distinct(&owners))
		}
		return heard
	}))

	Describe("has left a child of a deleted owner behind hears of its change and its end", compared([]bool{true, true}, func(d *deployment) (heard []bool) {
		all := d.secrets()
		child := create(controlledBy(all[0], &corev1.ConfigMap{ObjectMeta: d.meta("child")}))
		d.run(d.onSecrets(nil))
		d.reconciledAll(all)
		Expect(api.Delete(ctx, all[0])).To(Succeed())
		Eventually(func() int { return len(d.journal.of(all[0])) }).Should(BeNumerically(">", 1))
		for _, change := range []func(){func() { touch(child) }, func() { Expect(api.Delete(ctx, child)).To(Succeed()) }} {
			d.journal.awaitRest()
			since := d.journal.fromNow()
			change()
			Eventually(since).ShouldNot(BeEmpty())
			heard = append(heard, since()[0].Object == callTo("", all[0]).Object)
		}
		return heard
	}))

	It("hears nothing of a child whose owner is in a namespace that the ring does not select", func() {
		d, other := deploy(inShare), newRing(inShare)
		all := d.secrets()
		d.run(d.onSecrets(nil))
		d.reconciledAll(all)
		since := d.journal.fromNow()
		owner := create(&corev1.Secret{ObjectMeta: other.meta("owner")})
		child := create(controlledBy(owner, &corev1.ConfigMap{ObjectMeta: other.meta("child")}))
		Expect(api.Delete(ctx, owner)).To(Succeed())
		Expect(api.Delete(ctx, child)).To(Succeed())
		Consistently(since).Should(BeEmpty())
	})

	Describe("asks at the start for an object that does not exist has it reconciled", compared(16, func(d *deployment) int {
		for i := range 16 {
			create(&corev1.ServiceAccount{ObjectMeta: d.meta(fmt.Sprint("wants-", i))})
		}
		var asked notes[string]
		d.run(func(s *testShard) error {
			return ctrl.NewControllerManagedBy(s.Manager).For(&corev1.Secret{}).Watches(&corev1.ServiceAccount{}, &handler.EnqueueRequestForObject{}).
				Complete(reconcile.Func(func(_ context.Context, req ctrl.Request) (ctrl.Result, error) {
					asked.add(req.Name)
					return done(nil)
				}))
		})
		Eventually(func() []string { return distinct(&asked) }).Should(HaveLen(16))
		return len(distinct(&asked))
	}))

	Describe("has singletons runs each once, with complete reads", compared([]string{"controller sees 16", "runnable sees 16"}, func(d *deployment) []string {
		all := d.secrets()
		create(&corev1.ServiceAccount{ObjectMeta: d.meta("only")})
		var runs notes[string]
		d.run(func(s *testShard) error {
			count := func(ctx context.Context, who string) error {
				list := &corev1.SecretList{}
				err := s.GetClient().List(ctx, list)
				runs.add(fmt.Sprint(who, " sees ", len(list.Items)))
				return err
			}
			return errors.Join(
				d.onSecrets(nil)(s),
				s.Add(manager.RunnableFunc(func(ctx context.Context) error { return count(ctx, "runnable") })),
				ctrl.NewControllerManagedBy(s.Manager).For(&corev1.ServiceAccount{}).Complete(reconcile.Func(
					func(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) { return done(count(ctx, "controller")) })),
			)
		})
		d.reconciledAll(all)
		Eventually(runs.all).Should(HaveLen(2))
		Consistently(runs.all).Should(HaveLen(2))
		return slices.Sorted(slices.Values(runs.all()))
	}))

	Describe("lists all shards, or under a context of its own, gets everything", compared([]int{16}, func(d *deployment) []int {
		all := d.secrets()
		var counts notes[int]
		d.run(d.onSecrets(func(ctx context.Context, s *testShard, req ctrl.Request) (ctrl.Result, error) {
			mains, children := &corev1.SecretList{}, &corev1.ConfigMapList{}
			Expect(s.GetClient().List(ctx, mains, shard.AllShards)).To(Succeed())
			Expect(s.GetClient().List(context.TODO(), children)).To(Succeed())
			counts.add(len(mains.Items))
			counts.add(len(children.Items))
			return done(s.GetClient().Get(context.TODO(), req.NamespacedName, &corev1.Secret{}))
		}))
		d.reconciledAll(all)
		return distinct(&counts)
	}))

	Describe("caches by a selector takes an object that stops matching for deleted", compared([]bool{true, false}, func(d *deployment) []bool {
		var found notes[bool]
		d.run(d.onSecrets(func(ctx context.Context, s *testShard, req ctrl.Request) (ctrl.Result, error) {
			err := s.GetClient().Get(ctx, req.NamespacedName, &corev1.Secret{})
			found.add(err == nil)
			return done(err)
		}), func(s *shardSettings) {
			s.manager.Cache.ByObject = map[client.Object]cache.ByObject{&corev1.Secret{}: {Label: labels.Set{"wanted": "yes"}.AsSelector()}}
		})
		secret := &corev1.Secret{ObjectMeta: d.meta("fickle")}
		secret.Labels = map[string]string{"wanted": "yes"}
		d.reconciledAll([]*corev1.Secret{create(secret)})
		patch(secret, `{"metadata":{"labels":{"wanted":"no"}}}`)
		Eventually(found.all).Should(ContainElement(false))
		return slices.Compact(found.all())
	}))

	Describe("starts work on a reconcile's context keeps it after the reconcile", compared(true, func(d *deployment) bool {
		var contexts notes[context.Context]
		d.run(d.onSecrets(func(ctx context.Context, _ *testShard, _ ctrl.Request) (ctrl.Result, error) {
			contexts.add(ctx)
			return done(nil)
		}))
		d.reconciledAll([]*corev1.Secret{create(&corev1.Secret{ObjectMeta: d.meta("lasting")})})
		return contexts.all()[len(contexts.all())-1].Err() == nil
	}))

	type baseKey struct{}
	Describe("sets options on its manager has them followed", compared([]string{"base context", "field owner mine", "own client", "transformed"}, func(d *deployment) []string {
		var effects notes[string]
		d.run(d.onSecrets(func(ctx context.Context, s *testShard, req ctrl.Request) (ctrl.Result, error) {
			secret := &corev1.Secret{}
			if err := s.GetClient().Get(ctx, req.NamespacedName, secret); err != nil {
				return done(err)
			}
			child := controlledBy(secret, &corev1.ConfigMap{ObjectMeta: d.meta("dry")})
			Expect(s.GetClient().Create(ctx, child)).To(Succeed())
			effects.add(ctx.Value(baseKey{}).(string))
			effects.add(string(secret.Type))
			effects.add("field owner " + child.ManagedFields[0].Manager)
			effects.add(child.Annotations["by"])
			return done(nil)
		}), func(s *shardSettings) {
			s.manager.BaseContext = func() context.Context { return context.WithValue(ctx, baseKey{}, "base context") }
			s.manager.Client.FieldOwner, s.manager.Client.DryRun = "mine", new(true)
			s.manager.NewClient = func(config *rest.Config, opts client.Options) (client.Client, error) {
				c, err := client.New(config, opts)
				return annotatingClient{c}, err
			}
			s.manager.NewCache = func(config *rest.Config, opts cache.Options) (cache.Cache, error) {
				opts.DefaultTransform = func(obj any) (any, error) {
					if secret, ok := obj.(*corev1.Secret); ok {
						secret.Type = "transformed"
					}
					return obj, nil
				}
				return cache.New(config, opts)
			}
		})
		d.reconciledAll([]*corev1.Secret{create(&corev1.Secret{ObjectMeta: d.meta("s")})})
		Expect(api.Get(ctx, d.key("dry"), &corev1.ConfigMap{})).To(MatchError(apierrors.IsNotFound, "IsNotFound"))
		return distinct(&effects)
	}))

	Describe("has typed requests has each made once, also after a move", compared(16, func(d *deployment) int {
		type request struct{ namespace, name, reason string }
		all := d.secrets()
		replicas := d.run(func(s *testShard) error {
			key := func(r request) client.ObjectKey { return client.ObjectKey{Namespace: r.namespace, Name: r.name} }
			c, err := controller.NewTyped("typed", shard.For(s.Manager, &corev1.Secret{}, key), controller.TypedOptions[request]{
				Reconciler: reconcile.TypedFunc[request](func(ctx context.Context, r request) (ctrl.Result, error) {
					return s.recorder(&corev1.Secret{}, nil).Reconcile(ctx, ctrl.Request{NamespacedName: key(r)})
				}),
			})
			if err != nil {
				return err
			}
			return c.Watch(source.TypedKind(s.GetCache(), &corev1.Secret{}, handler.TypedEnqueueRequestsFromMapFunc(
				func(_ context.Context, obj *corev1.Secret) []request {
					return []request{{obj.Namespace, obj.Name, "changed"}}
				})))
		})
		return d.reconcilesOfAChange(replicas, all, func(secret *corev1.Secret) { touch(secret) })
	}))

	Describe("has no For has each request made once, also after a move", compared(16, func(d *deployment) int {
		all := d.secrets()
		replicas := d.run(func(s *testShard) error {
			mgr := shard.For(s.Manager, &corev1.Secret{}, func(r ctrl.Request) client.ObjectKey { return r.NamespacedName })
			return ctrl.NewControllerManagedBy(mgr).Named("by-child").Watches(&corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(
				func(_ context.Context, obj client.Object) []ctrl.Request {
					return []ctrl.Request{{NamespacedName: client.ObjectKeyFromObject(obj)}}
				})).Complete(s.recorder(&corev1.Secret{}, nil))
		})
		return d.reconcilesOfAChange(replicas, all, func(secret *corev1.Secret) { touch(&corev1.ConfigMap{ObjectMeta: d.meta(secret.Name)}) })
	}))
})

// reconcilesOfAChange stops all replicas but one, and counts the Secrets that a change to each then reconciles.
func (d *deployment) reconcilesOfAChange(replicas []*testShard, all []*corev1.Secret, change func(*corev1.Secret)) int {
	GinkgoHelper()
	d.reconciledAll(all)
	for _, s := range replicas[1:] {
		d.reconciledByHolders(all)
		s.stop()
		d.reconciledByHolders(all)
	}
	d.journal.awaitRest()
	since := d.journal.fromNow()
	for _, secret := range all {
		change(secret)
		Eventually(since).Should(ContainElement(callTo("a", secret)))
	}
	return sets.New(since()...).Len()
}

type annotatingClient struct{ client.Client }

func (c annotatingClient) Create(ctx context.Context, obj client.Object, opts ...client.CreateOption) error {
	obj.SetAnnotations(map[string]string{"by": "own client"})
	return c.Client.Create(ctx, obj, opts...)
}
