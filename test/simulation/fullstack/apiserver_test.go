package fullstack

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

const (
	secrets    = "secrets"
	configMaps = "configmaps"
	rings      = "controllerrings"
)

type resource struct {
	groupVersion, kind string
	namespaced         bool
}

var resources = map[string]resource{
	secrets: {"v1", "Secret", true}, configMaps: {"v1", "ConfigMap", true}, "namespaces": {"v1", "Namespace", false},
	"leases":          {"coordination.k8s.io/v1", "Lease", true},
	rings:             {"ringshard.dev/v1alpha1", "ControllerRing", false},
	"ringassignments": {"ringshard.dev/v1alpha1", "RingAssignment", false},
}

// apiServer is the model. The users' objects have an etcd of their own, which can be restored.
type apiServer struct {
	system, users *store
	// statusWrites is guarded by system.
	statusWrites int
}

func (a *apiServer) storeOf(resource string) *store {
	if resource == secrets || resource == configMaps {
		return a.users
	}
	return a.system
}

func answer(code int, body []byte) *http.Response {
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(bytes.NewReader(body))}
}

func encode[T any](value T) []byte {
	data, err := json.Marshal(value)
	utilruntime.Must(err)
	return data
}

func statusOf(err *apierrors.StatusError) []byte {
	err.ErrStatus.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	return encode(err.ErrStatus)
}

func refusal(err *apierrors.StatusError) *http.Response {
	return answer(int(err.ErrStatus.Code), statusOf(err))
}

// parsePath returns no resource for discovery.
func parsePath(path string) (k key) {
	parts := strings.Split(strings.Trim(path, "/"), "/")
	if parts[0] == "apis" {
		parts = parts[1:]
	}
	if parts = parts[min(2, len(parts)):]; len(parts) > 2 && parts[0] == "namespaces" {
		k.namespace, parts = parts[1], parts[2:]
	}
	parts = append(parts, "", "")
	k.resource, k.name = parts[0], parts[1]
	return k
}

func discover(path string) *http.Response {
	groups, list := &metav1.APIGroupList{}, &metav1.APIResourceList{GroupVersion: strings.TrimPrefix(strings.TrimPrefix(path, "/apis/"), "/api/")}
	for name, r := range resources {
		if r.groupVersion == list.GroupVersion {
			list.APIResources = append(list.APIResources, metav1.APIResource{Name: name, Kind: r.kind, Namespaced: r.namespaced, Verbs: []string{"get", "list", "watch", "patch"}})
		}
		if group, version, ok := strings.Cut(r.groupVersion, "/"); ok {
			groups.Groups = append(groups.Groups, metav1.APIGroup{Name: group, Versions: []metav1.GroupVersionForDiscovery{{GroupVersion: r.groupVersion, Version: version}}})
		}
	}
	switch {
	case path == "/api":
		return answer(http.StatusOK, encode(metav1.APIVersions{Versions: []string{"v1"}}))
	case path == "/apis":
		return answer(http.StatusOK, encode(groups))
	case len(list.APIResources) > 0:
		return answer(http.StatusOK, encode(list))
	}
	return refusal(apierrors.NewNotFound(schema.GroupResource{}, path))
}

// selector returns what a list or watch asks for.
func selector(k key, req *http.Request) func(*version) bool {
	byLabel, err := labels.Parse(req.URL.Query().Get("labelSelector"))
	utilruntime.Must(err)
	byField := fields.ParseSelectorOrDie(req.URL.Query().Get("fieldSelector"))
	return func(v *version) bool {
		return v != nil && v.resource == k.resource && (k.namespace == "" || v.namespace == k.namespace) &&
			byLabel.Matches(labels.Set(v.labels)) && byField.Matches(fields.Set{"metadata.name": v.name, "metadata.namespace": v.namespace})
	}
}

// serve answers all but discovery and watches.
func (a *apiServer) serve(k key, req *http.Request, body []byte) *http.Response {
	if _, stored := resources[k.resource]; !stored {
		// Events are dropped, and every right is granted.
		return answer(http.StatusCreated, []byte(`{"status": {"allowed": true}}`))
	}
	s := a.storeOf(k.resource)
	s.Lock()
	defer s.Unlock()
	if req.Method == http.MethodGet && k.name == "" {
		return list(s, k, req)
	}
	obj, name := &unstructured.Unstructured{}, schema.GroupResource{Resource: k.resource}
	if req.Method == http.MethodPost {
		utilruntime.Must(obj.UnmarshalJSON(body))
		if k.name = obj.GetName(); s.objects[k] != nil {
			return refusal(apierrors.NewAlreadyExists(name, k.name))
		}
		obj.SetGeneration(1)
		return answer(http.StatusCreated, s.put(k, obj).json)
	}

	old, conflict := s.objects[k], refusal(apierrors.NewConflict(name, k.name, errors.New("it has changed")))
	switch {
	case old == nil:
		return refusal(apierrors.NewNotFound(name, k.name))
	case req.Method == http.MethodGet:
		return answer(http.StatusOK, old.json)
	case req.Method == http.MethodDelete && bytes.Contains(body, []byte(`"uid"`)) && !bytes.Contains(body, encode(old.GetUID())):
		return conflict
	case req.Method == http.MethodDelete:
		s.remove(k)
		return answer(http.StatusOK, old.json)
	case req.Method == http.MethodPatch:
		var err error
		body, err = jsonpatch.MergePatch(old.json, body)
		utilruntime.Must(err)
	}
	utilruntime.Must(obj.UnmarshalJSON(body))
	if obj.GetResourceVersion() != old.GetResourceVersion() || cmp.Or(obj.GetUID(), old.GetUID()) != old.GetUID() {
		return conflict
	}
	// Conditions are applied. The merge patch is the heartbeat, which goes on while the ring is at rest.
	if strings.HasSuffix(req.URL.Path, "/status") && req.Header.Get("Content-Type") != "application/merge-patch+json" {
		a.statusWrites++
		// Ready is another field manager's, which here is the schedule.
		applied, _, _ := unstructured.NestedSlice(obj.Object, "status", "conditions")
		kept, _, _ := unstructured.NestedSlice(old.Object, "status", "conditions")
		utilruntime.Must(unstructured.SetNestedSlice(obj.Object, append(kept[:1], applied...), "status", "conditions"))
	}
	obj.SetUID(old.GetUID())
	if obj.SetGeneration(old.GetGeneration()); !reflect.DeepEqual(obj.Object["spec"], old.Object["spec"]) {
		obj.SetGeneration(old.GetGeneration() + 1)
	}
	return answer(http.StatusOK, s.put(k, obj).json)
}

// list takes the API's liberty to ignore a limit.
func list(s *store, k key, req *http.Request) *http.Response {
	if from, _ := strconv.Atoi(req.URL.Query().Get("resourceVersion")); from > s.revision {
		err := apierrors.NewTimeoutError(fmt.Sprintf("Too large resource version: %d, current: %d", from, s.revision), 0)
		err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: metav1.CauseTypeResourceVersionTooLarge, Message: "Too large resource version"}}
		return refusal(err)
	}
	var items [][]byte
	selects, r := selector(k, req), resources[k.resource]
	for _, v := range s.objects {
		if selects(v) {
			items = append(items, v.json)
		}
	}
	slices.SortFunc(items, bytes.Compare)
	return answer(http.StatusOK, fmt.Appendf(nil, `{"apiVersion": %q, "kind": "%sList", "metadata": {"resourceVersion": "%d"}, "items": [%s]}`,
		r.groupVersion, r.kind, s.revision, bytes.Join(items, []byte(","))))
}
