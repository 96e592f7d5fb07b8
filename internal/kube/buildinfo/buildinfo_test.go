package buildinfo

import (
	"runtime/debug"
	"testing"
)

func TestVersionIsRingshardsAndNotTheOperators(t *testing.T) {
	operator := func(ringshard debug.Module) *debug.BuildInfo {
		return &debug.BuildInfo{
			Main: debug.Module{Path: "example.com/operator", Version: "v9.0.0"},
			Deps: []*debug.Module{{Path: module + "-extras", Version: "v8.0.0"}, &ringshard},
		}
	}
	for name, c := range map[string]struct {
		info *debug.BuildInfo
		want string
	}{
		"go install":         {&debug.BuildInfo{Main: debug.Module{Path: module, Version: "v1.2.3"}}, "v1.2.3"},
		"imported":           {operator(debug.Module{Path: module, Version: "v1.2.3"}), "v1.2.3"},
		"replaced by a fork": {operator(debug.Module{Path: module, Version: "v1.2.3", Replace: &debug.Module{Path: "example.com/fork", Version: "v1.2.4"}}), "v1.2.4"},
		"replaced by a path": {operator(debug.Module{Path: module, Version: "v1.2.3", Replace: &debug.Module{Path: "../ringshard"}}), ""},
		"no information":     {nil, ""},
	} {
		if got := versionIn(c.info); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
