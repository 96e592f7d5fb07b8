package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/kube/ringlookup"
	"github.com/ringshard/ringshard/internal/ring/placement"
)

// anyRing is a cache in which every ring exists.
type anyRing struct{ client.Reader }

func (anyRing) Get(context.Context, client.ObjectKey, client.Object, ...client.GetOption) error {
	return nil
}

// server has a ring of Secrets that control ConfigMaps, and no client: reading an owner panics.
func server(t testing.TB) http.Handler {
	mapper := meta.NewDefaultRESTMapper([]schema.GroupVersion{{Version: "v1"}})
	mapper.Add(schema.GroupVersionKind{Version: "v1", Kind: "Secret"}, meta.RESTScopeNamespace)
	mapper.Add(schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}, meta.RESTScopeNamespace)
	ring := &v1alpha1.ControllerRing{Spec: v1alpha1.ControllerRingSpec{Cache: v1alpha1.CacheShare, Partitions: 1, Resources: []v1alpha1.RingResource{{
		GroupResource: v1alpha1.GroupResource{Resource: "secrets"}, ControlledResources: []v1alpha1.GroupResource{{Resource: "configmaps"}},
	}}}}
	ring.Name = "r"
	resolved, err := placement.Resolve(ring, mapper)
	if err != nil {
		t.Fatal(err)
	}
	handler := NewHandler(anyRing{}, ringlookup.Lookup{}, nil)
	handler.rings.resolved.Add(ringVersion{}, resolved, 24*time.Hour)
	mux := http.NewServeMux()
	mux.Handle(Pattern, handler)
	return mux
}

func post(handler http.Handler, kind, object, oldObject string) *httptest.ResponseRecorder {
	body := fmt.Sprintf(`{"request":{"uid":"u","kind":{"kind":%q},"namespace":"ns","object":%s,"oldObject":%s}}`, kind, object, oldObject)
	recorder := httptest.NewRecorder()
	handler.ServeHTTP(recorder, httptest.NewRequest(http.MethodPost, "/rings/r/labelled", strings.NewReader(body)))
	return recorder
}

// admitted returns the object as the API server would go on with it.
func admitted(t *testing.T, answer *httptest.ResponseRecorder, object string) string {
	var out admissionv1.AdmissionReview
	if err := json.Unmarshal(answer.Body.Bytes(), &out); err != nil || !out.Response.Allowed || out.Response.UID != "u" {
		t.Fatalf("the request was not allowed: %s", answer.Body)
	}
	if out.Response.Patch == nil {
		return object
	}
	patch, err := jsonpatch.DecodePatch(out.Response.Patch)
	if err != nil {
		t.Fatal(err)
	}
	patched, err := patch.Apply([]byte(object))
	if err != nil {
		t.Fatalf("the patch %s would fail the request: %v", out.Response.Patch, err)
	}
	return string(patched)
}

func TestHandler(t *testing.T) {
	const (
		bare     = `{"metadata":{"name":"a"}}`
		right    = `{"metadata":{"name":"a","labels":{"partition.ringshard.dev/r":"0"}}}`
		wrong    = `{"metadata":{"name":"a","labels":{"partition.ringshard.dev/r":"9"}}}`
		stripped = `{"metadata":{"name":"a","labels":{}}}`
		deep     = `{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"ConfigMap","name":"b","controller":true}]}}`
	)
	for _, c := range []struct{ name, kind, object, old, want string }{
		{"no labels", "Secret", bare, "null", right},
		{"null labels", "Secret", `{"metadata":{"name":"a","labels":null}}`, "null", right},
		{"empty labels", "Secret", stripped, "null", right},
		{"copied", "Secret", wrong, "null", right},
		{"copied to no child", "ConfigMap", wrong, "null", wrong},
		{"taken off no child", "ConfigMap", bare, wrong, bare},
		{"dropped", "Secret", bare, right, right},
		{"an existing main object is left to the labeller", "Secret", right, bare, stripped},
		{"a field that only looks like metadata", "Secret", `{"Metadata":{"name":"a"}}`, "null", `{"Metadata":{"name":"a"}}`},
		{"another kind", "Pod", wrong, "null", wrong},
		{"panic", "ConfigMap", deep, "null", deep},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := admitted(t, post(server(t), c.kind, c.object, c.old), c.object); !jsonpatch.Equal([]byte(got), []byte(c.want)) {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func FuzzHandler(f *testing.F) {
	f.Add("a", "partition.ringshard.dev/r", "9", true)
	f.Add("", "a/~b", "", false)
	handler := server(f)
	f.Fuzz(func(t *testing.T, name, key, value string, update bool) {
		object, _ := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{key: value}}})
		old := "null"
		if update {
			old = string(object)
		}
		admitted(t, post(handler, "Secret", string(object), old), string(object))
		if answer := post(handler, "Secret", value, old); strings.Contains(answer.Body.String(), `"allowed":false`) {
			t.Fatalf("a request was denied: %s", answer.Body)
		}
	})
}

func BenchmarkHandler(b *testing.B) {
	handler := server(b)
	secret := fmt.Sprintf(`{"metadata":{"name":"a","labels":{"app":"x"}},"data":{"key":%q}}`, strings.Repeat("x", 1368))
	b.ReportAllocs()
	for b.Loop() {
		post(handler, "Secret", secret, "null")
	}
}
