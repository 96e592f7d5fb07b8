package fence

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/ringshard/ringshard/internal/kube/apipath"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// raise reports whether there is a version.
func (f *Fence) raise(resource schema.GroupResource, version string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.written == nil {
		f.written = protocol.Versions{}
	}
	f.written.Raise(resource.String(), version)
	return version != ""
}

// Written returns the latest resource version that this process has written to each resource.
func (f *Fence) Written() protocol.Versions {
	f.mu.Lock()
	defer f.mu.Unlock()
	versions := protocol.Versions{}
	maps.Copy(versions, f.written)
	return versions
}

// changing lists the subresources that change their object, and answer with something else.
var changing = []string{"scale", "eviction", "binding"}

// noteWrite takes the answer to a write. It reports false if the barrier needs a resource version for
// that write, and the answer has none: a deletion does not tell its own.
func (f *Fence) noteWrite(req *http.Request, resp *http.Response, to apipath.Target) bool {
	if to.Collection == "" || !to.WholeObject() && !slices.Contains(changing, to.Subresource) || resp.StatusCode/100 != 2 || req.URL.Query().Has("dryRun") {
		return true
	}
	return req.Method != http.MethodDelete && f.raise(to.Resource, versionIn(resp))
}

// unlistable are the answers for what is in no shard's cache.
var unlistable = []int{http.StatusForbidden, http.StatusNotFound, http.StatusMethodNotAllowed}

// notePresent notes the resource version of a list made now, which covers every earlier write. It
// borrows the credentials of the write, and reports whether it succeeded.
func (t transport) notePresent(list *http.Request, to apipath.Target) bool {
	list.Method, list.Body, list.GetBody, list.ContentLength = http.MethodGet, nil, nil, 0
	list.URL.Path, list.URL.RawPath = to.Collection, ""
	list.URL.RawQuery = url.Values{"fieldSelector": {fields.OneTermEqualSelector("metadata.name", cmp.Or(to.Name, "none")).String()}}.Encode()
	list.Header.Set("Accept", runtime.ContentTypeJSON)
	resp, err := t.next.RoundTrip(list)
	return err == nil && (t.raise(to.Resource, versionIn(resp)) || slices.Contains(unlistable, resp.StatusCode))
}

// versionIn returns the resource version of the object or JSON list in a response, or "". It closes the
// body, and leaves one in its place that reads the same.
//
// A write that removes the last finalizer deletes its object, and is answered with the version from before.
func versionIn(resp *http.Response) string {
	body, err := io.ReadAll(resp.Body)
	_ = resp.Body.Close()
	resp.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body), failingReader{cmp.Or(err, io.EOF)}))

	var obj metav1.PartialObjectMetadata
	if message, isProtobuf := bytes.CutPrefix(body, []byte("k8s\x00")); isProtobuf {
		var envelope runtime.Unknown
		if envelope.Unmarshal(message) != nil || envelope.Kind == "Status" || obj.Unmarshal(envelope.Raw) != nil ||
			obj.DeletionTimestamp != nil && len(obj.Finalizers) == 0 {
			return ""
		}
		return obj.ResourceVersion
	}
	var brief struct {
		Metadata struct {
			ResourceVersion, DeletionTimestamp string
			Finalizers                         []string
		}
	}
	if json.Unmarshal(body, &brief) != nil || brief.Metadata.DeletionTimestamp != "" && len(brief.Metadata.Finalizers) == 0 {
		return ""
	}
	return brief.Metadata.ResourceVersion
}

type failingReader struct{ err error }

func (r failingReader) Read([]byte) (int, error) { return 0, r.err }
