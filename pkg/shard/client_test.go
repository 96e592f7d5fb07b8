package shard_test

import (
	"context"
	"strconv"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/pkg/shard"
)

var _ = Describe("A shard's client", func() {
	var (
		ring *testRing
		all  []*corev1.Secret
	)
	BeforeEach(func() {
		ring = newRing(inShare, resource(secrets, configMaps))
		all = ring.secrets()
		ring.apply()
	})

	It("gets any object, lists its own share of ring types on request, and otherwise everything", func() {
		account := create(&corev1.ServiceAccount{ObjectMeta: ring.meta("not-a-ring-type")})
		unlabelled := create(&corev1.ConfigMap{ObjectMeta: ring.meta("no-owner")})
		a := ring.start("a", secretsController(nil))
		ring.start("b", secretsController(nil))
		shares := ring.reconciledByHolders(all)
		own, foreign := namesIn(all, shares["a"]), ring.key(namesIn(all, shares["b"])[0])
		Eventually(cached(a, &corev1.SecretList{})).Should(ConsistOf(own))
		c := a.GetClient()

		Expect(c.Get(ctx, foreign, &corev1.Secret{})).To(Succeed())
		Expect(c.Get(ctx, foreign, &corev1.Secret{}, shard.CachedOnly)).To(MatchError(apierrors.IsNotFound, "IsNotFound"))
		Expect(c.Get(ctx, ring.key(unlabelled.Name), &corev1.ConfigMap{})).To(Succeed())
		Expect(c.Get(ctx, ring.key("missing"), &corev1.Secret{})).To(MatchError(apierrors.IsNotFound, "IsNotFound"))

		By("starting informers late, for other forms of a ring type")
		listKind := corev1.SchemeGroupVersion.WithKind("SecretList")
		metadata, loose := &metav1.PartialObjectMetadataList{}, &unstructured.UnstructuredList{}
		for _, list := range []client.ObjectList{metadata, loose} {
			list.GetObjectKind().SetGroupVersionKind(listKind)
			Expect(c.List(ctx, list, shard.ThisShard, client.InNamespace(ring.name))).To(Succeed())
		}
		Expect(metadata.Items).To(HaveLen(len(own)))
		Expect(len(loose.Items)).To(BeNumerically(">=", len(all)), "an unstructured read is live, as it is unsharded")
		Expect(a.GetCache().List(ctx, loose, shard.ThisShard, client.InNamespace(ring.name))).To(Succeed())
		Expect(loose.Items).To(HaveLen(len(own)))

		accounts, everySecret := &corev1.ServiceAccountList{}, &corev1.SecretList{}
		Expect(c.List(ctx, accounts, client.InNamespace(ring.name))).To(Succeed())
		Expect(accounts.Items).To(ConsistOf(HaveField("Name", account.Name)))
		Expect(a.Holds(account)).To(BeFalse())
		Expect(c.List(ctx, everySecret, client.InNamespace(ring.name))).To(Succeed())
		Expect(everySecret.Items).To(HaveLen(len(all)))
	})

	It("keeps the user's cache selector and transform beside the partitions", func() {
		for _, secret := range all[:12] {
			patch(secret, `{"metadata":{"labels":{"wanted":"yes"}}}`)
		}
		selective := func(s *shardSettings) {
			s.manager.Cache.ByObject = map[client.Object]cache.ByObject{&corev1.Secret{}: {
				Namespaces: map[string]cache.Config{ring.name: {LabelSelector: labels.Set{"wanted": "yes"}.AsSelector()}},
				Transform: func(obj any) (any, error) {
					obj.(*corev1.Secret).Labels = nil
					return obj, nil
				},
			}}
		}
		a, b := ring.start("a", secretsController(nil), selective), ring.start("b", secretsController(nil), selective)
		shares := ring.reconciledByHolders(all[:12])
		for _, s := range []*testShard{a, b} {
			share := shares[s.Name()]
			for p := 12; p < len(all); p++ {
				share.Remove(p)
			}
			Eventually(cached(s, &corev1.SecretList{})).Should(ConsistOf(namesIn(all, share)))
			secret := &corev1.Secret{}
			Expect(s.GetClient().Get(ctx, ring.key(namesIn(all, share)[0]), secret)).To(Succeed())
			Expect(secret.Labels).NotTo(HaveKey("wanted"))
		}
		// Its child asks for it, and the reconciler does not find it, as unsharded.
		Consistently(ring.journal.of).WithArguments(all[12]).ShouldNot(ContainElement(HaveField("Gone", false)))
	})

	It("labels the children that it creates, updates, patches or applies while the sharder is down", func() {
		owner := all[3]
		proceed, release := barrier()
		written, markWritten := barrier()
		shared := map[string]string{"app": "mine"}
		a := ring.start("a", secretsController(func(ctx context.Context, s *testShard, req ctrl.Request) (ctrl.Result, error) {
			defer GinkgoRecover()
			if req.Name != owner.Name || len(ring.journal.of(owner)) > 1 {
				return ctrl.Result{}, nil
			}
			<-proceed
			defer markWritten()
			c := s.GetClient()
			created := controlledBy(owner, &corev1.ConfigMap{ObjectMeta: ring.meta("created")})
			created.Labels = shared
			Expect(c.Create(ctx, created)).To(Succeed())
			Expect(c.Update(ctx, controlledBy(owner, create(&corev1.ConfigMap{ObjectMeta: ring.meta("updated")})))).To(Succeed())
			patched := create(&corev1.ConfigMap{ObjectMeta: ring.meta("patched")})
			before := client.MergeFrom(patched.DeepCopy())
			Expect(c.Patch(ctx, controlledBy(owner, patched), before)).To(Succeed())
			Expect(c.Apply(ctx, corev1ac.ConfigMap("applied", ring.name).WithOwnerReferences(metav1ac.OwnerReference().
				WithAPIVersion("v1").WithKind("Secret").WithName(owner.Name).WithUID(owner.UID).WithController(true),
			))).To(Succeed())
			Expect(c.Create(ctx, &corev1.ConfigMap{ObjectMeta: ring.meta("stray")})).To(Succeed())
			return ctrl.Result{}, nil
		}), func(s *shardSettings) { s.manager.Client.FieldOwner = "a" })
		Eventually(ring.journal.all).Should(HaveLen(len(all)))

		withoutSharder(func() {
			release()
			Eventually(written).Should(BeClosed())
			child := &corev1.ConfigMap{}
			for _, name := range []string{"created", "updated", "patched", "applied"} {
				Eventually(a.GetClient().Get).WithArguments(ctx, ring.key(name), child, shard.CachedOnly).Should(Succeed())
				Expect(child.Labels).NotTo(HaveKey(ring.label()))
				Expect(api.Get(ctx, ring.key(name), child)).To(Succeed())
				Expect(child.Labels).To(HaveKeyWithValue(ring.label(), strconv.Itoa(3)))
			}
			Expect(api.Get(ctx, ring.key("stray"), child)).To(Succeed())
			Expect(child.Labels).To(BeEmpty())
			Expect(shared).To(HaveLen(1))
		})
	})
})
