package webhook

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/api/v1alpha1"
)

var (
	labelPrefix   = v1alpha1.PartitionLabel("")
	escapePointer = strings.NewReplacer("~", "~0", "/", "~1")
)

// copiesReview is the request of an AdmissionReview, for a resource with a pod template or a selector.
type copiesReview struct {
	UID       types.UID                   `json:"uid"`
	Resource  metav1.GroupVersionResource `json:"resource"`
	Object    withSpec                    `json:"object"`
	OldObject withSpec                    `json:"oldObject"`
}

type withSpec struct {
	Spec any `json:"spec"`
}

// serveCopies lets no write change the partition labels in a workload's spec, since its pods would roll or
// its selector be refused. From a mere selector it removes them, since older pods do not have them.
func serveCopies(w http.ResponseWriter, r *http.Request) {
	in, ok := readReview[copiesReview](w, r)
	if !ok {
		return
	}
	selects := slices.Contains(selectors, schema.GroupResource{Group: in.Resource.Group, Resource: in.Resource.Resource})
	if selects {
		in.OldObject.Spec = nil
	}
	var patch []byte
	if operations := keepCopies("/spec", in.Object.Spec, in.OldObject.Spec, selects); len(operations) > 0 {
		patch, _ = json.Marshal(operations) // It was all decoded from JSON.
		copiesHeld.Inc()
	}
	allow(w, in.UID, patch)
}

// keepCopies returns the operations that leave the partition labels in sent as they are in stored, wherever
// in it they are. Both are decoded JSON, and path is the pointer to sent.
func keepCopies(path string, sent, stored any, selects bool) (operations []jsonpatch.Operation) {
	switch sent := sent.(type) {
	case []any:
		before, _ := stored.([]any)
		for i, item := range sent {
			var old any
			if i < len(before) {
				old = before[i]
			}
			operations = append(operations, keepCopies(path+"/"+strconv.Itoa(i), item, old, selects)...)
		}
	case map[string]any:
		if selects && onlyCopies("", sent) {
			return nil // An empty selector selects every pod.
		}
		before, _ := stored.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(sent)) {
			at := path + "/" + escapePointer.Replace(key)
			value, isText := sent[key].(string)
			switch old, had := before[key].(string); {
			case !isText || !strings.HasPrefix(key, labelPrefix):
				operations = append(operations, keepCopies(at, sent[key], before[key], selects)...)
			case !had:
				operations = append(operations, jsonpatch.NewOperation("remove", at, nil))
			case old != value:
				operations = append(operations, jsonpatch.NewOperation("replace", at, old))
			}
		}
		for _, key := range slices.Sorted(maps.Keys(before)) {
			if _, kept := sent[key]; !kept && onlyCopies(key, before[key]) {
				operations = append(operations, jsonpatch.NewOperation("add", path+"/"+escapePointer.Replace(key), before[key]))
			}
		}
	}
	return operations
}

// onlyCopies reports whether a member is a partition label, or holds some and nothing else.
func onlyCopies(key string, value any) bool {
	members, _ := value.(map[string]any)
	for key, value := range members {
		if !onlyCopies(key, value) {
			return false
		}
	}
	return len(members) > 0 || strings.HasPrefix(key, labelPrefix)
}
