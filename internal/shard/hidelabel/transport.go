package hidelabel

import (
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
)

// Wrap is for rest.Config.Wrap. One write may become several requests to next.
func (h *Hider) Wrap(next http.RoundTripper) http.RoundTripper {
	return &transport{hider: h, next: next}
}

type transport struct {
	hider *Hider
	next  http.RoundTripper
}

// WrappedRoundTripper lets client-go find the TLS configuration and close idle connections.
func (t *transport) WrappedRoundTripper() http.RoundTripper { return t.next }

// Every client that asks for one of these also decodes JSON.
var preferJSON = strings.NewReplacer(
	runtime.ContentTypeCBORSequence, runtime.ContentTypeJSON,
	runtime.ContentTypeCBOR, runtime.ContentTypeJSON,
	runtime.ContentTypeYAML, runtime.ContentTypeJSON)

func (t *transport) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	to, ok := targetOf(req)
	if !ok {
		return t.next.RoundTrip(req)
	}
	accept := req.Header.Get("Accept")
	if steered := preferJSON.Replace(accept); steered != accept {
		req = req.Clone(req.Context())
		req.Header.Set("Accept", steered)
	}
	if (req.Method == http.MethodPut || req.Method == http.MethodPatch) && to.name != "" && req.Body != nil {
		resp, err = t.write(req, to)
	} else {
		resp, err = t.next.RoundTrip(req)
	}
	if err == nil && succeeded(resp) && !strings.Contains(accept, "as=Table") {
		t.hider.filter(resp, req.Method, to)
	}
	return resp, err
}

func succeeded(resp *http.Response) bool { return resp.StatusCode/100 == 2 }

// target is what a request is about.
type target struct {
	namespace, name, subresource string
	watch, dryRun                bool
}

// wholeObject lists the subresources that take and return their object. The others have a type of their
// own, or are streams that may hold anything.
var wholeObject = []string{"status", "finalize", "approval", "ephemeralcontainers", "resize"}

// targetOf returns false unless the request is for objects.
func targetOf(req *http.Request) (to target, ok bool) {
	// A gateway may serve the API below a path of its own.
	parts := strings.Split(strings.Trim(req.URL.Path, "/"), "/")
	for ; ; parts = parts[1:] {
		if len(parts) < 3 || req.Header.Get("Upgrade") != "" {
			return to, false
		}
		if parts[0] == "api" && parts[1] == "v1" {
			parts = parts[2:]
			break
		}
		if parts[0] == "apis" && len(parts) > 3 {
			parts = parts[3:]
			break
		}
	}
	if parts[0] == "watch" && len(parts) > 1 {
		to.watch, parts = true, parts[1:]
	}
	if parts[0] == "namespaces" && len(parts) > 2 && !slices.Contains(wholeObject, parts[2]) {
		to.namespace, parts = parts[1], parts[2:]
	}
	if len(parts) > 1 {
		to.name, to.subresource = parts[1], strings.Join(parts[2:], "/")
	}
	query := req.URL.Query()
	if watch := query.Get("watch"); query.Has("watch") && to.name == "" && req.Method == http.MethodGet {
		to.watch = to.watch || watch != "0" && !strings.EqualFold(watch, "false")
	}
	to.dryRun = query.Has("dryRun")
	return to, to.subresource == "" || slices.Contains(wholeObject, to.subresource)
}
