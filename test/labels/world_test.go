package labels_test

import (
	"fmt"
	"os/exec"
	"strconv"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/test/testenv"
)

type resource = v1alpha1.GroupResource

var (
	secrets             = resource{Resource: "secrets"}
	configMaps          = resource{Resource: "configmaps"}
	pods                = resource{Resource: "pods"}
	services            = resource{Resource: "services"}
	endpoints           = resource{Resource: "endpoints"}
	deployments         = resource{Group: "apps", Resource: "deployments"}
	replicaSets         = resource{Group: "apps", Resource: "replicasets"}
	statefulSets        = resource{Group: "apps", Resource: "statefulsets"}
	controllerRevisions = resource{Group: "apps", Resource: "controllerrevisions"}
	jobs                = resource{Group: "batch", Resource: "jobs"}
	endpointSlices      = resource{Group: "discovery.k8s.io", Resource: "endpointslices"}
	roles               = resource{Group: "rbac.authorization.k8s.io", Resource: "roles"}

	worlds int
)

func controlling(main resource, controlled ...resource) v1alpha1.RingResource {
	return v1alpha1.RingResource{GroupResource: main, ControlledResources: controlled}
}

// world is a namespace, the operator that works in it, and the ring of the same name, which need not exist.
type world struct {
	name    string
	program program
	spec    v1alpha1.ControllerRingSpec
}

func newWorld(p program, resources ...v1alpha1.RingResource) *world {
	GinkgoHelper()
	worlds++
	w := &world{name: fmt.Sprint("world-", worlds), program: p}
	w.spec = v1alpha1.ControllerRingSpec{
		Cache:          v1alpha1.CacheShare,
		LeaseNamespace: w.name, Resources: resources, Partitions: 16, PartitionBy: v1alpha1.PartitionByObject, RebalanceDelay: &metav1.Duration{},
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: w.name}},
	}
	create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.name}})
	DeferCleanup(w.deleteRing)
	return w
}

// everyProgram returns a world for each way to run an operator. They go through a spec side by side.
func everyProgram(resources ...v1alpha1.RingResource) (all []*world) {
	GinkgoHelper()
	for _, p := range []program{unsharded, oneLine, underRun} {
		all = append(all, newWorld(p, resources...))
	}
	return all
}

func (w *world) String() string { return fmt.Sprintf("%s (%s)", w.name, w.program) }

func (w *world) ring() *v1alpha1.ControllerRing {
	return &v1alpha1.ControllerRing{ObjectMeta: metav1.ObjectMeta{Name: w.name}}
}

func (w *world) label() string { return v1alpha1.PartitionLabel(w.name) }

func (w *world) partitionOf(secret string) string {
	return strconv.Itoa(partition.KeyOf(schema.GroupKind{Kind: "Secret"}, w.name, secret).Partition(int(w.spec.Partitions)))
}

func (w *world) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: w.name, Name: name}
}

func (w *world) writeRing() {
	GinkgoHelper()
	ring := w.ring()
	Eventually(func() error {
		_, err := controllerutil.CreateOrUpdate(ctx, api, ring, func() error { ring.Spec = w.spec; return nil })
		return err
	}).Should(Succeed())
}

// applyRings writes the ring of each world that is sharded, and waits until it is Ready.
func applyRings(all ...*world) {
	GinkgoHelper()
	for _, w := range all {
		if w.program != unsharded {
			w.writeRing()
		}
	}
	for _, w := range all {
		if w.program != unsharded {
			Eventually(w.ready).Should(HaveField("Status", metav1.ConditionTrue), "%s with %+v", w, w.spec)
		}
	}
}

func (w *world) deleteRing() error { return client.IgnoreNotFound(api.Delete(ctx, w.ring())) }

func (w *world) condition(name string) (metav1.Condition, error) {
	ring := w.ring()
	err := api.Get(ctx, client.ObjectKeyFromObject(ring), ring)
	if found := meta.FindStatusCondition(ring.Status.Conditions, name); found != nil && found.ObservedGeneration == ring.Generation {
		return *found, err
	}
	return metav1.Condition{}, err
}

func (w *world) ready() (metav1.Condition, error) { return w.condition(v1alpha1.ConditionReady) }

func (w *world) unlabel(flags ...string) string {
	GinkgoHelper()
	out, err := exec.CommandContext(ctx, testenv.Binary("ringshard"), append([]string{"unlabel", w.name, "--kubeconfig=" + cluster.Kubeconfig, "--cache-dir=" + cluster.Dir,
		"--resources=secrets,deployments,replicasets,pods,statefulsets,controllerrevisions,jobs,services,endpointslices,endpoints"}, flags...)...).CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), string(out))
	return string(out)
}

// createSecret makes a main object, with one label of its own.
func (w *world) createSecret(name string) {
	GinkgoHelper()
	create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.name, Name: name, Labels: map[string]string{"app": name}}})
}

func (w *world) createSecrets(count int) {
	GinkgoHelper()
	for i := range count {
		w.createSecret(fmt.Sprint("app-", i))
	}
}

func (w *world) list(r resource) []metav1.PartialObjectMetadata {
	GinkgoHelper()
	kind, err := api.RESTMapper().KindFor(schema.GroupVersionResource{Group: r.Group, Version: "v1", Resource: r.Resource})
	Expect(err).NotTo(HaveOccurred())
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(kind)
	Expect(api.List(ctx, list, client.InNamespace(w.name))).To(Succeed())
	return list.Items
}

// workloads describes what a replaced pod or a rollout would change.
func (w *world) workloads() (described []string) {
	GinkgoHelper()
	for _, r := range []resource{deployments, replicaSets, statefulSets, controllerRevisions, jobs, pods} {
		for _, obj := range w.list(r) {
			described = append(described, fmt.Sprintf("%s/%s, uid %s, generation %d", r.Resource, obj.Name, obj.UID, obj.Generation))
		}
	}
	return described
}

func patch(obj client.Object, format string, args ...any) {
	GinkgoHelper()
	Expect(api.Patch(ctx, obj, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...)))).To(Succeed())
}
