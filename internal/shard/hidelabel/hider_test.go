package hidelabel

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"reflect"
	goruntime "runtime"
	"strconv"
	"strings"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	restwatch "k8s.io/client-go/rest/watch"
	"pgregory.net/rapid"
)

func TestHideLeavesAnObjectThatNeverHadTheLabels(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		visible, hidden := visibleLabels.Draw(t, "visible"), hiddenLabels.Draw(t, "hidden")
		build := rapid.SampledFrom([]func() metav1.Object{
			func() metav1.Object { return &corev1.Secret{} },
			func() metav1.Object { return &unstructured.Unstructured{} },
		}).Draw(t, "type")
		with := func(labels map[string]string) metav1.Object {
			obj := build()
			if obj.SetResourceVersion("1"); len(labels) > 0 {
				obj.SetLabels(labels)
			}
			return obj
		}
		h, got, want := &Hider{}, with(union(visible, hidden)), with(visible)
		// The second call must not take the object for one that lost its labels.
		h.Hide(got)
		h.Hide(got)
		if recalled := toMap(h.recall(got)); !reflect.DeepEqual(got, want) || !maps.Equal(recalled, hidden) {
			t.Fatalf("got %v, with %v remembered", got, recalled)
		}
	})
}

func numbered(i int) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: "team-a", Name: fmt.Sprint("object-", i), UID: types.UID(fmt.Sprintf("%036d", i)),
		ResourceVersion: strconv.Itoa(1_000_000 + i), Labels: map[string]string{"app": "shop", ringA: strconv.Itoa(i % 1024)},
	}
}

func TestConcurrentUse(t *testing.T) {
	h := &Hider{}
	var group sync.WaitGroup
	for worker := range 4 {
		group.Go(func() {
			for i := range 500 {
				obj := numbered(worker*500 + i)
				h.Hide(&obj)
				if h.recall(&obj) == noLabels || !h.marked(mark{obj.Namespace, obj.Name, true}) {
					t.Errorf("%s is not remembered", obj.Name)
				}
				h.Forget(obj.UID)
			}
		})
	}
	if group.Wait(); len(h.cached) > 0 {
		t.Errorf("%d entries are left", len(h.cached))
	}
}

func BenchmarkHide(b *testing.B) {
	objects, values := make([]metav1.ObjectMeta, 100_000), make([]string, 100_000)
	for i := range objects {
		objects[i] = numbered(i)
		values[i] = objects[i].Labels[ringA]
	}
	heap := func() float64 {
		var stats goruntime.MemStats
		goruntime.GC()
		goruntime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	before, h := heap(), &Hider{}
	for i := range objects {
		h.Hide(&objects[i])
	}
	perObject := (heap() - before) / float64(len(objects))
	b.ReportAllocs()
	for i := 0; b.Loop(); i = (i + 1) % len(objects) {
		objects[i].Labels[ringA] = values[i]
		h.Hide(&objects[i])
	}
	b.ReportMetric(perObject, "heap-B/object")
}

// BenchmarkWatch decodes events as client-go does, with and without the filter.
func BenchmarkWatch(b *testing.B) {
	for _, contentType := range mediaTypes {
		for _, mode := range []string{"unwrapped", "unlabelled", "labelled"} {
			items := make([]appsv1.ReplicaSet, 1000)
			for i := range items {
				items[i].ObjectMeta = numbered(i)
				items[i].Spec.Template.Spec.Containers = []corev1.Container{{Name: "app", Image: "example.com/shop:1"}}
				for j := range 20 {
					env := &items[i].Spec.Template.Spec.Containers[0].Env
					*env = append(*env, corev1.EnvVar{Name: fmt.Sprint("SETTING_", j), Value: "some value or other"})
				}
				if mode == "unlabelled" {
					delete(items[i].Labels, ringA)
				}
			}
			data := encodeWatch(b, contentType, watch.Modified, items)
			info, _ := serializerFor(contentType)
			b.Run(path.Base(contentType)+"/"+mode, func(b *testing.B) {
				h := &Hider{}
				for b.Loop() {
					body := io.NopCloser(bytes.NewReader(data))
					if mode != "unwrapped" {
						body = through(b, h, httptest.NewRequest(http.MethodGet, watchPath, nil), response(http.StatusOK, contentType, body))
					}
					stream := info.StreamSerializer
					decoder := restwatch.NewDecoder(streaming.NewDecoder(stream.NewFrameReader(body), stream.Serializer), info.Serializer)
					for range items {
						_, _, err := decoder.Decode()
						check(b, err)
					}
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(items)), "ns/event")
			})
		}
	}
}

// BenchmarkUpdate measures what the transport adds to a PUT of a cached object and to its response.
func BenchmarkUpdate(b *testing.B) {
	for _, contentType := range mediaTypes {
		b.Run(path.Base(contentType), func(b *testing.B) {
			h, obj := &Hider{}, &appsv1.ReplicaSet{ObjectMeta: numbered(0)}
			obj.Spec.Template.Annotations = map[string]string{"filler": strings.Repeat("x", 1000)}
			stored := encode(b, contentType, obj)
			h.Hide(obj)
			sent := encode(b, contentType, obj)
			req := httptest.NewRequest(http.MethodPut, objectPath, nil)
			req.Header.Set("Content-Type", contentType)
			for b.Loop() {
				resp := response(http.StatusOK, contentType, bytes.NewReader(stored))
				req.Body, req.ContentLength, resp.ContentLength = io.NopCloser(bytes.NewReader(sent)), int64(len(sent)), int64(len(stored))
				_, err := io.Copy(io.Discard, through(b, h, req, resp))
				check(b, err)
			}
		})
	}
}
