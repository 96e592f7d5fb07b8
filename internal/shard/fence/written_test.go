package fence

import (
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
		`{"spec":{"metadata":{"resourceVersion":"1"}},"metadata":{"resourceVersion":"7"}}`:                                              "7",
		`{"metadata":{"resourceVersion":"7","deletionTimestamp":"2026-01-01T00:00:00Z","finalizers":["f"]}}`:                            "7",
		`{"metadata":{"resourceVersion":"7","deletionTimestamp":"2026-01-01T00:00:00Z"}}`:                                               "",
		inProtobuf(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "8", DeletionTimestamp: new(metav1.Now())}}, "Secret"): "",
		`{"kind":"Status","metadata":{}}`:    "",
		`{"metadata":{"resourceVersion":"7"`: "",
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
