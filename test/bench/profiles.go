package main

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/discovery"

	"github.com/ringshard/ringshard/test/testenv"
)

// profile saves what fetch returns, if profiles were asked for.
func (b *bench) profile(name string, fetch func() ([]byte, error)) error {
	if !b.profiling {
		return nil
	}
	data, err := fetch()
	return errors.Join(err, os.WriteFile(filepath.Join(b.out, name+".pprof"), data, 0o644))
}

func (b *bench) apiProfile(name, param, value string) ([]byte, error) {
	return discovery.NewDiscoveryClientForConfigOrDie(b.cluster.Config).RESTClient().
		Get().AbsPath("/debug/pprof", name).Param(param, value).DoRaw(b.ctx)
}

// collectGarbage has the API server collect now. That takes it seconds when it holds many objects, which
// would else fall on whatever is timed after the benchmark's own lists.
func (b *bench) collectGarbage() { must(b.apiProfile("heap", "gc", "1")) }

// profileCPU starts to profile the API server and the subjects, and returns a function that waits for that.
func (b *bench) profileCPU(what string, seconds int, subjects map[string]*testenv.Manager) (wait func()) {
	path := "/debug/pprof/profile?seconds=" + strconv.Itoa(seconds)
	var group errgroup.Group
	group.Go(func() error {
		return b.profile(what+"-api-server", func() ([]byte, error) { return b.apiProfile("profile", "seconds", strconv.Itoa(seconds)) })
	})
	for name, m := range subjects {
		group.Go(func() error {
			return b.profile(what+"-"+name, func() ([]byte, error) { return m.Fetch(b.ctx, path) })
		})
	}
	return func() { check(group.Wait()) }
}
