package hidelabel_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/ringshard/ringshard/internal/shard/hidelabel"
)

const (
	labelledNamespace, twinNamespace = "labelled", "twin"
	label, partition                 = "partition.ringshard.dev/a", "417"
	fieldManager                     = "program"
)

var dryRun = []string{metav1.DryRunAll}

// subject is one object, and a client under test to work on it with.
type subject struct {
	resource
	ctx             context.Context
	kind            schema.GroupVersionKind
	namespace, name string
	hider           *hidelabel.Hider
	config          *rest.Config
	// plain is not wrapped.
	plain resource
}

var subjects int

// newSubject creates an object. One in labelledNamespace has the label, and its client has a Hider.
func newSubject(ctx context.Context, connect connect, kind schema.GroupVersionKind, namespace string, visible map[string]string) *subject {
	s := &subject{
		ctx: ctx, kind: kind, namespace: namespace, name: fmt.Sprint("object-", subjects),
		hider: &hidelabel.Hider{}, config: rest.CopyConfig(cluster.Config), plain: dynamicClient(cluster.Config, kind, namespace),
	}
	labels := map[string]string{}
	maps.Copy(labels, visible)
	if namespace == labelledNamespace {
		labels[label] = partition
		s.config.Wrap(s.hider.Wrap)
	}
	s.resource = connect(s.config, kind, namespace)
	must(s.plain.Patch(ctx, s.name, types.ApplyPatchType, must(s.manifest(labels).MarshalJSON()), metav1.PatchOptions{FieldManager: fieldManager}))
	if namespace == labelledNamespace {
		// No field manager owns what a webhook sets.
		disown := `[{"op":"remove","path":"/metadata/managedFields/0/fieldsV1/f:metadata/f:labels/f:partition.ringshard.dev~1a"}]`
		if len(visible) == 0 {
			disown = `[{"op":"remove","path":"/metadata/managedFields/0/fieldsV1/f:metadata/f:labels"}]`
		}
		must(s.plain.Patch(ctx, s.name, types.JSONPatchType, []byte(disown), metav1.PatchOptions{}))
	}
	return s
}

var _ = BeforeEach(func() { subjects++ })

// manifest has the label's key in places where it is the user's data.
func (s *subject) manifest(labels map[string]string) *object {
	obj := &object{}
	Expect(yaml.Unmarshal(fmt.Appendf(nil, `{apiVersion: %s, kind: %s, metadata: {namespace: %s, name: %s, annotations: {%[5]s: mine}},
  spec: {selector: {matchLabels: {%[5]s: mine}}, template: {metadata: {labels: {%[5]s: mine}}, spec: {containers: [{name: a, image: a}]}}}}`,
		s.kind.GroupVersion(), s.kind.Kind, s.namespace, s.name, label), obj)).To(Succeed())
	if len(labels) > 0 {
		obj.SetLabels(labels)
	}
	return obj
}

func (s *subject) read() *object   { return must(s.Get(s.ctx, s.name, metav1.GetOptions{})) }
func (s *subject) stored() *object { return must(s.plain.Get(s.ctx, s.name, metav1.GetOptions{})) }

func (s *subject) byName() metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: "metadata.name=" + s.name}
}

func (s *subject) update(obj *object, subresource ...string) (*object, error) {
	obj.SetFinalizers([]string{"example.com/changed"})
	return s.Update(s.ctx, obj, metav1.UpdateOptions{}, subresource...)
}

func (s *subject) firstEvent(options metav1.ListOptions, then func()) (*object, error) {
	w := must(s.Watch(s.ctx, options))
	defer w.Stop()
	then()
	var event watch.Event
	Eventually(w.ResultChan()).Should(Receive(&event))
	Expect(event.Type).NotTo(Equal(watch.Error))
	return toObject(event.Object, s.kind), nil
}

type verb func(*subject) (*object, error)

func patch(patchType types.PatchType, data string, subresource ...string) verb {
	return func(s *subject) (*object, error) {
		return s.Patch(s.ctx, s.name, patchType, []byte(strings.ReplaceAll(data, "NAME", s.name)), metav1.PatchOptions{}, subresource...)
	}
}

func apply(labels map[string]string, dryRun []string) verb {
	return func(s *subject) (*object, error) {
		s.read()
		return s.Patch(s.ctx, s.name, types.ApplyPatchType, must(s.manifest(labels).MarshalJSON()), metav1.PatchOptions{FieldManager: fieldManager, DryRun: dryRun})
	}
}

// needs says what a verb takes to succeed, or to be tried at all.
type needs int

const (
	wholeObject needs = 1 << iota
	builtIn
	// hasMap leaves out the object with no labels, on which the API server does not follow the directive.
	hasMap
	// Without these, the verb is tried and must fail.
	visibleLabel
	noVisibleLabel
	fails
)

var verbs = []struct {
	name  string
	needs needs
	do    verb
}{
	{"get", 0, func(s *subject) (*object, error) { return s.read(), nil }},
	{"list", 0, func(s *subject) (*object, error) { return &must(s.List(s.ctx, s.byName())).Items[0], nil }},
	{"watch", 0, func(s *subject) (*object, error) {
		options := s.byName()
		options.ResourceVersion = s.stored().GetResourceVersion()
		return s.firstEvent(options, func() { must(patch(types.MergePatchType, `{"metadata":{"annotations":null}}`)(s)) })
	}},
	{"watch-list", 0, func(s *subject) (*object, error) {
		options := s.byName()
		options.SendInitialEvents, options.AllowWatchBookmarks, options.ResourceVersionMatch = new(true), true, metav1.ResourceVersionMatchNotOlderThan
		options.ResourceVersion = s.stored().GetResourceVersion()
		return s.firstEvent(options, func() {})
	}},
	{"delete and create", wholeObject, func(s *subject) (*object, error) {
		obj := s.manifest(s.stored().GetLabels())
		Expect(s.Delete(s.ctx, s.name, metav1.DeleteOptions{})).To(Succeed())
		return s.Create(s.ctx, obj, metav1.CreateOptions{})
	}},
	{"update", wholeObject, func(s *subject) (*object, error) { return s.update(s.read()) }},
	{"update of nothing", wholeObject, func(s *subject) (*object, error) { return s.Update(s.ctx, s.read(), metav1.UpdateOptions{}) }},
	{"update of the status", wholeObject, func(s *subject) (*object, error) { return s.update(s.read(), "status") }},
	{"update from a cache", wholeObject, func(s *subject) (*object, error) {
		obj := s.stored()
		s.hider.Hide(obj)
		obj.SetLabels(nil)
		return s.update(obj)
	}},
	{"update of a forgotten object", wholeObject, func(s *subject) (*object, error) {
		obj := s.read()
		s.hider.Forget(obj.GetUID())
		return s.update(obj, "status")
	}},
	{"update of a fresh object", wholeObject | builtIn, func(s *subject) (*object, error) { return s.update(s.manifest(nil)) }},
	{"update of a fresh object with a version", wholeObject, func(s *subject) (*object, error) {
		obj := s.manifest(nil)
		obj.SetResourceVersion(s.read().GetResourceVersion())
		return s.update(obj)
	}},
	{"update of an old version", wholeObject | fails, func(s *subject) (*object, error) {
		obj := s.read()
		must(s.update(obj.DeepCopy()))
		return s.update(obj)
	}},
	{"dry update", wholeObject, func(s *subject) (*object, error) {
		obj := s.read()
		obj.SetLabels(map[string]string{"b": "1"})
		return s.Update(s.ctx, obj, metav1.UpdateOptions{DryRun: dryRun})
	}},
	{"merge of one label", 0, patch(types.MergePatchType, `{"metadata":{"labels":{"b":"1"}}}`)},
	{"merge of null", 0, patch(types.MergePatchType, `{"metadata":{"labels":null}}`)},
	{"merge of null into the status", wholeObject, patch(types.MergePatchType, `{"metadata":{"labels":null}}`, "status")},
	{"merge of null into an old version", fails, patch(types.MergePatchType, `{"metadata":{"labels":null,"resourceVersion":"1"}}`)},
	{"dry merge of null", 0, func(s *subject) (*object, error) {
		return s.Patch(s.ctx, s.name, types.MergePatchType, []byte(`{"metadata":{"labels":null}}`), metav1.PatchOptions{DryRun: dryRun})
	}},
	{"strategic null", builtIn, patch(types.StrategicMergePatchType, `{"metadata":{"labels":null}}`)},
	{"strategic replace", builtIn | hasMap, patch(types.StrategicMergePatchType, `{"metadata":{"labels":{"$patch":"replace","b":"1"}}}`)},
	{"strategic replace of the metadata", builtIn, patch(types.StrategicMergePatchType, `{"metadata":{"$patch":"replace","name":"NAME"}}`)},
	{"strategic retain", builtIn | hasMap, patch(types.StrategicMergePatchType, `{"metadata":{"labels":{"$retainKeys":["app"],"app":"2"}}}`)},
	{"JSON add of the map", 0, patch(types.JSONPatchType, `[{"op":"add","path":"/metadata/labels","value":{"b":"1"}}]`)},
	{"JSON add of one label", visibleLabel, patch(types.JSONPatchType, `[{"op":"add","path":"/metadata/labels/b","value":"1"}]`)},
	{"JSON remove of the map", visibleLabel, patch(types.JSONPatchType, `[{"op":"remove","path":"/metadata/labels"}]`)},
	{"JSON test of the map", visibleLabel, patch(types.JSONPatchType, `[{"op":"test","path":"/metadata/labels","value":{"app":"1"}}]`)},
	{"JSON test for no map", noVisibleLabel, patch(types.JSONPatchType,
		`[{"op":"test","path":"/metadata/labels","value":null},{"op":"add","path":"/metadata/labels","value":{}}]`)},
	{"JSON copy of the map", visibleLabel, patch(types.JSONPatchType,
		`[{"op":"test","path":"/metadata/labels/app","value":"1"},{"op":"copy","from":"/metadata/labels","path":"/metadata/annotations"}]`)},
	{"apply with a label", 0, apply(map[string]string{"b": "1"}, nil)},
	{"apply with no label", 0, apply(nil, nil)},
	{"dry apply with no label", 0, apply(nil, dryRun)},
}

// essence drops what differs between any two objects.
func essence(obj *object) *object {
	if obj == nil {
		return nil
	}
	obj = obj.DeepCopy()
	for _, field := range []string{"namespace", "uid", "resourceVersion", "creationTimestamp", "managedFields"} {
		unstructured.RemoveNestedField(obj.Object, "metadata", field)
	}
	return obj
}

// outcome is what a program can tell of a call, and what the call leaves behind.
type outcome struct {
	Result, Stored        *object
	Reason                metav1.StatusReason
	Failed, Wrote, Newest bool
}

func (s *subject) observe(do verb) outcome {
	before := s.stored().GetResourceVersion()
	result, err := do(s)
	after := s.stored()
	if s.namespace == labelledNamespace {
		Expect(after.GetLabels()).To(HaveKeyWithValue(label, partition))
		new(hidelabel.Hider).Hide(after)
	}
	return outcome{
		Result: essence(result), Stored: essence(after), Reason: apierrors.ReasonForError(err), Failed: err != nil,
		Wrote: after.GetResourceVersion() != before, Newest: err == nil && result.GetResourceVersion() == after.GetResourceVersion(),
	}
}

var _ = Describe("a labelled object is as its unlabelled twin", func() {
	metadataClient := runtimeClient("", &metav1.PartialObjectMetadata{}, &metav1.PartialObjectMetadataList{})
	unstructuredClient := runtimeClient("", &object{}, &unstructured.UnstructuredList{})
	for _, c := range []struct {
		name    string
		connect connect
		kind    schema.GroupVersionKind
		offers  needs
	}{
		{"typed protobuf", runtimeClient(runtime.ContentTypeProtobuf, &appsv1.ReplicaSet{}, &appsv1.ReplicaSetList{}), replicaSets, wholeObject | builtIn},
		{"typed JSON", runtimeClient(runtime.ContentTypeJSON, &appsv1.ReplicaSet{}, &appsv1.ReplicaSetList{}), replicaSets, wholeObject | builtIn},
		{"unstructured", unstructuredClient, widgets, wholeObject},
		{"metadata", metadataClient, replicaSets, builtIn},
		{"metadata", metadataClient, widgets, 0},
		{"dynamic", dynamicClient, replicaSets, wholeObject | builtIn},
	} {
		for has, visible := range []map[string]string{nil, {"app": "1"}} {
			for _, v := range verbs {
				if v.needs&(wholeObject|builtIn)&^c.offers != 0 || v.needs&hasMap != 0 && visible == nil {
					continue
				}
				It(fmt.Sprintf("%s client, %s with labels %v: %s", c.name, c.kind.Kind, visible, v.name), func(ctx context.Context) {
					want := newSubject(ctx, c.connect, c.kind, twinNamespace, visible).observe(v.do)
					Expect(want.Failed).To(Equal(v.needs&(fails|[]needs{visibleLabel, noVisibleLabel}[has]) != 0), "the twin: %s", want.Reason)
					Expect(newSubject(ctx, c.connect, c.kind, labelledNamespace, visible).observe(v.do)).To(BeComparableTo(want))
				})
			}
		}
	}
})

var _ = Describe("a Hider", func() {
	var s *subject
	BeforeEach(func() {
		s = newSubject(context.Background(), dynamicClient, replicaSets, labelledNamespace, map[string]string{"app": "1"})
	})
	relabel := func(labels string) {
		must(s.plain.Patch(s.ctx, s.name, types.MergePatchType, []byte(`{"metadata":{"labels":`+labels+`}}`), metav1.PatchOptions{}))
	}

	It("does not bring back a label that was taken off", func() {
		for _, do := range []verb{
			func(s *subject) (*object, error) { return s.update(s.read()) },
			func(s *subject) (*object, error) { return s.update(s.manifest(nil)) },
			patch(types.JSONPatchType, `[{"op":"add","path":"/metadata/labels","value":{}}]`),
			apply(nil, nil),
		} {
			relabel(`{"app":"1","` + label + `":"1"}`)
			s.read()
			relabel(`{"` + label + `":null}`)
			must(do(s))
			Expect(s.stored().GetLabels()).NotTo(HaveKey(label))
		}
	})

	It("tries a JSON patch again if the labels change under it", func() {
		patches := 0
		config := rest.CopyConfig(cluster.Config)
		config.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return s.hider.Wrap(roundTripFunc(func(req *http.Request) (*http.Response, error) {
				if req.Method == http.MethodPatch {
					if patches++; patches == 1 {
						relabel(`{"other":"1","` + label + `":"2"}`)
					}
				}
				return next.RoundTrip(req)
			}))
		})
		s.resource = dynamicClient(config, s.kind, s.namespace)
		must(patch(types.JSONPatchType, `[{"op":"remove","path":"/metadata/labels/app"}]`)(s))
		Expect(s.stored().GetLabels()).To(Equal(map[string]string{"other": "1", label: "2"}))
		Expect(patches).To(Equal(2))
	})

	It("puts the label back after a PUT that it cannot parse", func(ctx context.Context) {
		got := &appsv1.ReplicaSet{}
		Expect(kubernetes.NewForConfigOrDie(s.config).AppsV1().RESTClient().Put().Namespace(s.namespace).Resource("replicasets").Name(s.name).
			SetHeader("Content-Type", runtime.ContentTypeYAML).SetHeader("Accept", runtime.ContentTypeYAML).
			Body(must(yaml.Marshal(s.manifest(nil)))).Do(ctx).Into(got)).To(Succeed())
		Expect(got.Labels).To(BeNil())
		Expect(got.ResourceVersion).To(Equal(s.stored().GetResourceVersion()))
		Expect(s.stored().GetLabels()).To(Equal(map[string]string{label: partition}))
	})

	It("hides the label in what a delete returns", func(ctx context.Context) {
		must(s.update(s.read()))
		apps := kubernetes.NewForConfigOrDie(s.config).AppsV1().RESTClient()
		got, list := &appsv1.ReplicaSet{}, &appsv1.ReplicaSetList{}
		Expect(apps.Delete().Namespace(s.namespace).Resource("replicasets").Name(s.name).Do(ctx).Into(got)).To(Succeed())
		Expect(apps.Delete().Namespace(s.namespace).Resource("replicasets").Param("fieldSelector", s.byName().FieldSelector).Do(ctx).Into(list)).To(Succeed())
		Expect(append(list.Items, *got)).To(HaveExactElements(HaveField("Labels", Equal(map[string]string{"app": "1"})), HaveField("Labels", HaveLen(1))))
	})

	It("serves a cache, a list that is large enough to be compressed, and a cluster-scoped kind", func(ctx context.Context) {
		ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
			Name: s.name, Labels: map[string]string{label: partition}, Annotations: map[string]string{"large": strings.Repeat("x", 200_000)},
		}}
		Expect(cluster.Client.Create(ctx, ns)).To(Succeed())
		informers := must(cache.New(s.config, cache.Options{}))
		go func() { _ = informers.Start(ctx) }()
		Expect(informers.WaitForCacheSync(ctx)).To(BeTrue())
		live := must(client.New(s.config, client.Options{}))
		for _, reader := range []client.Reader{informers, live} {
			list := &corev1.NamespaceList{}
			Expect(reader.List(ctx, list, client.MatchingLabels{corev1.LabelMetadataName: s.name})).To(Succeed())
			Expect(list.Items).To(HaveExactElements(HaveField("Labels", Not(HaveKey(label)))))
			ns = &list.Items[0]
		}
		ns.Spec.Finalizers = nil
		s.hider.Forget(ns.UID)
		Expect(live.SubResource("finalize").Update(ctx, ns)).To(Succeed())
		Expect(cluster.Client.Get(ctx, client.ObjectKeyFromObject(ns), ns)).To(Succeed())
		Expect(ns.Labels).To(HaveKeyWithValue(label, partition))
	})
})
