package hidelabel

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	restwatch "k8s.io/client-go/rest/watch"
	"pgregory.net/rapid"
)

const (
	ringA, ringB = "partition.ringshard.dev/a", "partition.ringshard.dev/b"
	listPath     = "/apis/apps/v1/namespaces/n/replicasets"
	objectPath   = listPath + "/x"
	watchPath    = listPath + "?watch=true"
)

var mediaTypes = []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func check(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func response(status int, contentType string, body io.Reader) *http.Response {
	closer, ok := body.(io.ReadCloser)
	if !ok {
		closer = io.NopCloser(body)
	}
	return &http.Response{StatusCode: status, Header: http.Header{"Content-Type": {contentType}}, Body: closer}
}

// through returns the body that a client gets when the API server sends that response.
func through(t failer, h *Hider, req *http.Request, sent *http.Response) io.ReadCloser {
	resp, err := h.Wrap(roundTripFunc(func(*http.Request) (*http.Response, error) { return sent, nil })).RoundTrip(req)
	check(t, err)
	return resp.Body
}

func filtered(t failer, h *Hider, method, url, contentType string, body []byte) []byte {
	sent := response(http.StatusOK, contentType, iotest.OneByteReader(bytes.NewReader(body)))
	got, err := readAndClose(through(t, h, httptest.NewRequest(method, url, nil), sent))
	check(t, err)
	return got
}

func serializerFor(contentType string) (runtime.SerializerInfo, runtime.Encoder) {
	info, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), contentType)
	return info, scheme.Codecs.WithoutConversion().EncoderForVersion(info.Serializer, appsv1.SchemeGroupVersion)
}

func encode(t failer, contentType string, obj runtime.Object) []byte {
	_, encoder := serializerFor(contentType)
	data, err := runtime.Encode(encoder, obj)
	check(t, err)
	return data
}

func encodeWatch(t failer, contentType string, eventType watch.EventType, items []appsv1.ReplicaSet) []byte {
	var out bytes.Buffer
	info, embedded := serializerFor(contentType)
	stream := info.StreamSerializer
	encoder := restwatch.NewEncoder(streaming.NewEncoder(stream.NewFrameWriter(&out), stream.Serializer), embedded)
	for i := range items {
		check(t, encoder.Encode(&watch.Event{Type: eventType, Object: &items[i]}))
	}
	return out.Bytes()
}

func labelsOf(keys ...string) *rapid.Generator[map[string]string] {
	return rapid.MapOfN(rapid.SampledFrom(keys), rapid.SampledFrom([]string{"", "1", "417"}), 0, len(keys))
}

var (
	visibleLabels = labelsOf("app", "z", "partition.ringshard.dev", "x.partition.ringshard.dev/a")
	hiddenLabels  = labelsOf(ringA, ringB)
	awkwardText   = rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{
		`"labels":{"` + ringA + `":"1"}`, `\`, `\"}]`, "}\n{", strings.Repeat("x", 120),
	}))
)

// drawTwins returns objects with hidden labels, and the same without.
func drawTwins(t *rapid.T) (labelled, plain []appsv1.ReplicaSet) {
	for range rapid.IntRange(1, 4).Draw(t, "objects") {
		decoy := map[string]string{ringA: awkwardText.Draw(t, "text")}
		obj := appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{
			Name:       rapid.SampledFrom([]string{"", "x"}).Draw(t, "name"),
			UID:        rapid.SampledFrom([]types.UID{"", "u"}).Draw(t, "uid"),
			Generation: rapid.SampledFrom([]int64{0, 1<<63 - 1}).Draw(t, "generation"),
			Labels:     visibleLabels.Draw(t, "visible"),
		}}
		if rapid.Bool().Draw(t, "decoys") {
			obj.Annotations, obj.Spec.Template.Labels, obj.Spec.Selector = decoy, decoy, &metav1.LabelSelector{MatchLabels: decoy}
		}
		plain = append(plain, obj)
		obj.Labels = union(obj.Labels, hiddenLabels.Draw(t, "hidden"))
		labelled = append(labelled, obj)
	}
	return labelled, plain
}

func TestResponsesAreThoseOfUnlabelledObjects(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		labelled, plain := drawTwins(t)
		contentType := rapid.SampledFrom(mediaTypes).Draw(t, "type")
		for url, encoded := range map[string]func([]appsv1.ReplicaSet) []byte{
			objectPath: func(items []appsv1.ReplicaSet) []byte { return encode(t, contentType, &items[0]) },
			listPath: func(items []appsv1.ReplicaSet) []byte {
				return encode(t, contentType, &appsv1.ReplicaSetList{ListMeta: metav1.ListMeta{Continue: ringA}, Items: items})
			},
			watchPath: func(items []appsv1.ReplicaSet) []byte { return encodeWatch(t, contentType, watch.Bookmark, items) },
		} {
			if got, want := filtered(t, &Hider{}, http.MethodGet, url, contentType, encoded(labelled)), encoded(plain); !bytes.Equal(got, want) {
				t.Fatalf("%s:\n got %q\nwant %q", url, got, want)
			}
		}
	})
}

func TestEditedLabelsDecode(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		from, _ := drawTwins(t)
		contentType := rapid.SampledFrom(mediaTypes).Draw(t, "type")
		doc := encode(t, contentType, &from[0])
		if contentType == runtime.ContentTypeJSON && rapid.Bool().Draw(t, "indented") {
			var indented bytes.Buffer
			check(t, json.Indent(&indented, doc, " ", "\t"))
			doc = indented.Bytes()
		}
		want := from[0].DeepCopy()
		want.Labels = labelsOf("app", ringA).Draw(t, "labels")
		doc = formatOf(http.Header{"Content-Type": {contentType}}).object(doc, func(meta *metav1.ObjectMeta) bool {
			meta.Labels = want.Labels
			return true
		})
		got := &appsv1.ReplicaSet{}
		check(t, runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), doc, got))
		if got.TypeMeta = want.TypeMeta; !equality.Semantic.DeepEqual(got, want) {
			t.Fatalf("got %v\nwant %v", got, want)
		}
	})
}

func TestDamagedBodiesDoNotPanic(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		items, _ := drawTwins(t)
		contentType := rapid.SampledFrom(mediaTypes).Draw(t, "type")
		for _, doc := range [][]byte{
			encode(t, contentType, &items[0]),
			encode(t, contentType, &appsv1.ReplicaSetList{Items: items}),
			encodeWatch(t, contentType, watch.Added, items),
		} {
			for range 3 {
				doc[rapid.IntRange(0, len(doc)-1).Draw(t, "at")] = rapid.SampledFrom([]byte("{}[]\",:\\ \x00\x0a\x5a\xff")).Draw(t, "byte")
			}
			doc = doc[:len(doc)-rapid.IntRange(0, len(doc)).Draw(t, "cut")]
			for _, url := range []string{objectPath, listPath, watchPath} {
				filtered(t, &Hider{}, http.MethodGet, url, contentType, doc)
			}
		}
	})
}

func TestJSONKeepsItsOtherBytes(t *testing.T) {
	const labelled = `{"metadata":{"labels":{"` + ringA + `":"1"}}}`
	for _, c := range []struct{ name, method, url, body, want string }{
		{"numbers and escapes", "GET", objectPath,
			`{"a":1.0e+400, "metadata":{"generation":9007199254740993,"labels":{"` + ringA + `":"1"},"name":"\u0078"},"b":"<"}`,
			`{"a":1.0e+400, "metadata":{"generation":9007199254740993,"name":"\u0078"},"b":"<"}`},
		{"an object with items", "GET", objectPath, `{"items":[` + labelled + `],` + labelled[1:], `{"items":[` + labelled + `],"metadata":{}}`},
		{"a created object", "POST", listPath, labelled, `{"metadata":{}}`},
		{"a deleted collection", "DELETE", listPath, `{"items":[` + labelled + `]}`, `{"items":[{"metadata":{}}]}`},
		{"a watch that is turned off", "GET", listPath + "?watch=false", `{"items":[` + labelled + `]}`, `{"items":[{"metadata":{}}]}`},
		{"a watch by path", "GET", "/api/v1/watch/pods", `{"object":` + labelled + `}`, `{"object":{"metadata":{}}}`},
		{"events without line breaks", "GET", watchPath, strings.Repeat(`{"object":`+labelled+`}`, 2), strings.Repeat(`{"object":{"metadata":{}}}`, 2)},
		{"a namespace's status", "GET", "/api/v1/namespaces/n/status", labelled, `{"metadata":{}}`},
		{"an object called log", "GET", "/api/v1/namespaces/n/pods/log", labelled, `{"metadata":{}}`},
		{"behind a gateway", "GET", "/k8s/api/clusters/c/api/v1/nodes/x", labelled, `{"metadata":{}}`},
		{"a cut frame", "GET", watchPath, `{"object":` + labelled[:len(labelled)-1], `{"object":` + labelled[:len(labelled)-1]},
	} {
		if got := filtered(t, &Hider{}, c.method, c.url, runtime.ContentTypeJSON, []byte(c.body)); string(got) != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.name, got, c.want)
		}
	}
}
