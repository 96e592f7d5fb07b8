package cli_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ringshard/ringshard/internal/ring/partition"
)

var _ = Describe("where", Ordered, func() {
	var r *ring
	p := partition.Key("/Secret/where/root").Partition(4)

	BeforeAll(func() {
		r = newRing("where")
		r.join("a", "", "0-3")
		root := create(&corev1.Secret{ObjectMeta: r.meta("root", p)})
		child := create(&corev1.ConfigMap{ObjectMeta: controlledBy(r.meta("child", (p+1)%4), "Secret", root)})
		create(&corev1.ConfigMap{ObjectMeta: controlledBy(r.meta("grandchild", p), "ConfigMap", child)})
		create(&corev1.ConfigMap{ObjectMeta: r.meta("orphan", -1)})
		create(&corev1.Secret{ObjectMeta: r.meta("new", -1)})
		create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "elsewhere"}})
	})

	It("follows owners to the root, in its public format", func() {
		Expect(output("where", "cm/grandchild", "-n", "where", "-ojson")).To(MatchJSON(fmt.Sprintf(`{
			"apiVersion": "cli.ringshard.dev/v1alpha1", "kind": "WhereReport",
			"object": {"group": "", "kind": "ConfigMap", "namespace": "where", "name": "grandchild"},
			"rings": [{
				"ring": "where", "root": {"group": "", "kind": "Secret", "namespace": "where", "name": "root"},
				"key": "/Secret/where/root", "partition": %d, "label": "%[1]d", "shard": {"name": "a", "state": "Active"},
				"move": {"waitingFor": "Drain", "message": "a to end its work in them (drain timeout 10s)"},
				"obstacles": [{"reason": "PartitionMoving", "message": "Its partition is moving, and waits for a to end its work in them (drain timeout 10s)."}],
				"problems": []}],
			"exclusions": []}`, p)))
		Expect(output("where", "secret/elsewhere", "-ojson")).To(MatchJSON(`{
			"apiVersion": "cli.ringshard.dev/v1alpha1", "kind": "WhereReport",
			"object": {"group": "", "kind": "Secret", "namespace": "default", "name": "elsewhere"}, "rings": [],
			"exclusions": [{"ring": "where", "reason": "NamespaceNotSelected", "message": "the ring's namespaceSelector does not select its namespace"}]}`))
	})

	It("takes types as kubectl does", func() {
		for _, typed := range []string{"CM", "ConfigMap", "configmaps", "configmaps.v1."} {
			Expect(output("where", typed, "grandchild", "-n", " Where")).To(MatchRegexp(`Root owner: +Secret where/root\n`))
		}
		for _, typed := range []string{"Ring", "ControllerRing.ringshard.dev", "ControllerRing.v1alpha1.ringshard.dev"} {
			Expect(output("where", typed+"/where")).To(HavePrefix("ControllerRing.ringshard.dev where is in no ring."))
		}
	})

	DescribeTable("says what is amiss", func(target, want string) {
		Expect(output("where", target, "-n", "where")).To(ContainSubstring(want))
	},
		Entry(nil, "secret/new", "it has no partition label"),
		Entry(nil, "cm/child", fmt.Sprintf(`its partition label is "%d"`, (p+1)%4)),
		Entry(nil, "cm/orphan", "lead to no selected main object"),
		Entry(nil, "ns/where", "the ring does not list its resource"),
	)

	It("is a kubectl plugin, with completion", func() {
		link("kubectl-ringshard")
		link("kubectl_complete-ringshard")
		Expect(kubectl("ringshard", "where", "secret/root", "-n", "where")).To(MatchRegexp(`Shard: +a \(Active\)`))
		Expect(kubectl("ringshard", "status", "--help")).To(And(
			ContainSubstring("kubectl ringshard status [RING]"), ContainSubstring("kubectl ringshard status checksum --watch")))
		Expect(kubectl("__complete", "ringshard", "status", "wh")).To(HavePrefix("where\n:4\n"))
		Expect(kubectl("__complete", "ringshard", "where", "")).To(HavePrefix("configmaps/\nsecrets/\n:6\n"))
		Expect(kubectl("__complete", "ringshard", "where", "-n", "where", "cm/g")).To(HavePrefix("cm/grandchild\n:4\n"))
	})
})
