package cli_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
)

var _ = Describe("cache Whole", func() {
	It("goes by placement and expects no label, once the table has changed", func() {
		r := newRing("whole")
		p := partition.Key("/Secret/whole/root").Partition(4)
		root := create(&corev1.Secret{ObjectMeta: r.meta("root", -1)})
		child := create(&corev1.ConfigMap{ObjectMeta: controlledBy(r.meta("child", (p+1)%4), "Secret", root)})
		r.Spec.Cache = v1alpha1.CacheWhole
		Expect(cluster.Client.Update(ctx, r.ControllerRing)).To(Succeed())
		Expect(output("status", "whole")).To(And(MatchRegexp(`Cache: +Share\n`), MatchRegexp(`Unlabelled: +1 secrets\n`)))
		Expect(failure("unlabel", "whole")).To(ContainSubstring("may still work with cache Share"))

		r.table.Spec.Cache = v1alpha1.CacheWhole
		r.join("a", fmt.Sprint(p), "")
		Expect(output("status", "whole")).To(And(
			MatchRegexp(`Cache: +Whole\n`), MatchRegexp(`Objects: +1 secrets, 1 configmaps\n`), Not(ContainSubstring("Unlabelled")),
			MatchRegexp(`\na +Active .* 1 +2 +█`), ContainSubstring("Shard a cannot serve cache Whole"),
		))
		for _, target := range []string{"secret/root", "cm/child"} {
			Expect(output("where", target, "-n", "whole")).To(And(MatchRegexp(`Shard: +a `), Not(ContainSubstring("Problem"))))
		}

		output("unlabel", "whole", "--resources=configmaps")
		Expect(cluster.Client.Get(ctx, client.ObjectKeyFromObject(child), child)).To(Succeed())
		Expect(child.Labels).To(Equal(map[string]string{"keep": "me"}))
	})
})

var _ = It("shows a pool with its namespaces, and an object on its side", func() {
	r := newRing("pooled")
	create(&corev1.Secret{ObjectMeta: r.meta("root", -1)})
	r.table.Spec.Cache = v1alpha1.CacheWhole
	r.join("sandbox", "0-3", "")
	r.table.Spec.Shards[0].Pool = "env=sandbox"
	r.join("plain", "0-3", "")
	r.table.Spec.Namespaces = []v1alpha1.NamespaceAssignment{{Names: "pooled", ReleasingSince: 1}}
	Expect(cluster.Client.Update(ctx, r.table)).To(Succeed())
	Expect(output("where", "secret/root", "-n", "pooled")).To(And(MatchRegexp(`Shard: +plain `), ContainSubstring("NamespaceMoving"), Not(ContainSubstring("Pool:"))))
	Expect(failure("drain", "plain")).To(ContainSubstring("the last shard"))

	r.table.Spec.Namespaces = []v1alpha1.NamespaceAssignment{{Names: "other,pooled", Pool: "env=sandbox"}}
	Expect(cluster.Client.Update(ctx, r.table)).To(Succeed())
	Expect(output("where", "secret/root", "-n", "pooled")).To(MatchRegexp(`Pool: +env=sandbox\nShard: +sandbox `))
	Expect(output("status", "pooled")).To(And(
		MatchRegexp(`\nenv=sandbox +sandbox +other, pooled\n`), MatchRegexp(`\nplain +Active .* 4 +0 +░`), MatchRegexp(`\nsandbox +Active,Pool .* 4 +1 +█`),
	))
})

var _ = Describe("a whole API group", func() {
	It("is counted and searched resource by resource", func() {
		r := newRing("group")
		r.Spec.Resources = []v1alpha1.RingResource{
			{GroupResource: v1alpha1.GroupResource{Group: rbacv1.GroupName, Resource: v1alpha1.AllResources}},
			{GroupResource: v1alpha1.GroupResource{Group: "absent.example.com", Resource: v1alpha1.AllResources}},
		}
		Expect(cluster.Client.Update(ctx, r.ControllerRing)).To(Succeed())
		create(&rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: "group", Name: "one"}})
		Expect(output("status", "group")).To(And(ContainSubstring(" 1 roles.rbac.authorization.k8s.io"), ContainSubstring("absent.example.com has no resource yet")))
		Expect(output("where", "role/one", "-n", "group")).To(MatchRegexp(`Key: +rbac.authorization.k8s.io/Role/group/one\n`))
		Expect(output("__complete", "where", "")).To(And(ContainSubstring("roles.rbac.authorization.k8s.io/"), Not(ContainSubstring("*"))))
	})
})
