package hidelabel

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
)

const (
	acceptMetadata = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
	// fieldManager owns a label that was put back, so that no later apply takes it away.
	fieldManager = "ringshard-shard"
	// maxPatchAttempts bounds the tries of a JSON patch on an object whose labels keep changing.
	maxPatchAttempts = 10
)

// write is one PUT or PATCH.
type write struct {
	*transport
	target
	req  *http.Request
	body []byte
}

// stored is an object's labels as the API server has them.
type stored struct {
	uid             types.UID
	visible, hidden map[string]string
}

// write sends a PUT or a PATCH so that the object keeps its hidden labels.
func (t *transport) write(req *http.Request, to target) (*http.Response, error) {
	body, err := readAll(req.Body, req.ContentLength)
	if _ = req.Body.Close(); err != nil {
		return nil, err
	}
	w := &write{transport: t, target: to, req: req, body: body}
	if req.Method == http.MethodPut {
		return w.put()
	}
	switch patchType := types.PatchType(mediaType(req.Header)); patchType {
	case types.JSONPatchType:
		if touchesLabels(body) {
			return w.withStored(func(s stored) (*http.Response, error) { return w.jsonPatch(s, maxPatchAttempts) })
		}
	case types.MergePatchType, types.StrategicMergePatchType:
		strategic := patchType == types.StrategicMergePatchType
		if strategic && replacesMetadata(body) {
			return w.withStored(w.sendAndRestore)
		}
		if labels, ok := replacementLabels(body, strategic); ok {
			return w.withStored(func(s stored) (*http.Response, error) { return w.send(keepInMergePatch(body, labels, s)) })
		}
	case types.ApplyYAMLPatchType, types.ApplyCBORPatchType:
		// With the last label that has an owner, the API server prunes the whole map, and a label that a
		// webhook set has no owner. To add it to the request would make this field manager its owner.
		meta := metadataOf(jsonFormat{}, body)
		if (meta == nil || len(meta.Labels) == 0) && to.Subresource == "" && t.hider.marked(mark{to.Namespace, to.Name, true}) {
			return w.withStored(w.sendAndRestore)
		}
	}
	return w.send(body)
}

func (w *write) put() (*http.Response, error) {
	f, body := formatOf(w.req.Header), w.body
	var parsed, complete bool
	if f != nil {
		body = f.object(body, func(meta *metav1.ObjectMeta) bool {
			labels := w.hider.recall(meta)
			// Whoever knows a version has read it, and a label on it would have left a mark.
			parsed, complete = true, labels != noLabels || versionOf(meta) != 0 && !w.hider.marked(mark{w.Namespace, w.Name, false})
			if labels == noLabels {
				return false
			}
			for ; labels != noLabels; labels = labels.Value().rest {
				if label := labels.Value(); !metav1.HasLabel(*meta, label.key) {
					metav1.SetMetaDataLabel(meta, label.key, label.value)
				}
			}
			return true
		})
	}
	switch {
	case complete:
		return w.send(body)
	case !parsed:
		return w.withStored(w.sendAndRestore)
	}
	return w.withStored(func(s stored) (*http.Response, error) {
		return w.send(f.object(w.body, func(meta *metav1.ObjectMeta) bool {
			meta.Labels = union(s.hidden, meta.Labels)
			return true
		}))
	})
}

func (w *write) jsonPatch(s stored, attempts int) (*http.Response, error) {
	resp, err := w.send(keepInJSONPatch(w.body, s))
	if err != nil || resp.StatusCode != http.StatusUnprocessableEntity || attempts == 1 {
		return resp, err
	}
	// The API server does not say which operation failed. If the labels changed, it was the added test.
	failure, err := readAndClose(resp.Body)
	if err != nil {
		return nil, err
	}
	return w.withStored(func(now stored) (*http.Response, error) {
		if maps.Equal(now.visible, s.visible) && maps.Equal(now.hidden, s.hidden) {
			resp.Body = io.NopCloser(bytes.NewReader(failure))
			return resp, nil
		}
		return w.jsonPatch(now, attempts-1)
	})
}

// withStored reads the object's labels, and leaves the write to keep if there are hidden ones.
func (w *write) withStored(keep func(stored) (*http.Response, error)) (*http.Response, error) {
	get := w.toObject(http.MethodGet, nil)
	get.Header.Set("Accept", acceptMetadata)
	resp, err := w.next.RoundTrip(get)
	if err != nil || resp.StatusCode == http.StatusTooManyRequests || resp.StatusCode >= http.StatusInternalServerError {
		// This may pass, and the client knows how to try again. Any other refusal must not stop a write
		// that would have worked.
		return resp, err
	}
	doc, err := readAndClose(resp.Body)
	if err != nil {
		return nil, err
	}
	if meta := metadataOf(formatOf(resp.Header), doc); meta != nil {
		if hidden := take(meta); hidden != noLabels {
			return keep(stored{meta.UID, meta.Labels, toMap(hidden)})
		}
	}
	return w.send(w.body)
}

// sendAndRestore sends the write as it is. If that drops a label, the response is that of a patch that puts it back.
func (w *write) sendAndRestore(s stored) (*http.Response, error) {
	resp, err := w.send(w.body)
	if err != nil || !succeeded(resp) || w.dryRun {
		return resp, err
	}
	doc, err := readAndClose(resp.Body)
	if err != nil {
		return nil, err
	}
	if meta := metadataOf(formatOf(resp.Header), doc); meta != nil && meta.UID == s.uid {
		maps.DeleteFunc(s.hidden, func(key, _ string) bool { return metav1.HasLabel(*meta, key) })
		if len(s.hidden) > 0 {
			// The write has happened, so it must not be reported as failed.
			if restored, err := w.restore(s); err == nil {
				doc = restored
			} else {
				klog.FromContext(w.req.Context()).Error(err, "Could not put back the partition label that a write removed", "path", w.req.URL.Path)
			}
		}
	}
	resp.Body = io.NopCloser(bytes.NewReader(doc))
	return resp, nil
}

func (w *write) restore(s stored) ([]byte, error) {
	patch := w.toObject(http.MethodPatch, fmt.Appendf(nil, `{"metadata":{"uid":%s,"labels":%s}}`, marshal(string(s.uid)), marshal(s.hidden)))
	patch.URL.RawQuery = "fieldManager=" + fieldManager
	patch.Header.Set("Content-Type", string(types.MergePatchType))
	resp, err := w.next.RoundTrip(patch)
	if err != nil {
		return nil, err
	}
	doc, err := readAndClose(resp.Body)
	if err == nil && !succeeded(resp) {
		err = errors.New(resp.Status)
	}
	return doc, err
}

func (w *write) send(body []byte) (*http.Response, error) {
	return w.next.RoundTrip(w.withBody(body))
}

func (w *write) withBody(body []byte) *http.Request {
	req := w.req.WithContext(w.req.Context())
	req.Body, req.GetBody, req.ContentLength = http.NoBody, nil, int64(len(body))
	if len(body) > 0 {
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		req.Body, _ = req.GetBody()
	}
	return req
}

// toObject returns a request to the object itself. It has the write's headers, and so its credentials.
func (w *write) toObject(method string, body []byte) *http.Request {
	req := w.withBody(body).Clone(w.req.Context())
	req.Method, req.URL.RawPath, req.URL.RawQuery = method, "", ""
	req.URL.Path = strings.TrimSuffix(req.URL.Path, "/"+w.Subresource)
	req.Header.Del("Content-Type")
	return req
}

func readAndClose(body io.ReadCloser) ([]byte, error) {
	defer func() { _ = body.Close() }()
	return io.ReadAll(body)
}

// readAll allocates once for a body of ordinary size that says how long it is.
func readAll(body io.Reader, length int64) ([]byte, error) {
	if length <= 0 || length > 1<<20 {
		return io.ReadAll(body)
	}
	buffer := bytes.NewBuffer(make([]byte, 0, length+bytes.MinRead))
	_, err := buffer.ReadFrom(body)
	return buffer.Bytes(), err
}

// union prefers the values of b.
func union(a, b map[string]string) map[string]string {
	both := make(map[string]string, len(a)+len(b))
	maps.Copy(both, a)
	maps.Copy(both, b)
	return both
}
