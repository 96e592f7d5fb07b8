package shard_test

import (
	"context"
	"errors"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/pkg/shard"
	"github.com/ringshard/ringshard/test/fanout"
)

var _ = Describe("Fan-out from a shared object", func() {
	ingresses := v1alpha1.GroupResource{Group: networkingv1.GroupName, Resource: "ingresses"}

	DescribeTable("reaches each dependent of the example, on its own shard", func(more ...v1alpha1.RingResource) {
		ring := newRing(inShare, append(more, resource(serviceAccounts), resource(ingresses))...).apply()
		for _, name := range []string{"a", "b", "c"} {
			ring.start(name, func(s *testShard) error { return fanout.Setup(ctx, s.Manager) },
				func(s *shardSettings) { s.manager.Client.FieldOwner = name })
		}
		shares := ring.settle()
		shared := create(&corev1.Secret{ObjectMeta: ring.meta("shared")})
		var dependents []client.Object
		for i := range 10 {
			meta := ring.meta(fmt.Sprint("dependent-", i))
			dependents = append(dependents,
				create(&corev1.ServiceAccount{ObjectMeta: meta, ImagePullSecrets: []corev1.LocalObjectReference{{Name: shared.Name}}}),
				create(&networkingv1.Ingress{ObjectMeta: meta, Spec: networkingv1.IngressSpec{
					TLS:   []networkingv1.IngressTLS{{SecretName: shared.Name}},
					Rules: []networkingv1.IngressRule{{Host: "example.com"}},
				}}))
		}
		for range 2 {
			touch(shared)
			for _, obj := range dependents {
				Eventually(func() (map[string]string, error) {
					err := api.Get(ctx, client.ObjectKeyFromObject(obj), obj)
					return obj.GetAnnotations(), err
				}).Should(HaveKeyWithValue(fanout.Stamp, shared.ResourceVersion))
				Expect(obj.GetManagedFields()).To(ContainElement(HaveField("Manager", ring.holderOf(obj, shares))))
			}
		}
	},
		Entry("when the shared object is in no ring"),
		Entry("when its type is a main resource of the ring", resource(secrets)),
	)

	// watch adds a source that calls h, which asks for every Secret, when the ServiceAccount changes.
	type watch func(s *testShard, b *shard.Builder, h handler.EventHandler) (after func(controller.Controller) error)
	kindSource := func(s *testShard, h handler.EventHandler) source.Source {
		return source.Kind(s.GetCache(), client.Object(&corev1.ServiceAccount{}), h)
	}
	var channels []chan event.GenericEvent

	DescribeTable("keeps exactly a shard's own requests, and repeats none when the shared object moves", func(add watch, options controller.Options) {
		channels = nil
		ring := newRing(inShare, resource(secrets), resource(serviceAccounts))
		all := ring.secrets()
		var shared []*corev1.ServiceAccount
		for i := range 8 {
			shared = append(shared, create(&corev1.ServiceAccount{ObjectMeta: ring.meta(fmt.Sprint("shared-", i))}))
		}
		ring.apply()
		everySecret := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) (reqs []ctrl.Request) {
			for _, secret := range all {
				if obj.GetNamespace() == ring.name {
					reqs = append(reqs, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(secret)})
				}
			}
			return reqs
		})
		setup := func(s *testShard) error {
			b := shard.NewControllerManagedBy(s.Manager).For(&corev1.Secret{}).WithOptions(options)
			after := add(s, b, everySecret)
			built, err := b.Build(s.recorder(&corev1.Secret{}, nil))
			if after != nil {
				err = errors.Join(err, after(built))
			}
			return err
		}
		ring.start("a", setup)
		b := ring.start("b", setup)
		shares := ring.reconciledByHolders(all)
		var own, inherited []call
		for p, secret := range all {
			if own = append(own, callTo(shares.Holder(p), secret)); shares["b"].Has(p) {
				inherited = append(inherited, callTo("a", secret))
			}
		}

		since := ring.journal.fromNow()
		touch(shared[0])
		for _, ch := range channels {
			ch <- event.GenericEvent{Object: shared[0]}
		}
		Eventually(since).Should(ContainElements(own))
		ring.journal.awaitRest()
		Expect(since()).To(HaveEach(BeElementOf(own)))

		since = ring.journal.fromNow()
		b.stop()
		ring.reconciledByHolders(all)
		Consistently(since).Should(ConsistOf(inherited))
	},
		Entry("through Watches", func(_ *testShard, b *shard.Builder, h handler.EventHandler) func(controller.Controller) error {
			b.Watches(&corev1.ServiceAccount{}, h)
			return nil
		}, controller.Options{}),
		Entry("through WatchesMetadata, with a plain queue", func(_ *testShard, b *shard.Builder, h handler.EventHandler) func(controller.Controller) error {
			b.WatchesMetadata(&corev1.ServiceAccount{}, h)
			return nil
		}, controller.Options{UsePriorityQueue: new(false)}),
		Entry("through a raw source", func(s *testShard, b *shard.Builder, h handler.EventHandler) func(controller.Controller) error {
			b.WatchesRawSource(kindSource(s, h))
			return nil
		}, controller.Options{}),
		Entry("through a source added after Build", func(s *testShard, _ *shard.Builder, h handler.EventHandler) func(controller.Controller) error {
			return func(c controller.Controller) error { return c.Watch(kindSource(s, h)) }
		}, controller.Options{}),
		Entry("through a channel", func(_ *testShard, b *shard.Builder, h handler.EventHandler) func(controller.Controller) error {
			channels = append(channels, make(chan event.GenericEvent, 1))
			b.WatchesRawSource(source.Channel(channels[len(channels)-1], h))
			return nil
		}, controller.Options{}),
	)
})
