package shard_test

import (
	"context"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/pkg/shard"
)

var _ = Describe("A chain of owners", func() {
	DescribeTable("is cached by the root's shard alone, which hears of its far end", func(main v1alpha1.GroupResource, kind client.Object) {
		ring := newRing(inShare, resource(main, configMaps, serviceAccounts)).apply()
		root := kind.DeepCopyObject().(client.Object)
		if root.SetName(ring.name + "-root"); main == secrets {
			root.SetNamespace(ring.name)
		}
		root.SetLabels(ring.selected())
		var heard notes[string]
		for _, name := range []string{"a", "b", "c"} {
			ring.start(name, func(s *testShard) error {
				toRoot := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []ctrl.Request {
					if obj.GetNamespace() != ring.name { // Those of other specs have no label and no owner.
						return nil
					}
					heard.add(name)
					return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: root.GetNamespace(), Name: ring.name + "-root"}}}
				})
				return shard.NewControllerManagedBy(s.Manager).
					For(kind).WatchesLocal(&corev1.ServiceAccount{}, toRoot).Complete(s.recorder(kind, nil))
			})
		}
		shares := ring.settle()
		a := create(root.DeepCopyObject().(client.Object))
		b := create(controlledBy(a, &corev1.ConfigMap{ObjectMeta: ring.meta("b")}))
		c := create(controlledBy(b, &corev1.ConfigMap{ObjectMeta: ring.meta("c")}))
		d := create(controlledBy(c, &corev1.ServiceAccount{ObjectMeta: ring.meta("d")}))
		holder := ring.holderOf(a, shares)
		for _, s := range ring.shards {
			for _, obj := range []client.Object{a, b, c, d} {
				Eventually(func() bool {
					return s.GetClient().Get(ctx, client.ObjectKeyFromObject(obj), obj, shard.CachedOnly) == nil
				}).Should(Equal(s.Name() == holder))
			}
		}
		ring.journal.awaitRest()
		since := ring.journal.fromNow()
		touch(d)
		Eventually(since).Should(ConsistOf(callTo(holder, a)))
		Expect(heard.all()).To(HaveEach(holder))
	},
		Entry("under a namespaced root", secrets, &corev1.Secret{}),
		Entry("under a cluster-scoped root", namespaces, &corev1.Namespace{}),
	)

	It("of one kind is reconciled on the root's shard, through orphaning and deletion", func() {
		ring := newRing(inShare, resource(secrets, secrets)).apply()
		for _, name := range []string{"a", "b", "c"} {
			ring.start(name, func(s *testShard) error {
				return shard.NewControllerManagedBy(s.Manager).
					For(&corev1.Secret{}).Owns(&corev1.Secret{}).Complete(s.recorder(&corev1.Secret{}, nil))
			})
		}
		shares := ring.settle()
		holder := shares.Holder(ring.partitionOf("root"))
		chain := []*corev1.Secret{create(&corev1.Secret{ObjectMeta: ring.meta("root")})}
		for i := 0; len(chain) < 4; i++ {
			// Only names that would be another shard's by themselves.
			if name := fmt.Sprint("link-", i); shares.Holder(ring.partitionOf(name)) != holder {
				chain = append(chain, create(controlledBy(chain[len(chain)-1], &corev1.Secret{ObjectMeta: ring.meta(name)})))
			}
		}
		for _, link := range chain {
			Eventually(ring.journal.of).WithArguments(link).Should(And(Not(BeEmpty()), HaveEach(callTo(holder, link))))
		}

		Expect(api.Delete(ctx, chain[3], client.PropagationPolicy(metav1.DeletePropagationBackground))).To(Succeed())
		Eventually(ring.journal.last).WithArguments(chain[3]).Should(And(HaveField("Shard", holder), HaveField("Gone", true)))

		ring.journal.awaitRest()
		patch(chain[1], `{"metadata":{"ownerReferences":null}}`)
		for _, link := range chain[1:3] {
			Eventually(ring.journal.last).WithArguments(link).Should(Equal(callTo(shares.Holder(ring.partitionOf(chain[1].Name)), link)))
			Expect(ring.journal.of(link)).To(HaveEach(HaveField("Gone", false)))
		}
	})
})
