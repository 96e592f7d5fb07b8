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

// profileCPU starts to profile the API server and the subjects, and returns a function that waits for that.
func (b *bench) profileCPU(what string, seconds int, subjects map[string]*testenv.Manager) (wait func()) {
	const path = "/debug/pprof/profile"
	var group errgroup.Group
	group.Go(func() error {
		return b.profile(what+"-api-server", func() ([]byte, error) {
			return discovery.NewDiscoveryClientForConfigOrDie(b.cluster.Config).RESTClient().
				Get().AbsPath(path).Param("seconds", strconv.Itoa(seconds)).DoRaw(b.ctx)
		})
	})
	for name, m := range subjects {
		group.Go(func() error {
			return b.profile(what+"-"+name, func() ([]byte, error) { return m.Fetch(b.ctx, path+"?seconds="+strconv.Itoa(seconds)) })
		})
	}
	return func() { check(group.Wait()) }
}
