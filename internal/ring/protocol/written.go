package protocol

import (
	"strings"

	"k8s.io/apimachinery/pkg/labels"
)

// MaxWritten is the longest Written that is stored. A longer one is left out, and nothing is accounted for.
const MaxWritten = 4096

// Written has a resource version for each of some resources, as "configmaps=812,deployments.apps=790".
type Written string

// Versions is a parsed Written.
type Versions map[string]string

// Raise keeps the later of two versions of a resource.
func (v Versions) Raise(resource, version string) {
	if Newer(version, v[resource]) {
		v[resource] = version
	}
}

// Written returns the stored form.
func (v Versions) Written() Written { return Written(labels.Set(v).String()) }

// Versions parses w.
func (w Written) Versions() Versions {
	v := Versions{}
	for item := range strings.SplitSeq(string(w), ",") {
		resource, version, _ := strings.Cut(item, "=")
		v.Raise(resource, version)
	}
	return v
}

// Merge returns the later version of each resource.
func (w Written) Merge(other Written) Written {
	v := w.Versions()
	for resource, version := range other.Versions() {
		v.Raise(resource, version)
	}
	return v.Written()
}
