package pool

import (
	"strings"
	"testing"
)

func TestCanonical(t *testing.T) {
	for want, texts := range map[string][]string{
		"":                     {"", "  "},
		"env=sandbox":          {"env=sandbox", " env == sandbox\r\n", "env in ( sandbox )", "env=sandbox,env=sandbox"},
		"env!=prod,tier":       {"tier, env notin (prod)", "env!=prod,tier"},
		"!old,team in (a,b,c)": {"team in (c, a,b), !old"},
	} {
		for _, text := range texts {
			if got, err := Canonical(text); got != want || err != nil {
				t.Errorf("%q: got %q, %v, want %q", text, got, err, want)
			}
		}
	}
	for text, cause := range map[string]string{
		"env: sandbox": "label selector", "'env=sandbox'": "label selector", "env in (a": "label selector",
		"a=b" + longTerms(): "may have 4096",
	} {
		if _, err := Canonical(text); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.40q: got %v, want %q", text, err, cause)
		}
	}
}

func longTerms() (terms string) {
	for n := 1; n < 64; n++ {
		terms += "," + strings.Repeat("k", n) + "=" + strings.Repeat("v", 63)
	}
	return terms
}
