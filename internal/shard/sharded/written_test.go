package sharded

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
)

func TestTargetOf(t *testing.T) {
	for path, want := range map[string]string{
		"/api/v1/namespaces/n/secrets":                       "secrets /api/v1/namespaces/n/secrets ",
		"/api/v1/namespaces/n/pods/p/eviction":               "pods /api/v1/namespaces/n/pods p",
		"/api/v1/namespaces":                                 "namespaces /api/v1/namespaces ",
		"/api/v1/namespaces/n":                               "namespaces /api/v1/namespaces n",
		"/api/v1/namespaces/n/finalize":                      "namespaces /api/v1/namespaces n",
		"/api/v1/nodes/api/status":                           "nodes /api/v1/nodes api",
		"/prefix/apis/apps/v1/namespaces/apis/deployments/d": "deployments.apps /prefix/apis/apps/v1/namespaces/apis/deployments d",
		"/apis/apps/v1":                                      "  ",
		"/healthz":                                           "  ",
	} {
		to := targetOf(path)
		if got := fmt.Sprint(to.resource.String(), " ", to.collection, " ", to.name); got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}

func TestVersionIn(t *testing.T) {
	inProtobuf := func(obj runtime.Object, kind string) string {
		obj.GetObjectKind().SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind))
		data, err := runtime.Encode(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), obj)
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	for body, want := range map[string]string{
		`{"spec":{"metadata":{"resourceVersion":"1"}},"metadata":{"resourceVersion":"7"}}`:                        "7",
		`{"kind":"Status","metadata":{}}`:                                                                         "",
		`{"metadata":{"resourceVersion":"7"`:                                                                      "",
		inProtobuf(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "8"}, Type: "Opaque"}, "Secret"): "8",
		inProtobuf(&metav1.Status{Status: metav1.StatusSuccess}, "Status"):                                        "",
	} {
		resp := &http.Response{Body: io.NopCloser(strings.NewReader(body))}
		got := versionIn(resp)
		if left, err := io.ReadAll(resp.Body); got != want || string(left) != body || err != nil {
			t.Errorf("%q: got %q, want %q, and left %q, %v", body, got, want, left, err)
		}
	}
}
