package cli

import (
	"strings"
	"testing"
)

func TestParseTarget(t *testing.T) {
	for _, c := range []struct{ args, resource, name string }{
		{"secret/a", "secret", "a"},
		{"Deploy.Apps|web", "deploy.apps", "web"},
		{" ClusterRole / Team:Admin\r", "clusterrole", "Team:Admin"},
		{args: "secret"}, {args: "secret/"}, {args: "/a"}, {args: "secret/shop/a"}, {args: "secret/a|b"}, {args: "secret/.."}, {args: "cm/a%2f"},
	} {
		resource, name, err := parseTarget(strings.Split(c.args, "|"))
		if resource != c.resource || name != c.name || (err != nil) != (c.name == "") {
			t.Errorf("%q gives %q, %q, %v", c.args, resource, name, err)
		}
	}
}

func FuzzParseTarget(f *testing.F) {
	f.Add("Secret / a")
	f.Fuzz(func(t *testing.T, arg string) {
		resource, name, err := parseTarget([]string{arg})
		if err != nil {
			return
		}
		if again, sameName, err := parseTarget([]string{resource, name}); again != resource || sameName != name || err != nil {
			t.Errorf("%q gives %q and %q, which give %q, %q, %v", arg, resource, name, again, sameName, err)
		}
	})
}
