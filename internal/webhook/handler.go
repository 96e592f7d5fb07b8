package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"runtime/debug"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/internal/kube/ringlookup"
	"github.com/ringshard/ringshard/internal/ring/placement"
)

const (
	pathPrefix = "/rings/"
	// Pattern is the http.ServeMux pattern of the Handler.
	Pattern = pathPrefix + "{ring}/{hook}"

	labelledHook   = "labelled"
	unlabelledHook = "unlabelled"

	// maxReviewBytes holds two objects of the API server's largest size, and the envelope.
	maxReviewBytes = 7 << 20
	// answerWithin leaves time to answer before the API server gives up.
	answerWithin = timeoutSeconds*time.Second - 500*time.Millisecond
)

// request is what the handler reads of an AdmissionReview. controller-runtime's admission package
// would copy both objects whole, and answers a request that it cannot decode with a denial.
type request struct {
	UID       types.UID               `json:"uid"`
	Kind      metav1.GroupVersionKind `json:"kind"`
	Namespace string                  `json:"namespace"`
	Object    object                  `json:"object"`
	OldObject *object                 `json:"oldObject"`
}

type object struct {
	Metadata *struct {
		Name            string                  `json:"name"`
		Labels          map[string]string       `json:"labels"`
		OwnerReferences []metav1.OwnerReference `json:"ownerReferences"`
	} `json:"metadata"`
}

func (o object) meta(namespace string) *metav1.ObjectMeta {
	if o.Metadata == nil {
		return &metav1.ObjectMeta{Namespace: namespace}
	}
	return &metav1.ObjectMeta{Namespace: namespace, Name: o.Metadata.Name, Labels: o.Metadata.Labels, OwnerReferences: o.Metadata.OwnerReferences}
}

// Handler answers the admission requests of all rings.
type Handler struct {
	rings *rings
	reads *reads
}

// NewHandler returns a Handler that reads ControllerRings from cache.
func NewHandler(cache client.Reader, lookup ringlookup.Lookup, objects metadata.Interface) *Handler {
	return &Handler{rings: newRings(cache, lookup), reads: newReads(objects)}
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	start := time.Now()
	in, ok := readReview[request](w, r)
	if !ok {
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), answerWithin)
	defer cancel()
	ring, patch, err := h.admit(ctx, r.PathValue("ring"), r.PathValue("hook"), in)
	result := resultUnchanged
	switch {
	case err != nil:
		result = resultError
		log.FromContext(ctx).Error(err, "Leaving an object to the labeller", "ring", ring, "kind", in.Kind.Kind, "namespace", in.Namespace)
	case patch != nil:
		result = resultPatched
	}
	requests.WithLabelValues(ring, resultError) // An alert on its increase needs the zero.
	requests.WithLabelValues(ring, result).Inc()
	allow(w, in.UID, patch)
	duration.Observe(time.Since(start).Seconds())
}

// readReview returns false if it has answered with an error.
func readReview[R any](w http.ResponseWriter, r *http.Request) (*R, bool) {
	var in struct {
		Request *R `json:"request"`
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxReviewBytes))
	if err == nil {
		err = utiljson.Unmarshal(body, &in)
	}
	if err != nil || in.Request == nil {
		// The API server takes an HTTP error for a failed call, which the failure policy ignores.
		requests.WithLabelValues("", resultError).Inc()
		http.Error(w, "expected an AdmissionReview with a request", http.StatusBadRequest)
		return nil, false
	}
	return in.Request, true
}

func allow(w http.ResponseWriter, uid types.UID, patch []byte) {
	response := &admissionv1.AdmissionResponse{UID: uid, Allowed: true}
	if patch != nil {
		response.Patch, response.PatchType = patch, new(admissionv1.PatchTypeJSONPatch)
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{ // Nobody is left to tell of a failure.
		TypeMeta: metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "AdmissionReview"},
		Response: response,
	})
}

// admit returns the ring's name only if it exists, which bounds the metrics' cardinality.
func (h *Handler) admit(ctx context.Context, name, hook string, req *request) (known string, patch []byte, err error) {
	defer func() {
		if p := recover(); p != nil {
			patch, err = nil, fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
	}()
	ring, err := h.rings.get(ctx, name)
	if ring == nil {
		return "", nil, err
	}
	known = name
	kind := ring.Kind(schema.GroupKind{Group: req.Kind.Group, Kind: req.Kind.Kind})
	if kind == nil || req.Object.Metadata == nil {
		return known, nil, nil
	}
	if hook == unlabelledHook && kind.Namespaced {
		// The API server has tested the namespace.
		tested := *ring
		tested.NamespaceSelector = labels.Everything()
		ring = &tested
	}

	obj := req.Object.meta(req.Namespace)
	var stored *placement.Label
	if req.OldObject != nil {
		stored = new(ring.LabelOf(req.OldObject.meta(req.Namespace)))
	}
	sent := ring.LabelOf(obj)
	reader := &reader{reads: h.reads, ring: ring}
	wanted, err := decide(ctx, ring, kind, obj, stored, reader)
	if err == nil && reader.usedCache && (stored != nil && wanted != *stored || sent.Present && wanted != sent) {
		// A cached read is good enough to give a first label, but not to overrule one.
		reader.live = true
		wanted, err = decide(ctx, ring, kind, obj, stored, reader)
	}
	if err != nil || wanted == sent {
		return known, nil, err
	}
	patch, err = labelPatch(obj, ring.Label, wanted)
	return known, patch, err
}
