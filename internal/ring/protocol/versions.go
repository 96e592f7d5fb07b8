package protocol

import "k8s.io/apimachinery/pkg/util/resourceversion"

// After reports whether resource version a is known to be later than b.
func After(a, b string) bool {
	if a == "" || b == "" {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order > 0
}

// Reached reports whether resource version a is known to be b or later.
func Reached(a, b string) bool { return a == b || After(a, b) }

// Ordered reports whether a resource version can be compared with others. An aggregated API server's need not.
func Ordered(version string) bool {
	_, err := resourceversion.CompareResourceVersion(version, version)
	return err == nil
}
