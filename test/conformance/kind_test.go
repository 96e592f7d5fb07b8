package conformance_test

import (
	"fmt"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/ringshard/ringshard/pkg/shard"
)

// role is what a type is to the ring. Its value is the kind that stands for it.
type role string

const (
	mainResource       role = "Secret"
	controlledResource role = "ConfigMap"
	outsideRing        role = "ServiceAccount"
)

var (
	inRing    = []role{mainResource, controlledResource}
	everyRole = []role{mainResource, controlledResource, outsideRing}
)

// form is one of the Go types that an object can be read as. Each has its own informer. The
// controllers watch only the typed form.
type form int

const (
	typed form = iota
	asUnstructured
	asMetadata
)

// valueLabel holds all the content that the specs give an object.
const valueLabel = "value"

// kind is a trial's objects of one role. They have a namespace to themselves.
type kind struct {
	*trial
	// Gomega names the kind in a failure.
	Gomega
	role      role
	gvk       schema.GroupVersionKind
	namespace string
	// events is a handler, for the specs that need one on both sides of the start.
	events *recorder
}

func newKind(t *trial, r role) *kind {
	k := &kind{
		trial: t, role: r, gvk: corev1.SchemeGroupVersion.WithKind(string(r)),
		namespace: t.shard.Name + "-" + strings.ToLower(string(r)),
		Gomega: NewGomega(func(message string, skip ...int) {
			Fail(fmt.Sprintf("For a %s: %s", r, message), append(skip, 0)[0]+1)
		}),
	}
	k.events = k.newRecorder()
	return k
}

func (k *kind) createNamespace(name string) {
	GinkgoHelper()
	labels := map[string]string{subjectLabel: k.subject.name}
	k.Expect(api.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}})).To(Succeed())
	if k.role == controlledResource {
		k.Expect(api.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: "owner"}})).To(Succeed())
	}
}

// elsewhere is a second namespace, which the ring selects too once a spec has made it.
func (k *kind) elsewhere() string { return k.namespace + "-elsewhere" }

// owns tells the kind's objects from those that other trials have left.
func (k *kind) owns(obj client.Object) bool {
	return strings.HasPrefix(obj.GetNamespace(), k.namespace)
}

func (k *kind) object(f form) client.Object {
	return empty[client.Object](f, k.gvk, &unstructured.Unstructured{}, &metav1.PartialObjectMetadata{})
}

func (k *kind) emptyList(f form) client.ObjectList {
	gvk := k.gvk.GroupVersion().WithKind(k.gvk.Kind + "List")
	return empty[client.ObjectList](f, gvk, &unstructured.UnstructuredList{}, &metav1.PartialObjectMetadataList{})
}

func empty[T runtime.Object](f form, gvk schema.GroupVersionKind, untyped, metadata T) T {
	if f == typed {
		obj, err := api.Scheme().New(gvk)
		utilruntime.Must(err)
		return obj.(T)
	}
	if f == asMetadata {
		untyped = metadata
	}
	untyped.GetObjectKind().SetGroupVersionKind(gvk)
	return untyped
}

func (k *kind) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: k.namespace, Name: name}
}

func (k *kind) named(name string) client.Object {
	obj := k.object(typed)
	obj.SetNamespace(k.namespace)
	obj.SetName(name)
	return obj
}

// create makes objects, each written as name=value. Like set and remove, it goes past the subject.
func (k *kind) create(objects ...string) {
	GinkgoHelper()
	for _, object := range objects {
		k.createIn(k.namespace, object)
	}
}

func (k *kind) createIn(namespace, object string) {
	GinkgoHelper()
	name, value, _ := strings.Cut(object, "=")
	obj := k.named(name)
	obj.SetNamespace(namespace)
	obj.SetLabels(map[string]string{valueLabel: value})
	if k.role == controlledResource {
		owner := &corev1.Secret{}
		k.Expect(api.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "owner"}, owner)).To(Succeed())
		k.Expect(controllerutil.SetControllerReference(owner, obj, api.Scheme())).To(Succeed())
	}
	k.Expect(api.Create(ctx, obj)).To(Succeed())
}

func setValue(value string) client.Patch {
	return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":{%q:%q}}}`, valueLabel, value))
}

func (k *kind) set(name, value string) {
	GinkgoHelper()
	k.Expect(api.Patch(ctx, k.named(name), setValue(value))).To(Succeed())
}

func (k *kind) remove(name string) {
	GinkgoHelper()
	k.Expect(api.Delete(ctx, k.named(name))).To(Succeed())
}

func describe(obj client.Object) string { return obj.GetName() + "=" + obj.GetLabels()[valueLabel] }

func (k *kind) mustGet(reader client.Reader, f form, name string, opts ...client.GetOption) client.Object {
	GinkgoHelper()
	obj := k.object(f)
	k.Expect(reader.Get(k.ctx, k.key(name), obj, opts...)).To(Succeed())
	return obj
}

// get returns the object as name=value, or else the outcome.
func (k *kind) get(reader client.Reader, f form, name string) string {
	obj := k.object(f)
	if err := reader.Get(k.ctx, k.key(name), obj); err != nil {
		return outcome(err)
	}
	return describe(obj)
}

func (k *kind) items(reader client.Reader, f form, opts ...client.ListOption) (items []client.Object, _ error) {
	list := k.emptyList(f)
	if k.subject.local {
		opts = append(slices.Clip(opts), shard.ThisShard)
	}
	if err := reader.List(k.ctx, list, opts...); err != nil {
		return nil, err
	}
	err := meta.EachListItem(list, func(item runtime.Object) error {
		if obj := item.(client.Object); k.owns(obj) {
			items = append(items, obj)
		}
		return nil
	})
	return items, err
}

// list returns the objects as "a=1 b=2", sorted, or else the outcome.
func (k *kind) list(reader client.Reader, f form, opts ...client.ListOption) string {
	items, err := k.items(reader, f, opts...)
	if err != nil {
		return outcome(err)
	}
	var described []string
	for _, obj := range items {
		described = append(described, describe(obj))
	}
	slices.Sort(described)
	return strings.Join(described, " ")
}

// awaitList waits until both readers give the list.
func (k *kind) awaitList(want string, opts ...client.ListOption) {
	GinkgoHelper()
	for _, reader := range k.readers() {
		k.Eventually(func() string { return k.list(reader, typed, opts...) }).Should(Equal(want), "from a %T", reader)
	}
}

func (k *kind) informer(f form, opts ...cache.InformerGetOption) cache.Informer {
	GinkgoHelper()
	informer, err := k.cache.GetInformer(k.ctx, k.object(f), opts...)
	k.Expect(err).NotTo(HaveOccurred())
	return informer
}
