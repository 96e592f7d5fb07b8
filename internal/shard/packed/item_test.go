package packed

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/randfill"
)

func newPacker(bound int) *packer {
	return &packer{scheme: scheme.Scheme, recent: &recent{bound: bound}, codecs: codecs{}, kinds: map[kindKey]*kind{}}
}

// roundTrip reports whether obj was packed, and fails unless it comes back the same from its bytes.
func roundTrip(t *testing.T, p *packer, obj client.Object) bool {
	t.Helper()
	stored := p.kindOf(obj).pack(obj)
	p.recent.young, p.recent.old = nil, nil
	_, packed := stored.(*item)
	if back := Unpack(stored); packed == (back == any(obj)) || !reflect.DeepEqual(back, any(obj)) {
		t.Fatalf("packed: %v, and\n%#v\ncame back as\n%#v", packed, obj, back)
	}
	return packed
}

func TestEveryBuiltInTypeComesBackTheSame(t *testing.T) {
	examples := []client.Object{&apiextensionsv1.CustomResourceDefinition{}, &metav1.PartialObjectMetadata{}}
	for gvk := range scheme.Scheme.AllKnownTypes() {
		made, _ := scheme.Scheme.New(gvk)
		if obj, ok := made.(client.Object); ok {
			examples = append(examples, obj)
		}
	}
	p := newPacker(0)
	for _, example := range examples {
		for seed := range int64(3) {
			obj := example.DeepCopyObject().(client.Object)
			randfill.NewWithSeed(seed).NilChance(0.3).NumElements(0, 2).MaxDepth(14).Funcs(
				func(*runtime.Object, randfill.Continue) {},
				func(q *resource.Quantity, c randfill.Continue) {
					*q = resource.MustParse([]string{"100m", "2Gi", "1.3Gi", "1e30"}[c.Intn(4)])
				},
			).Fill(obj)
			if !roundTrip(t, p, obj) {
				t.Errorf("a %T of seed %d was not packed", obj, seed)
			}
		}
	}
}

type custom struct {
	corev1.ConfigMap
	Next    *custom
	At      time.Time
	Any     any
	Numbers map[int8]float32
	Note    string           `json:"-"`
	Shared  *strings.Builder `json:"-"`
	count   int
	pattern *regexp.Regexp
	hook    func()
}

func TestWhatWouldNotComeBackTheSameIsKept(t *testing.T) {
	cycle := &custom{}
	cycle.Next = cycle
	object := func(value any) client.Object { return &unstructured.Unstructured{Object: map[string]any{"v": value}} }
	p := newPacker(0)
	for name, c := range map[string]struct {
		obj    client.Object
		packed bool
	}{
		"values that are not serialised": {&custom{Note: "n", count: -3, At: time.Now(), Numbers: map[int8]float32{-1: 0.5, 2: 3}}, true},
		"nil and empty":                  {&corev1.Secret{Data: map[string][]byte{"nil": nil, "empty": {}}, StringData: map[string]string{}}, true},
		"JSON":                           {object([]any{nil, true, false, "", int64(-1), 1.0, []any{}, []any(nil), map[string]any{}, map[string]any(nil)}), true},
		"an int in JSON":                 {object(1), false},
		"a shared pointer":               {&custom{Shared: &strings.Builder{}}, false},
		"an unexported pointer":          {&custom{pattern: regexp.MustCompile("a")}, false},
		"a function":                     {&custom{hook: func() {}}, false},
		"an interface":                   {&custom{Any: time.Second}, false},
		"a time zone":                    {&custom{At: time.Now().In(time.FixedZone("", 60))}, false},
		"a cycle":                        {cycle, false},
	} {
		if packed := roundTrip(t, p, c.obj); packed != c.packed {
			t.Errorf("%s: packed is %v", name, packed)
		}
	}
}

func templated(template, n int) *corev1.ConfigMap {
	random, text := rand.New(rand.NewPCG(uint64(template), 0)), ""
	for range 200 {
		text += fmt.Sprintf("%x ", random.Uint64())
	}
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("object-", n)}, Data: map[string]string{"text": text}}
}

func TestObjectsOfOneTemplateShareTheirBytes(t *testing.T) {
	const bound, writers, perWriter = 64 << 10, 4, 300
	p := newPacker(bound)
	k, items := p.kindOf(&corev1.ConfigMap{}), make([]*item, writers*perWriter)
	check := func(n int) {
		if !reflect.DeepEqual(items[n].unpack(), client.Object(templated(n%20, n))) {
			t.Errorf("object %d has changed", n)
		}
	}
	var running sync.WaitGroup
	for w := range writers {
		running.Go(func() {
			for n := range perWriter {
				items[w*perWriter+n] = k.pack(templated((w*perWriter+n)%20, w*perWriter+n)).(*item)
				check(w*perWriter + n/2)
			}
		})
	}
	running.Wait()
	for n := range items {
		check(n)
	}
	var sizes []int
	for _, i := range items {
		sizes = append(sizes, len(i.frame))
	}
	if slices.Sort(sizes); sizes[len(sizes)/2] > 300 {
		t.Errorf("the median object of 3 KB, from 20 templates, takes %d bytes", sizes[len(sizes)/2])
	}
	if kept := len(p.recent.young) + len(p.recent.old); kept == 0 || kept > bound/3000 {
		t.Errorf("%d objects of 3 KB are decoded", kept)
	}
}

func TestAnObjectLargerThanABaseComesBack(t *testing.T) {
	p, data := newPacker(0), make([]byte, 3<<19)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for n := range 20 {
		roundTrip(t, p, templated(n%2, n))
	}
	large := templated(0, 0)
	large.BinaryData = map[string][]byte{"a": data, "b": []byte(templated(1, 0).Data["text"])}
	for range 3 { // It becomes a base.
		if !roundTrip(t, p, large) {
			t.Error("it was not packed")
		}
	}
}
