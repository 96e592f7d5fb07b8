package shard_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/pkg/shard"
	"github.com/ringshard/ringshard/test/testenv"
)

const testGroup = "test.example.com"

// crdOf defines a cluster-scoped kind.
func crdOf(kind string) *apiextensionsv1.CustomResourceDefinition {
	plural := strings.ToLower(kind) + "s"
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: plural + "." + testGroup},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: testGroup, Scope: apiextensionsv1.ClusterScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind, Plural: plural},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: "v1", Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object"}},
			}},
		},
	}
}

func install(kind string) {
	GinkgoHelper()
	_, err := envtest.InstallCRDs(cluster.Config, envtest.CRDInstallOptions{CRDs: []*apiextensionsv1.CustomResourceDefinition{crdOf(kind)}})
	Expect(err).NotTo(HaveOccurred())
}

func custom(kind string) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(schema.GroupVersionKind{Group: testGroup, Version: "v1", Kind: kind})
	return obj
}

var _ = Describe("Every kind of object", Ordered, func() {
	kinds := map[v1alpha1.GroupResource]client.Object{
		secrets:             &corev1.Secret{},
		namespaces:          &corev1.Namespace{},
		{Resource: "nodes"}: &corev1.Node{},
		{Group: rbacv1.GroupName, Resource: "clusterroles"}:                       &rbacv1.ClusterRole{},
		{Group: apiextensionsv1.GroupName, Resource: "customresourcedefinitions"}: &apiextensionsv1.CustomResourceDefinition{},
		{Group: testGroup, Resource: "widgets"}:                                   custom("Widget"),
	}
	var (
		ring   *testRing
		shares testenv.Shares
		early  []client.Object
	)

	// oneOfEach takes a name, or a prefix that ends in "-".
	oneOfEach := func(name string) (made []client.Object) {
		generated := strings.HasSuffix(name, "-")
		for _, kind := range kinds {
			obj := kind.DeepCopyObject().(client.Object)
			if obj.SetName(name); generated {
				obj.SetName("")
				obj.SetGenerateName(name)
			}
			switch obj.(type) {
			case *corev1.Secret:
				obj.SetNamespace(ring.name)
			case *apiextensionsv1.CustomResourceDefinition:
				if generated {
					continue // Its name must be <plural>.<group>.
				}
				obj = crdOf(strings.ToUpper(name[:1]) + name[1:])
			}
			obj.SetLabels(ring.selected())
			made = append(made, create(obj))
		}
		return made
	}
	expectOneShardEach := func(objects []client.Object) {
		GinkgoHelper()
		for _, obj := range objects {
			holder := ring.holderOf(obj, shares)
			Eventually(ring.journal.of).WithArguments(obj).Should(And(Not(BeEmpty()), HaveEach(callTo(holder, obj))))
		}
	}

	BeforeAll(func() {
		install("Widget")
		ring = newRing(inShare)
		for main := range kinds {
			r := resource(main, configMaps)
			r.ObjectSelector = &metav1.LabelSelector{MatchLabels: ring.selected()}
			ring.spec.Resources = append(ring.spec.Resources, r)
		}
		early = oneOfEach("early")
		ring.apply()
		for _, name := range []string{"a", "b", "c"} {
			ring.start(name, func(s *testShard) error {
				for _, kind := range kinds {
					Expect(shard.NewControllerManagedBy(s.Manager).For(kind).Complete(s.recorder(kind, nil))).To(Succeed())
				}
				return nil
			})
		}
		shares = ring.settle()
	})

	It("is reconciled by its holder if it was made before the ring", func() {
		// The shards join one by one, so another may have had it first.
		for _, obj := range early {
			Eventually(ring.journal.last).WithArguments(obj).Should(Equal(callTo(ring.holderOf(obj, shares), obj)))
		}
	})

	It("is reconciled by one shard if it was made after the ring", func() {
		expectOneShardEach(oneOfEach("late"))
	})

	It("is reconciled by one shard if its name was generated", func() {
		expectOneShardEach(oneOfEach("generated-"))
	})

	It("is reconciled by one shard if it was made while the sharder was down", func() {
		var made []client.Object
		withoutSharder(func() { made = oneOfEach("unseen") })
		for _, obj := range made {
			Expect(obj.GetLabels()).NotTo(HaveKey(ring.label()))
		}
		expectOneShardEach(made)
	})

	It("shares its partition with what it controls, if it is a Namespace", func() {
		namespace := ring.namespace(ring.name + "-owner")
		child := create(controlledBy(namespace, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: "child"}}))
		Expect(ring.holderOf(child, shares)).To(Equal(ring.holderOf(namespace, shares)))
		Expect(child.Labels[ring.label()]).To(Equal(namespace.Labels[ring.label()]))
	})
})
