package shard_test

import (
	"fmt"
	"strconv"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/test/testenv"
)

var (
	secrets         = v1alpha1.GroupResource{Resource: "secrets"}
	configMaps      = v1alpha1.GroupResource{Resource: "configmaps"}
	serviceAccounts = v1alpha1.GroupResource{Resource: "serviceaccounts"}
	namespaces      = v1alpha1.GroupResource{Resource: "namespaces"}
	rings           int
)

func resource(main v1alpha1.GroupResource, controlled ...v1alpha1.GroupResource) v1alpha1.RingResource {
	return v1alpha1.RingResource{GroupResource: main, ControlledResources: controlled}
}

// testRing is a ring that selects only the namespaces labelled for it. The first has the ring's name.
type testRing struct {
	name    string
	spec    v1alpha1.ControllerRingSpec
	shards  []*testShard
	journal *journal
	// whole is whether it began as Whole. Unlike spec, a pod may read it at any time.
	whole bool
}

// newRing does not create the ControllerRing yet. A shard reads its mode when it is made, so apply a Share ring first.
func newRing(m mode, resources ...v1alpha1.RingResource) *testRing {
	GinkgoHelper()
	rings++
	r := &testRing{name: fmt.Sprintf("ring-%d", rings), journal: &journal{}, whole: m == inWhole}
	r.spec = v1alpha1.ControllerRingSpec{
		LeaseNamespace: r.name, Resources: resources, Partitions: 16, RebalanceDelay: &metav1.Duration{},
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: r.selected()},
	}
	if m != unsharded {
		r.spec.Cache = v1alpha1.Cache(m)
	}
	r.namespace(r.name)
	DeferCleanup(func() {
		Expect(client.IgnoreNotFound(api.Delete(ctx, r.object()))).To(Succeed())
		Expect(r.journal.overlaps()).To(BeEmpty(), "objects were reconciled by two shards at once")
	})
	return r
}

func (r *testRing) selected() labels.Set { return labels.Set{"test-ring": r.name} }

func (r *testRing) object() *v1alpha1.ControllerRing {
	return &v1alpha1.ControllerRing{ObjectMeta: metav1.ObjectMeta{Name: r.name}}
}

// apply creates or updates the ControllerRing, and waits for its labels.
func (r *testRing) apply() *testRing {
	GinkgoHelper()
	ring := r.object()
	Eventually(func() error {
		_, err := controllerutil.CreateOrUpdate(ctx, api, ring, func() error { ring.Spec = r.spec; return nil })
		return err
	}).Should(Succeed())
	Eventually(func(g Gomega) {
		g.Expect(api.Get(ctx, client.ObjectKeyFromObject(ring), ring)).To(Succeed())
		g.Expect(meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionReady)).To(HaveValue(And(
			HaveField("Status", metav1.ConditionTrue), HaveField("ObservedGeneration", ring.Generation))))
	}).Should(Succeed())
	return r
}

func (r *testRing) label() string { return v1alpha1.PartitionLabel(r.name) }

func (r *testRing) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: r.name, Name: name}
}

func (r *testRing) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: r.name, Name: name}
}

func create[T client.Object](obj T) T {
	GinkgoHelper()
	Expect(api.Create(ctx, obj)).To(Succeed())
	return obj
}

func controlledBy[T client.Object](owner client.Object, obj T) T {
	GinkgoHelper()
	Expect(controllerutil.SetControllerReference(owner, obj, api.Scheme())).To(Succeed())
	return obj
}

func patch(obj client.Object, format string, args ...any) {
	GinkgoHelper()
	Expect(api.Patch(ctx, obj, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...)))).To(Succeed())
}

var touches int

func touch(obj client.Object) {
	GinkgoHelper()
	touches++
	patch(obj, `{"metadata":{"annotations":{"touched":"%d"}}}`, touches)
}

func (r *testRing) namespace(name string) *corev1.Namespace {
	GinkgoHelper()
	return create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: r.selected()}})
}

// partitionOf returns the partition of a Secret of this name.
func (r *testRing) partitionOf(name string) int {
	return partition.KeyOf(schema.GroupKind{Kind: "Secret"}, r.name, name).Partition(int(r.spec.Partitions))
}

// secrets creates one Secret in each partition, in order, each controlling a ConfigMap of its name.
func (r *testRing) secrets() []*corev1.Secret {
	GinkgoHelper()
	all := make([]*corev1.Secret, r.spec.Partitions)
	for i, missing := 0, len(all); missing > 0; i++ {
		name := "s" + strconv.Itoa(i)
		if p := r.partitionOf(name); all[p] == nil {
			all[p] = create(&corev1.Secret{ObjectMeta: r.meta(name)})
			create(controlledBy(all[p], &corev1.ConfigMap{ObjectMeta: r.meta(name)}))
			missing--
		}
	}
	return all
}

// settle waits until the running shards have even shares, and each knows its own.
func (r *testRing) settle() (shares testenv.Shares) {
	GinkgoHelper()
	var names []string
	for _, s := range r.shards {
		names = append(names, s.Name())
	}
	Eventually(func() (err error) {
		shares, err = cluster.Settled(ctx, r.name, names...)
		return err
	}).Should(Succeed())
	return shares
}

// granted returns what the table grants the shard right now.
func (r *testRing) granted(shard string) (granted partition.Set) {
	GinkgoHelper()
	table := &v1alpha1.RingAssignment{}
	Expect(client.IgnoreNotFound(api.Get(ctx, client.ObjectKey{Name: r.name}, table))).To(Succeed())
	for _, row := range table.Spec.Shards {
		if row.Name == shard {
			Expect(granted.UnmarshalText([]byte(row.Granted))).To(Succeed())
		}
	}
	return granted
}

// holderOf returns the shard that has obj's partition, going by its label.
func (r *testRing) holderOf(obj client.Object, shares testenv.Shares) string {
	GinkgoHelper()
	Eventually(func() (map[string]string, error) {
		err := api.Get(ctx, client.ObjectKeyFromObject(obj), obj)
		return obj.GetLabels(), err
	}).Should(HaveKey(r.label()))
	p, err := strconv.Atoi(obj.GetLabels()[r.label()])
	Expect(err).NotTo(HaveOccurred())
	return shares.Holder(p)
}

// reconciledByHolders waits for the latest reconcile of each Secret to be its holder's, and over.
func (r *testRing) reconciledByHolders(all []*corev1.Secret) testenv.Shares {
	GinkgoHelper()
	shares := r.settle()
	for _, secret := range all {
		Eventually(r.journal.last).WithArguments(secret).Should(And(
			HaveField("Shard", shares.Holder(r.partitionOf(secret.Name))), HaveField("Running", false)))
	}
	return shares
}
