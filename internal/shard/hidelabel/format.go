package hidelabel

import (
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// editor is shown an object's namespace, name, UID, resourceVersion and labels, and says whether it
// changed the labels.
type editor func(*metav1.ObjectMeta) bool

// format edits the labels of encoded objects, and keeps every other byte. It never changes its input,
// and leaves what it cannot parse for the real decoder to complain of.
type format interface {
	object(doc []byte, edit editor) []byte
	list(doc []byte, edit editor) []byte
	// event edits one frame of a watch, with the editor for the event's type.
	event(frame []byte, editorFor func(eventType string) editor) []byte
	// frameSize returns the length of the first frame of a watch, or 0 if it is not complete.
	frameSize(data []byte) int
}

func mediaType(header http.Header) string {
	name, _, _ := strings.Cut(header.Get("Content-Type"), ";")
	return strings.TrimSpace(name)
}

// formatOf returns nil for a body that is neither plain JSON nor plain protobuf.
func formatOf(header http.Header) format {
	if header.Get("Content-Encoding") == "" {
		switch mediaType(header) {
		case runtime.ContentTypeJSON:
			return jsonFormat{}
		case runtime.ContentTypeProtobuf:
			return protobufFormat{}
		}
	}
	return nil
}

// metadataOf returns nil if the format is nil or the document is not an object.
func metadataOf(f format, doc []byte) (meta *metav1.ObjectMeta) {
	if f != nil {
		f.object(doc, func(m *metav1.ObjectMeta) bool {
			meta = m
			return false
		})
	}
	return meta
}
