package sharderapp_test

import (
	"maps"
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/webhook"
)

const (
	testGroup = "test.ringshard.dev"
	// none stands for no label.
	none = "<none>"
)

type object = *unstructured.Unstructured

// kind is a resource whose objects need no more than a name.
type kind struct {
	schema.GroupVersionKind
	resource string
}

func kindOf(group, name string) kind {
	return kind{schema.GroupVersionKind{Group: group, Version: "v1", Kind: name}, strings.ToLower(name) + "s"}
}

var (
	secrets         = kindOf("", "Secret")
	configMaps      = kindOf("", "ConfigMap")
	serviceAccounts = kindOf("", "ServiceAccount")
	limitRanges     = kindOf("", "LimitRange")
	namespaces      = kindOf("", "Namespace")
	nodes           = kindOf("", "Node")
	roles           = kindOf("rbac.authorization.k8s.io", "Role")
	clusterRoles    = kindOf("rbac.authorization.k8s.io", "ClusterRole")
	crds            = kindOf("apiextensions.k8s.io", "CustomResourceDefinition")
)

func (k kind) groupResource() v1alpha1.GroupResource {
	return v1alpha1.GroupResource{Group: k.Group, Resource: k.resource}
}

// controlling returns k as a main resource.
func (k kind) controlling(controlled ...kind) v1alpha1.RingResource {
	main := v1alpha1.RingResource{GroupResource: k.groupResource()}
	for _, c := range controlled {
		main.ControlledResources = append(main.ControlledResources, c.groupResource())
	}
	return main
}

type option func(object)

func (k kind) new(namespace string, options ...option) object {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(k.GroupVersionKind)
	obj.SetNamespace(namespace)
	obj.SetName(unique(strings.ToLower(k.Kind)))
	for _, o := range options {
		o(obj)
	}
	return obj
}

func (k kind) create(namespace string, options ...option) object {
	GinkgoHelper()
	return create(k.new(namespace, options...))
}

// create deletes the object after the spec, so that later rings have less to label.
func create(obj object) object {
	GinkgoHelper()
	Expect(k8s.Create(ctx, obj)).To(Succeed())
	DeferCleanup(func() { Expect(client.IgnoreNotFound(k8s.Delete(ctx, obj))).To(Succeed()) })
	return obj
}

func generateName(obj object) {
	obj.SetGenerateName(obj.GetName() + "-")
	obj.SetName("")
}

func ownedBy(owner object) option {
	return func(obj object) {
		ref := metav1.NewControllerRef(owner, owner.GroupVersionKind())
		if ref.UID == "" {
			ref.UID = "not-created-yet"
		}
		obj.SetOwnerReferences([]metav1.OwnerReference{*ref})
	}
}

func orphaned(obj object) { obj.SetOwnerReferences(nil) }

func labelled(key, value string) option {
	return func(obj object) {
		set := map[string]string{}
		maps.Copy(set, obj.GetLabels())
		if set[key] = value; value == none {
			delete(set, key)
		}
		obj.SetLabels(set)
	}
}

// update replaces the object. It then holds what the API server answered.
func update(obj object, options ...option) object {
	GinkgoHelper()
	Expect(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		Expect(k8s.Get(ctx, client.ObjectKeyFromObject(obj), obj)).To(Succeed())
		for _, o := range options {
			o(obj)
		}
		return k8s.Update(ctx, obj)
	})).To(Succeed())
	return obj
}

func fetch(obj object) object {
	GinkgoHelper()
	fresh := obj.DeepCopy()
	Expect(k8s.Get(ctx, client.ObjectKeyFromObject(obj), fresh)).To(Succeed())
	return fresh
}

// writtenAt orders writes: etcd's revisions are the resource versions of all resources.
func writtenAt(obj object) int {
	GinkgoHelper()
	revision, err := strconv.Atoi(fetch(obj).GetResourceVersion())
	Expect(err).NotTo(HaveOccurred())
	return revision
}

func newNamespace() string {
	GinkgoHelper()
	return namespaces.create("").GetName()
}

func newCustomKind() kind {
	return kindOf(testGroup, strings.ReplaceAll(unique("Widget"), "-", ""))
}

func (k kind) definition(scope apiextensionsv1.ResourceScope) object {
	return crds.new("", func(obj object) {
		obj.SetName(k.resource + "." + k.Group)
		obj.Object["spec"] = map[string]any{
			"group": k.Group, "scope": string(scope), "names": map[string]any{"kind": k.Kind, "plural": k.resource},
			"versions": []any{map[string]any{
				"name": "v1", "served": true, "storage": true, "schema": map[string]any{"openAPIV3Schema": map[string]any{"type": "object"}},
			}},
		}
	})
}

func (k kind) install(scope apiextensionsv1.ResourceScope) object {
	GinkgoHelper()
	crd := create(k.definition(scope))
	Eventually(func() error {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(k.GroupVersionKind)
		return k8s.List(ctx, list)
	}).Should(Succeed())
	return crd
}

type ring struct{ *v1alpha1.ControllerRing }

func newRing(resources ...v1alpha1.RingResource) ring {
	return ring{&v1alpha1.ControllerRing{
		ObjectMeta: metav1.ObjectMeta{Name: unique("ring")},
		Spec:       v1alpha1.ControllerRingSpec{Cache: v1alpha1.CacheShare, LeaseNamespace: "default", Resources: resources, Partitions: partition.Max},
	}}
}

func (r ring) create() ring {
	GinkgoHelper()
	Expect(k8s.Create(ctx, r.ControllerRing)).To(Succeed())
	DeferCleanup(func() { Expect(client.IgnoreNotFound(k8s.Delete(ctx, r.ControllerRing))).To(Succeed()) })
	return r
}

// start creates the ring and waits until it is Ready.
func (r ring) start() ring {
	GinkgoHelper()
	Eventually(r.create().ready).Should(beReady())
	return r
}

// awaitWebhook waits until obj, which is not created, would get its label from the webhook. The API
// server takes a moment to act on a configuration.
func (r ring) awaitWebhook(obj object) ring {
	GinkgoHelper()
	Eventually(func(g Gomega) string {
		trial := obj.DeepCopy()
		g.Expect(k8s.Create(ctx, trial, client.DryRunAll)).To(Succeed())
		return r.labelOf(trial)
	}).ShouldNot(Equal(none))
	return r
}

func (r ring) edit(change func(*v1alpha1.ControllerRingSpec)) {
	GinkgoHelper()
	before := r.DeepCopy()
	change(&r.Spec)
	Expect(k8s.Patch(ctx, r.ControllerRing, client.MergeFrom(before))).To(Succeed())
}

func (r ring) status() v1alpha1.ControllerRingStatus {
	GinkgoHelper()
	var fresh v1alpha1.ControllerRing
	Expect(k8s.Get(ctx, client.ObjectKeyFromObject(r), &fresh)).To(Succeed())
	return fresh.Status
}

// ready returns the Ready condition, if it is that of the ring's generation.
func (r ring) ready() metav1.Condition {
	GinkgoHelper()
	status := r.status()
	ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
	if ready == nil || ready.ObservedGeneration != r.Generation || status.ObservedGeneration != r.Generation {
		return metav1.Condition{}
	}
	return *ready
}

func beReady() types.GomegaMatcher { return HaveField("Status", metav1.ConditionTrue) }

func beUnready(reason string, words ...string) types.GomegaMatcher {
	matchers := []types.GomegaMatcher{HaveField("Status", metav1.ConditionFalse), HaveField("Reason", reason)}
	for _, w := range words {
		matchers = append(matchers, HaveField("Message", ContainSubstring(w)))
	}
	return And(matchers...)
}

func (r ring) label() string { return v1alpha1.PartitionLabel(r.Name) }

func (r ring) labelOf(obj object) string {
	if value, ok := obj.GetLabels()[r.label()]; ok {
		return value
	}
	return none
}

// labels returns a function that reads the objects' labels from the cluster.
func (r ring) labels(objects ...object) func() []string {
	return func() (values []string) {
		for _, obj := range objects {
			values = append(values, r.labelOf(fetch(obj)))
		}
		return values
	}
}

// partitionOf returns the label of an object that follows no owner.
func (r ring) partitionOf(root object) string {
	key := partition.KeyOf(root.GroupVersionKind().GroupKind(), root.GetNamespace(), root.GetName())
	return strconv.Itoa(key.Partition(int(r.Spec.Partitions)))
}

// otherThan returns a valid label that is not root's.
func (r ring) otherThan(root object) string {
	if r.partitionOf(root) == "0" {
		return "1"
	}
	return "0"
}

// configuration returns nil if the ring has none.
func (r ring) configuration() *admissionregistrationv1.MutatingWebhookConfiguration {
	GinkgoHelper()
	found := &admissionregistrationv1.MutatingWebhookConfiguration{}
	err := k8s.Get(ctx, client.ObjectKey{Name: webhook.ConfigurationName(r.Name)}, found)
	if apierrors.IsNotFound(err) {
		return nil
	}
	Expect(err).NotTo(HaveOccurred())
	return found
}

// count returns a function that sums the ring's series of a counter.
func (r ring) count(name string) func() float64 {
	return func() (sum float64) {
		families, err := metrics.Registry.Gather()
		Expect(err).NotTo(HaveOccurred())
		for _, family := range families {
			for _, series := range family.Metric {
				for _, label := range series.Label {
					if family.GetName() == name && label.GetName() == "ring" && label.GetValue() == r.Name {
						sum += series.Counter.GetValue()
					}
				}
			}
		}
		return sum
	}
}

const (
	webhookRequests = "ringshard_webhook_requests_total"
	labellerPatches = "ringshard_labeller_patches_total"
	webhookMisses   = "ringshard_labeller_webhook_misses_total"
	labellerAudits  = "ringshard_labeller_audits_total"
	flawedChains    = "ringshard_labeller_flawed_chains_total"
)

func selecting(key, value string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{key: value}}
}

func only(namespace string) *metav1.LabelSelector {
	return selecting(corev1.LabelMetadataName, namespace)
}
