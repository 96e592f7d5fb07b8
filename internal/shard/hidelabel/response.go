package hidelabel

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"math"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// filter replaces the body of a response with one that shows no hidden label.
func (h *Hider) filter(resp *http.Response, method string, to target) {
	f := formatOf(resp.Header)
	if f == nil {
		return
	}
	hide := func(deleted bool) editor {
		return func(meta *metav1.ObjectMeta) bool {
			labels := take(meta)
			// A dry run shows labels that the version which it names may not have.
			if labels != noLabels && !to.dryRun {
				// An object may outlive a DELETE, or only have left a watch's selection, so it is marked.
				if h.remember(meta, labels, false); deleted {
					h.Forget(meta.UID)
				}
			}
			return labels != noLabels
		}
	}
	source, length, edit := resp.Body, resp.ContentLength, hide(method == http.MethodDelete)
	body := &filteredBody{Closer: source, next: func() ([]byte, error) {
		doc, err := readAll(source, length)
		return doc, cmp.Or(err, io.EOF)
	}}
	// The request says what is a list, since a custom resource may have a field called items.
	switch {
	case to.Watch:
		editorFor := func(eventType string) editor { return hide(eventType == string(watch.Deleted)) }
		body.next = frames(source, f)
		body.edit = func(frame []byte) []byte { return f.event(frame, editorFor) }
	case to.Name == "" && method != http.MethodPost:
		body.edit = func(doc []byte) []byte { return f.list(doc, edit) }
	default:
		body.edit = func(doc []byte) []byte { return f.object(doc, edit) }
	}
	resp.Body, resp.ContentLength = body, -1
	resp.Header.Del("Content-Length")
}

// frames returns a function that reads one frame, which is valid until the next call.
func frames(source io.Reader, f format) func() ([]byte, error) {
	scanner := bufio.NewScanner(source)
	scanner.Buffer(nil, math.MaxInt32)
	scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		size := f.frameSize(data)
		if size == 0 && atEOF {
			// The client must see a broken stream as broken.
			size = len(data)
		}
		if size == 0 {
			return 0, nil, nil
		}
		return size, data[:size], nil
	})
	return func() ([]byte, error) {
		if !scanner.Scan() {
			return nil, cmp.Or(scanner.Err(), io.EOF)
		}
		return scanner.Bytes(), nil
	}
}

// filteredBody works within Read, so the source's errors reach the client where it expects them, and Close,
// which may come from another goroutine, has only the source to close.
type filteredBody struct {
	io.Closer
	next   func() ([]byte, error)
	edit   func([]byte) []byte
	unread []byte
	err    error
}

func (b *filteredBody) Read(p []byte) (int, error) {
	for len(b.unread) == 0 {
		if b.err != nil {
			return 0, b.err
		}
		if b.unread, b.err = b.next(); bytes.Contains(b.unread, []byte(prefix)) {
			b.unread = b.edit(b.unread)
		}
	}
	n := copy(p, b.unread)
	b.unread = b.unread[n:]
	return n, nil
}
