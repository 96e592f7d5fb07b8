// Package apipath reads what a request to the API server is about from its path.
package apipath

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Target is what a path names.
type Target struct {
	Resource                     schema.GroupResource
	Namespace, Name, Subresource string
	// Collection is the path of the list that has the object.
	Collection string
	// Watch is set for the old form of a watch, which has that word in its path.
	Watch bool
}

// wholeObject lists the subresources that take and return their object. The others have a type of their
// own, or are streams that may hold anything.
var wholeObject = []string{"", "status", "finalize", "approval", "ephemeralcontainers", "resize"}

// WholeObject reports whether requests and answers have objects of the resource itself.
func (t Target) WholeObject() bool { return slices.Contains(wholeObject, t.Subresource) }

// Parse returns false unless the path is that of objects.
func Parse(path string) (t Target, ok bool) {
	all := strings.Split(strings.TrimSuffix(path, "/"), "/")
	parts := all
	// A gateway may serve the API below a path of its own.
	for ; ; parts = parts[1:] {
		if len(parts) < 3 {
			return t, false
		}
		if parts[0] == "api" && parts[1] == "v1" {
			parts = parts[2:]
			break
		}
		if parts[0] == "apis" && len(parts) > 3 {
			t.Resource.Group, parts = parts[1], parts[3:]
			break
		}
	}
	if parts[0] == "watch" && len(parts) > 1 {
		t.Watch, parts = true, parts[1:]
	}
	if parts[0] == "namespaces" && len(parts) > 2 && !slices.Contains(wholeObject, parts[2]) {
		t.Namespace, parts = parts[1], parts[2:]
	}
	t.Resource.Resource, t.Collection = parts[0], strings.Join(all[:len(all)-len(parts)+1], "/")
	if len(parts) > 1 {
		t.Name, t.Subresource = parts[1], strings.Join(parts[2:], "/")
	}
	return t, true
}
