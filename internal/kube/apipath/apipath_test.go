package apipath

import (
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	for path, want := range map[string]string{
		"/api/v1/namespaces/n/secrets":                       "secrets|/api/v1/namespaces/n/secrets|n||",
		"/api/v1/namespaces/n/pods/p/eviction":               "pods|/api/v1/namespaces/n/pods|n|p|eviction",
		"/api/v1/namespaces/":                                "namespaces|/api/v1/namespaces|||",
		"/api/v1/namespaces/n":                               "namespaces|/api/v1/namespaces||n|",
		"/api/v1/namespaces/n/finalize":                      "namespaces|/api/v1/namespaces||n|finalize",
		"/api/v1/nodes/api/status":                           "nodes|/api/v1/nodes||api|status",
		"/prefix/apis/apps/v1/namespaces/apis/deployments/d": "deployments.apps|/prefix/apis/apps/v1/namespaces/apis/deployments|apis|d|",
		"/apis/apps/v1":                                      "",
		"/healthz":                                           "",
	} {
		var got string
		if to, ok := Parse(path); ok {
			got = strings.Join([]string{to.Resource.String(), to.Collection, to.Namespace, to.Name, to.Subresource}, "|")
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}
