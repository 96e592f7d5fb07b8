package hidelabel_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/test/testenv"
)

type object = unstructured.Unstructured

var (
	cluster     *testenv.Cluster
	replicaSets = appsv1.SchemeGroupVersion.WithKind("ReplicaSet")
	widgets     = schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Widget"}
)

func TestHideLabel(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	RunSpecs(t, "hidelabel")
}

var _ = BeforeSuite(func(ctx context.Context) {
	log.SetLogger(GinkgoLogr)
	var err error
	cluster, err = testenv.Start(func(env *envtest.Environment) {
		env.ControlPlane.GetAPIServer().Configure().Append("feature-gates", "WatchList=true")
		env.CRDs = []*apiextensionsv1.CustomResourceDefinition{{
			ObjectMeta: metav1.ObjectMeta{Name: "widgets.example.com"},
			Spec: apiextensionsv1.CustomResourceDefinitionSpec{
				Group: widgets.Group, Scope: apiextensionsv1.NamespaceScoped,
				Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: "widgets", Kind: widgets.Kind},
				Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
					Name: widgets.Version, Served: true, Storage: true,
					Schema:       &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}},
					Subresources: &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}},
				}},
			},
		}}
	})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(cluster.Stop)
	for _, name := range []string{labelledNamespace, twinNamespace} {
		Expect(cluster.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})).To(Succeed())
	}
})

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// resource is the part of dynamic.ResourceInterface that every client under test is made to offer.
type resource interface {
	Get(context.Context, string, metav1.GetOptions, ...string) (*object, error)
	List(context.Context, metav1.ListOptions) (*unstructured.UnstructuredList, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
	Create(context.Context, *object, metav1.CreateOptions, ...string) (*object, error)
	Update(context.Context, *object, metav1.UpdateOptions, ...string) (*object, error)
	Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (*object, error)
	Delete(context.Context, string, metav1.DeleteOptions, ...string) error
}

type connect func(config *rest.Config, kind schema.GroupVersionKind, namespace string) resource

func dynamicClient(config *rest.Config, kind schema.GroupVersionKind, namespace string) resource {
	plural, _ := meta.UnsafeGuessKindToResource(kind)
	return dynamic.NewForConfigOrDie(config).Resource(plural).Namespace(namespace)
}

// runtimeClient connects a controller-runtime client that works with objects of these Go types.
func runtimeClient(contentType string, obj client.Object, list client.ObjectList) connect {
	return func(config *rest.Config, kind schema.GroupVersionKind, namespace string) resource {
		config = rest.CopyConfig(config)
		config.ContentType = contentType
		c := must(client.NewWithWatch(config, client.Options{Mapper: cluster.Client.RESTMapper()}))
		return runtimeResource{c, kind, namespace, obj, list}
	}
}

type runtimeResource struct {
	client    client.WithWatch
	kind      schema.GroupVersionKind
	namespace string
	emptyObj  client.Object
	emptyList client.ObjectList
}

func toObject(obj runtime.Object, kind schema.GroupVersionKind) *object {
	u := &object{Object: must(runtime.DefaultUnstructuredConverter.ToUnstructured(obj))}
	u.SetGroupVersionKind(kind)
	return u
}

func (r runtimeResource) call(from *object, do func(client.Object) error) (*object, error) {
	obj := r.emptyObj.DeepCopyObject().(client.Object)
	if u, ok := obj.(*object); ok {
		from.DeepCopyInto(u)
	} else {
		Expect(runtime.DefaultUnstructuredConverter.FromUnstructured(from.Object, obj)).To(Succeed())
	}
	if err := do(obj); err != nil {
		return nil, err
	}
	return toObject(obj, r.kind), nil
}

func (r runtimeResource) named(name string) *object {
	obj := &object{}
	obj.SetGroupVersionKind(r.kind)
	obj.SetNamespace(r.namespace)
	obj.SetName(name)
	return obj
}

func (r runtimeResource) listing(o metav1.ListOptions) (client.ObjectList, *client.ListOptions) {
	list := r.emptyList.DeepCopyObject().(client.ObjectList)
	list.GetObjectKind().SetGroupVersionKind(r.kind.GroupVersion().WithKind(r.kind.Kind + "List"))
	return list, &client.ListOptions{Namespace: r.namespace, Raw: &o}
}

func (r runtimeResource) Get(ctx context.Context, name string, _ metav1.GetOptions, _ ...string) (*object, error) {
	return r.call(r.named(name), func(obj client.Object) error { return r.client.Get(ctx, client.ObjectKeyFromObject(obj), obj) })
}

func (r runtimeResource) List(ctx context.Context, o metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	list, options := r.listing(o)
	out := &unstructured.UnstructuredList{}
	return out, errors.Join(r.client.List(ctx, list, options), meta.EachListItem(list, func(item runtime.Object) error {
		out.Items = append(out.Items, *toObject(item, r.kind))
		return nil
	}))
}

func (r runtimeResource) Watch(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
	list, options := r.listing(o)
	return r.client.Watch(ctx, list, options)
}

func (r runtimeResource) Create(ctx context.Context, from *object, _ metav1.CreateOptions, _ ...string) (*object, error) {
	return r.call(from, func(obj client.Object) error { return r.client.Create(ctx, obj) })
}

func (r runtimeResource) Update(ctx context.Context, from *object, o metav1.UpdateOptions, subresource ...string) (*object, error) {
	return r.call(from, func(obj client.Object) error {
		if len(subresource) > 0 {
			return r.client.SubResource(subresource[0]).Update(ctx, obj)
		}
		return r.client.Update(ctx, obj, &client.UpdateOptions{DryRun: o.DryRun})
	})
}

func (r runtimeResource) Patch(ctx context.Context, name string, patchType types.PatchType, data []byte, o metav1.PatchOptions, subresource ...string) (*object, error) {
	return r.call(r.named(name), func(obj client.Object) error {
		if len(subresource) > 0 {
			return r.client.SubResource(subresource[0]).Patch(ctx, obj, client.RawPatch(patchType, data))
		}
		return r.client.Patch(ctx, obj, client.RawPatch(patchType, data), &client.PatchOptions{DryRun: o.DryRun, FieldManager: o.FieldManager})
	})
}

func (r runtimeResource) Delete(ctx context.Context, name string, _ metav1.DeleteOptions, _ ...string) error {
	_, err := r.call(r.named(name), func(obj client.Object) error { return r.client.Delete(ctx, obj) })
	return err
}
