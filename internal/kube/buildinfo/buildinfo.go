// Package buildinfo tells which version of Ringshard is in this program, be it Ringshard's own or an
// operator that imports the library.
package buildinfo

import (
	"cmp"
	"runtime"
	"runtime/debug"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

const module = "github.com/ringshard/ringshard"

// stamp is set by the linker in a release and in an image, whose build may have no git repository to ask.
var stamp string

// Version returns a version such as v1.2.3, or "(devel)" for a build from sources of no known version.
var Version = sync.OnceValue(func() string {
	info, _ := debug.ReadBuildInfo()
	return cmp.Or(stamp, versionIn(info), "(devel)")
})

// Program names this program, whatever its version.
var Program = sync.OnceValue(func() (name string) {
	if info, ok := debug.ReadBuildInfo(); ok {
		name = info.Path
		// One that was built from a file has no path of its own, and has its module among these.
		for _, m := range info.Deps {
			if m.Version == "(devel)" {
				name += " " + m.Path
			}
		}
	}
	return name
})

func versionIn(info *debug.BuildInfo) string {
	if info == nil {
		return ""
	}
	for _, m := range append([]*debug.Module{&info.Main}, info.Deps...) {
		if m.Path == module {
			return cmp.Or(m.Replace, m).Version
		}
	}
	return ""
}

func init() {
	metrics.Registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name:        "ringshard_build_info",
		Help:        "Always 1. The labels have the versions of Ringshard and of Go in this process.",
		ConstLabels: prometheus.Labels{"version": Version(), "goversion": runtime.Version()},
	}, func() float64 { return 1 }))
}
