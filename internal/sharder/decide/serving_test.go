package decide

import (
	"strings"
	"testing"

	"github.com/ringshard/ringshard/internal/ring/protocol"
)

func serves(generation int64, resources ...string) protocol.Serves {
	return protocol.NewServes(generation, resources, nil)
}

func TestServing(t *testing.T) {
	both, one, lacking := serves(1, "x", "y"), serves(1, "x"), protocol.NewServes(1, []string{"x"}, []string{"y"})
	for name, tt := range map[string]struct {
		servers      []server
		reason, says string
	}{
		"nobody holds partitions":       {[]server{{"a", false, both}}, ReasonNoShards, ""},
		"all serve the same":            {[]server{{"a", true, both}, {"b", true, both}}, ReasonServing, ""},
		"one does not say":              {[]server{{"a", true, both}, {"b", true, protocol.Serves{}}}, ReasonServing, ""},
		"a holder lacks a named one":    {[]server{{"a", true, both}, {"b", true, lacking}}, ReasonControllerMissing, ": b (y)."},
		"a standby lacks one":           {[]server{{"a", true, both}, {"b", false, lacking}}, ReasonServing, ""},
		"a holder serves fewer":         {[]server{{"a", false, both}, {"b", true, one}}, ReasonShardsDiffer, ": b (serves 1, and a 2)."},
		"as many, but others":           {[]server{{"a", true, serves(1, "y")}, {"b", true, one}}, ReasonShardsDiffer, "a (serves 1, and b 1), b ("},
		"one has not seen the spec yet": {[]server{{"a", true, serves(2, "x", "y")}, {"b", true, one}}, ReasonServing, ""},
	} {
		if reason, message := serving(tt.servers); reason != tt.reason || !strings.Contains(message, tt.says) {
			t.Errorf("%s: got %s: %s, want %s with %q", name, reason, message, tt.reason, tt.says)
		}
	}
}
