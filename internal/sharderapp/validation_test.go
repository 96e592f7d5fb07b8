package sharderapp_test

import (
	"fmt"
	"maps"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/ringshard/ringshard/api/v1alpha1"
)

var _ = Describe("The ControllerRing schema", func() {
	// try creates, as a dry run, a minimal ring whose spec has the given YAML fields instead.
	try := func(name, fields string) error {
		spec := map[string]any{"leaseNamespace": "default", "resources": []any{map[string]any{"resource": "secrets"}}}
		var replaced map[string]any
		Expect(yaml.Unmarshal([]byte("{"+fields+"}"), &replaced)).To(Succeed())
		maps.Copy(spec, replaced)
		obj := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
		obj.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("ControllerRing"))
		obj.SetName(name)
		return k8s.Create(ctx, obj, client.DryRunAll)
	}
	beInvalid := func(field string) OmegaMatcher {
		return And(MatchError(apierrors.IsInvalid, "IsInvalid"), MatchError(ContainSubstring(field)))
	}
	expressions := func(n int, last string) string {
		return fmt.Sprintf("{matchExpressions: [%s%s]}", strings.Repeat("{key: a, operator: Exists},", n-1), last)
	}

	DescribeTable("accepts", func(fields string) { Expect(try("valid", fields)).To(Succeed()) },
		Entry(nil, "partitions: 1, maxPartitionsPerShard: 1024, partitionBy: Namespace"),
		Entry(nil, `cache: Whole, resources: [{group: apps, resource: "*"}, {group: apps, resource: deployments}]`),
		Entry(nil, "rebalanceDelay: 0s"),
		Entry(nil, "rebalanceDelay: 1m30.5s"),
		Entry(nil, "rebalanceDelay: 1h0m0s"),
		Entry(nil, "namespaceSelector: {}"),
		Entry(nil, "namespaceSelector: "+expressions(16, "{key: a, operator: NotIn, values: [b]}")),
		Entry(nil, "resources: [{resource: events}, {group: events.k8s.io, resource: events, controlledResources: [{resource: events}]}]"),
	)

	DescribeTable("refuses, and names the field", func(fields, field string) { Expect(try("invalid", fields)).To(beInvalid(field)) },
		Entry(nil, "leaseNamespace: null", "spec.leaseNamespace"),
		Entry(nil, `leaseNamespace: ""`, "spec.leaseNamespace"),
		Entry(nil, "leaseNamespace: Default", "spec.leaseNamespace"),
		Entry(nil, `leaseNamespace: "default\n"`, "spec.leaseNamespace"),
		Entry(nil, "resources: []", "spec.resources"),
		Entry(nil, "resources: [{group: apps}]", "spec.resources[0].resource"),
		Entry(nil, "resources: [{resource: Secret}]", "spec.resources[0].resource"),
		Entry(nil, `resources: [{resource: "*"}]`, "spec.resources[0].resource"),
		Entry(nil, `resources: [{resource: secrets, controlledResources: [{group: apps, resource: "*"}]}]`, "spec.resources[0].controlledResources[0].resource"),
		Entry(nil, `resources: [{group: "*", resource: "*"}]`, "spec.resources[0].group"),
		Entry(nil, "cache: whole", "spec.cache"),
		Entry(nil, "resources: [{resource: pods/status}]", "spec.resources[0].resource"),
		Entry(nil, "resources: [{resource: deployments.apps}]", "spec.resources[0].resource"),
		Entry(nil, "resources: [{group: apps., resource: deployments}]", "spec.resources[0].group"),
		Entry(nil, "resources: [{group: .apps, resource: deployments}]", "spec.resources[0].group"),
		Entry(nil, `resources: [{resource: secrets}, {group: "", resource: secrets}]`, "spec.resources[1]"),
		Entry(nil, `resources: [{resource: secrets, controlledResources: [{resource: "pods "}]}]`, "spec.resources[0].controlledResources[0].resource"),
		Entry(nil, "resources: [{resource: secrets, controlledResources: [{resource: pods}, {resource: pods}]}]", "spec.resources[0].controlledResources[1]"),
		Entry(nil, "resources: [{resource: secrets, objectSelector: "+expressions(1, "{key: a, operator: In}")+"}]", "spec.resources[0].objectSelector"),
		Entry(nil, "namespaceSelector: "+expressions(16, "{key: a, operator: in, values: [b]}"), "spec.namespaceSelector"),
		Entry(nil, "namespaceSelector: "+expressions(1, "{key: a, operator: Exists, values: [b]}"), "spec.namespaceSelector"),
		Entry(nil, "namespaceSelector: "+expressions(17, "{key: a, operator: Exists}"), "at most 16"),
		Entry(nil, "partitionBy: namespace", "spec.partitionBy"),
		Entry(nil, "partitions: 0", "spec.partitions"),
		Entry(nil, "partitions: 1025", "spec.partitions"),
		Entry(nil, "maxPartitionsPerShard: 0", "spec.maxPartitionsPerShard"),
		Entry(nil, "rebalanceDelay: 5", "spec.rebalanceDelay"),
		Entry(nil, `rebalanceDelay: "5"`, "spec.rebalanceDelay"),
		Entry(nil, "rebalanceDelay: -1s", "spec.rebalanceDelay"),
		Entry(nil, "rebalanceDelay: 1d", "spec.rebalanceDelay"),
		Entry(nil, "rebalanceDelay: 61m", "spec.rebalanceDelay"),
		Entry(nil, "rebalanceDelay: 99999999999999999999h", "spec.rebalanceDelay"),
	)

	DescribeTable("says what is wrong with a group", func(fields string) {
		Expect(try("invalid", fields)).To(And(beInvalid(".group"), beInvalid("API group with no version or spaces, such as apps"), Not(beInvalid("a-z0-9"))))
	},
		Entry(nil, "resources: [{group: apps/v1, resource: deployments}]"),
		Entry(nil, "resources: [{group: Apps, resource: deployments}]"),
		Entry(nil, `resources: [{group: "apps\n", resource: deployments}]`),
		Entry(nil, "resources: [{resource: secrets, controlledResources: [{group: apps/v1, resource: deployments}]}]"),
	)

	It("allows a name as long as a label key can hold", func() {
		Expect(try(strings.Repeat("a", 64), "")).To(beInvalid("metadata.name"))
		r := newRing(secrets.controlling())
		r.Name = "a." + strings.Repeat("b", 61)
		r.start().awaitWebhook(secrets.new("default"))
	})

	It("sets defaults, and keeps what decides partitions from changing", func() {
		r := newRing(nodes.controlling())
		r.Spec.Partitions = 0
		Expect(r.create().Spec).To(And(
			HaveField("Partitions", int32(1024)), HaveField("PartitionBy", v1alpha1.PartitionByObject), HaveField("RebalanceDelay.Duration", 5*time.Second),
		))
		patch := func(field, value string) error {
			return k8s.Patch(ctx, r.DeepCopy(), client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{%q:%s}}`, field, value)))
		}
		for field, value := range map[string]string{"partitions": "8", "partitionBy": `"Namespace"`, "leaseNamespace": `"other"`} {
			Expect(patch(field, value)).To(And(beInvalid("spec."+field), beInvalid("immutable")))
		}
		Expect(patch("maxPartitionsPerShard", "8")).To(Succeed())
	})
})
