package sharded

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// written has the latest resource version that this process has written to each of the ring's resources.
type written struct {
	mu     sync.Mutex
	latest protocol.Versions
}

// raise reports whether there is a version.
func (w *written) raise(resource, version string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.latest == nil {
		w.latest = protocol.Versions{}
	}
	w.latest.Raise(resource, version)
	return version != ""
}

func (w *written) versions() protocol.Versions {
	w.mu.Lock()
	defer w.mu.Unlock()
	versions := protocol.Versions{}
	maps.Copy(versions, w.latest)
	return versions
}

// target is what a request's path names.
type target struct {
	resource schema.GroupResource
	// collection is the path of the list that has the object.
	collection, name string
}

func targetOf(path string) target {
	parts := strings.Split(path, "/")
	root := slices.IndexFunc(parts, func(part string) bool { return part == "api" || part == "apis" })
	if root < 0 || len(parts) < root+3 {
		return target{}
	}
	var t target
	at := root + 2
	if parts[root] == "apis" {
		t.resource.Group, at = parts[root+1], at+1
	}
	if at+2 < len(parts) && parts[at] == "namespaces" && parts[at+2] != "status" && parts[at+2] != "finalize" {
		at += 2
	}
	if at >= len(parts) {
		return target{}
	}
	t.resource.Resource, t.collection = parts[at], strings.Join(parts[:at+1], "/")
	if at+1 < len(parts) {
		t.name = parts[at+1]
	}
	return t
}

// noteWrite takes the answer to a write. It reports false if the barrier needs a resource version for
// that write, and the answer has none: a deletion does not tell its own.
func (s *Shard) noteWrite(req *http.Request, resp *http.Response, to target) bool {
	ring := s.layouts.Current()
	if ring == nil || !ring.Whole || !ring.Has(to.resource) || resp.StatusCode/100 != 2 || req.URL.Query().Has("dryRun") {
		return true
	}
	return req.Method != http.MethodDelete && s.written.raise(to.resource.String(), versionIn(resp))
}

// notePresent notes the resource version of a list made now, which covers every earlier write. It
// borrows the credentials of the write, and reports whether it succeeded.
func (t fencedTransport) notePresent(list *http.Request, to target) bool {
	list.Method, list.Body, list.GetBody, list.ContentLength = http.MethodGet, nil, nil, 0
	list.URL.Path, list.URL.RawPath = to.collection, ""
	list.URL.RawQuery = url.Values{"fieldSelector": {fields.OneTermEqualSelector("metadata.name", cmp.Or(to.name, "none")).String()}}.Encode()
	list.Header.Set("Accept", runtime.ContentTypeJSON)
	resp, err := t.next.RoundTrip(list)
	// What may not be listed is in no shard's cache.
	return err == nil && (t.shard.written.raise(to.resource.String(), versionIn(resp)) || resp.StatusCode == http.StatusForbidden)
}

// versionIn returns the resource version of the object or JSON list in a response, or "". It closes the
// body, and leaves one in its place that reads the same.
func versionIn(resp *http.Response) string {
	body, err := io.ReadAll(resp.Body)
	_ = resp.Body.Close()
	resp.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body), failingReader{cmp.Or(err, io.EOF)}))

	var obj metav1.PartialObjectMetadata
	if message, isProtobuf := bytes.CutPrefix(body, []byte("k8s\x00")); isProtobuf {
		var envelope runtime.Unknown
		if envelope.Unmarshal(message) != nil || envelope.Kind == "Status" || obj.Unmarshal(envelope.Raw) != nil {
			return ""
		}
		return obj.ResourceVersion
	}
	var brief struct {
		Metadata struct{ ResourceVersion string }
	}
	_ = json.Unmarshal(body, &brief)
	return brief.Metadata.ResourceVersion
}

type failingReader struct{ err error }

func (r failingReader) Read([]byte) (int, error) { return 0, r.err }
