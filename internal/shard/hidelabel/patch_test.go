package hidelabel

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"pgregory.net/rapid"
)

// applyPatch applies a patch with the library that the API server uses.
type applyPatch func(doc, patch []byte) ([]byte, error)

func applyJSONPatch(doc, patch []byte) ([]byte, error) {
	ops, err := jsonpatch.DecodePatch(patch)
	if err != nil {
		return nil, err
	}
	return ops.Apply(doc)
}

func patched(t *rapid.T, apply applyPatch, labels map[string]string, patch []byte) (*appsv1.ReplicaSet, error) {
	obj := &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Name: "x", Labels: labels, Annotations: map[string]string{"note": "1"}}}
	doc, err := json.Marshal(obj)
	check(t, err)
	if doc, err = apply(doc, patch); err != nil {
		return nil, err
	}
	obj = &appsv1.ReplicaSet{}
	return obj, json.Unmarshal(doc, obj)
}

// checkPatch holds a rewritten patch on a labelled object to the original on an unlabelled one.
func checkPatch(t *rapid.T, apply applyPatch, patch string, rewrite func([]byte, stored) []byte) {
	s := stored{visible: labelsOf("app", "z").Draw(t, "visible"), hidden: union(map[string]string{ringA: "7"}, hiddenLabels.Draw(t, "hidden"))}
	rewritten := rewrite([]byte(patch), s)
	want, wantErr := patched(t, apply, s.visible, []byte(patch))
	got, err := patched(t, apply, union(s.visible, s.hidden), rewritten)
	if want != nil {
		want.Labels = union(s.hidden, want.Labels)
	}
	if (err == nil) != (wantErr == nil) || !reflect.DeepEqual(got, want) {
		t.Fatalf("%s became %s:\n got %v, %v\nwant %v, %v", patch, rewritten, got, err, want, wantErr)
	}
}

func TestJSONPatchesWorkAsIfUnlabelled(t *testing.T) {
	ops := []string{
		`{"op":"remove","path":"/metadata/labels"}`,
		`{"op":"remove","path":"/metadata/labels/app"}`,
		`{"op":"add","path":"/metadata/labels/app","value":"2"}`,
		`{"op":"add","path":"/spec/replicas","value":2}`,
		`{"op":"copy","from":"/metadata/labels","path":"/spec/template/metadata/labels"}`,
		`{"op":"move","from":"/metadata/labels","path":"/spec/template/metadata/labels"}`,
		`{"op":"copy","from":"/metadata","path":"/spec/template/metadata"}`,
		`{"op":"add","path":"/metadata/annotations","value":{"b":"1"}},{"op":"move","from":"/metadata/annotations","path":"/metadata/labels"}`,
		`{"op":"replace","path":"/metadata","value":{"name":"x"}}`,
		`{"op":"replace","path":"","value":{"metadata":{"name":"x","labels":{"b":"1"}}}}`,
	}
	for _, op := range []string{"add", "replace", "test"} {
		for _, value := range []string{`null`, `{}`, `{"app":"1"}`} {
			ops = append(ops, fmt.Sprintf(`{"op":%q,"path":"/metadata/labels","value":%s}`, op, value))
		}
	}
	last := []string{"", "", `,{"op":"add","path":"/metadata/labels","value":{"` + ringA + `":"9"}}`}
	rapid.Check(t, func(t *rapid.T) {
		patch := " [" + strings.Join(rapid.SliceOfN(rapid.SampledFrom(ops), 1, 4).Draw(t, "ops"), ",") + rapid.SampledFrom(last).Draw(t, "last") + "]\n"
		checkPatch(t, applyJSONPatch, patch, func(patch []byte, s stored) []byte {
			if !touchesLabels(patch) {
				return patch
			}
			return keepInJSONPatch(patch, s)
		})
	})
}

func TestMergePatchesWorkAsIfUnlabelled(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		apply, values := jsonpatch.MergePatch, []string{`null`, `{}`, `{"app":null}`, `{"b":"1"}`, `{"` + ringA + `":"9"}`}
		strategic := rapid.Bool().Draw(t, "strategic")
		if strategic {
			apply = func(doc, patch []byte) ([]byte, error) {
				return strategicpatch.StrategicMergePatch(doc, patch, appsv1.ReplicaSet{})
			}
			values = append(values, `{"$patch":"delete"}`, `{"$patch":"replace"}`, `{"$patch":"replace","app":"2","`+ringA+`":"9"}`)
		}
		patch := `{"spec":{"replicas":2},"metadata":{"labels": ` + rapid.SampledFrom(values).Draw(t, "labels") + ` }}`
		checkPatch(t, func(doc, patch []byte) ([]byte, error) {
			// Where there is no map, a strategic patch drops one that has a directive, entries and all.
			if !strings.Contains(string(doc), `"labels"`) {
				doc = []byte(strings.Replace(string(doc), `"name"`, `"labels":{},"name"`, 1))
			}
			return apply(doc, patch)
		}, patch, func(patch []byte, s stored) []byte {
			if labels, ok := replacementLabels(patch, strategic); ok {
				return keepInMergePatch(patch, labels, s)
			}
			return patch
		})
	})
}

func TestJSONPatchThatNamesTheLabelMeansIt(t *testing.T) {
	s := stored{hidden: map[string]string{ringA: "1", ringB: "2"}}
	patch := keepInJSONPatch([]byte(`[{"op":"remove","path":"/metadata/labels/partition.ringshard.dev~1a"}]`), s)
	got, err := applyJSONPatch(fmt.Appendf(nil, `{"metadata":{"labels":%s}}`, marshal(s.hidden)), patch)
	if want := `{"metadata":{"labels":{"` + ringB + `":"2"}}}`; err != nil || string(got) != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}
