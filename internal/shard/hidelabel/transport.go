package hidelabel

import (
	"context"
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/ringshard/ringshard/internal/kube/apipath"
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
	if !ok || req.Context().Value(showingKey{}) != nil {
		return t.next.RoundTrip(req)
	}
	accept := req.Header.Get("Accept")
	if steered := preferJSON.Replace(accept); steered != accept {
		req = req.Clone(req.Context())
		req.Header.Set("Accept", steered)
	}
	if (req.Method == http.MethodPut || req.Method == http.MethodPatch) && to.Name != "" && req.Body != nil {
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
	apipath.Target
	dryRun bool
}

// targetOf returns false unless the request is for objects.
func targetOf(req *http.Request) (to target, ok bool) {
	to.Target, ok = apipath.Parse(req.URL.Path)
	query := req.URL.Query()
	if watch := query.Get("watch"); query.Has("watch") && to.Name == "" && req.Method == http.MethodGet {
		to.Watch = to.Watch || watch != "0" && !strings.EqualFold(watch, "false")
	}
	to.dryRun = query.Has("dryRun")
	return to, ok && to.WholeObject() && req.Header.Get("Upgrade") == ""
}

type showingKey struct{}

// Showing returns a context whose requests are passed on as they are, for a reader that calls Hide itself.
func Showing(ctx context.Context) context.Context { return context.WithValue(ctx, showingKey{}, true) }
