// Command bench measures Ringshard, in separate processes on a real control plane, against the same
// controller unsharded and against a bare client. README.md explains each figure.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/test/bench/subject"
	"github.com/ringshard/ringshard/test/testenv"
)

// bench is one run. Its methods panic with a failure, which run turns into an error: no step of a
// measurement can do anything else about one.
type bench struct {
	ctx        context.Context
	cluster    *testenv.Cluster
	repeats    int
	only       *regexp.Regexp
	out        string
	profiling  bool
	apps       []int
	appUpdates int
	began      time.Time
	results    results
	// secrets is how many the cluster has.
	secrets   int
	processes []*testenv.Manager
}

// patience bounds each wait, of which the longest is the labelling of all Secrets.
const patience = 30 * time.Minute

// noisy is how many times more often the figures are measured that one collection or pause can sway.
const noisy = 3

type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func main() {
	var asSubject subject.Flags
	asSubject.Bind(flag.CommandLine)
	pflag.CommandLine.AddGoFlagSet(flag.CommandLine)
	sizes := pflag.IntSlice("sizes", []int{10_000, 100_000}, "Numbers of Secrets, ascending. Some sections run only at the first, or the last.")
	apps := pflag.IntSlice("apps", []int{2000, 20_000}, "Numbers of Apps in the packed sections, ascending.")
	appUpdates := pflag.Int("app-updates", 36_000, "Updates in the section packed-alone. The default is an hour's, at 10 a second.")
	repeats := pflag.Int("repeats", 3, "How often each figure is measured. The noisiest are three times as often.")
	only := pflag.String("only", "", "Run only the sections whose name matches this regular expression.")
	out := pflag.String("out", "bin/bench-results", "Directory for results.json, results.md and the plots.")
	profiling := pflag.Bool("profile", false, "Also write profiles there: a shard's heap, and CPU during creation, labelling, moves and churn.")
	pflag.Parse()

	var err error
	if asSubject.Enabled {
		err = subject.Run(&asSubject)
	} else {
		err = (&bench{repeats: *repeats, out: *out, profiling: *profiling, apps: *apps, appUpdates: *appUpdates, began: time.Now()}).run(*sizes, *only)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b *bench) run(sizes []int, only string) (err error) {
	logf.SetLogger(logr.Discard())
	if b.only, err = regexp.Compile(only); err != nil {
		return fmt.Errorf("--only: %w", err)
	}
	if b.repeats < 1 || len(sizes) == 0 || sizes[0] < 1000 || !slices.IsSorted(sizes) {
		return errors.New("--repeats must be at least 1, and --sizes must ascend from at least 1000")
	}
	if len(b.apps) == 0 || b.apps[0] < 100 || !slices.IsSorted(b.apps) {
		return errors.New("--apps must ascend from at least 100")
	}
	if err := os.MkdirAll(b.out, 0o755); err != nil {
		return err
	}
	// The signals stay caught to the end, so that a second Ctrl-C does not cut the clean-up short.
	b.ctx, _ = signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	if b.cluster, err = testenv.Start(withoutSelfCheck); err != nil {
		return err
	}
	defer func() {
		problem := recover()
		b.killAll()
		// What was measured before a failure is worth keeping.
		err = errors.Join(b.cluster.Stop(), b.results.write(b.out))
		if f, ok := problem.(failure); ok {
			err = errors.Join(f.error, err)
		} else if problem != nil {
			panic(problem)
		}
	}()

	b.describeMachine()
	b.section("embedded-rest", func() { b.withEmbedded((*fleet).embeddedAtRest) })
	b.section("labelling", b.labelling)
	b.section("rings", b.manyRings)
	b.section("shards", b.manyShards)
	b.section("share-create", func() { b.create(sizes[0], v1alpha1.CacheShare) })
	b.section("whole-create", func() { b.create(sizes[0], v1alpha1.CacheWhole) })
	b.section("large-objects", b.largeObjects)
	for i, size := range sizes {
		// The Secrets are made only for a section that runs.
		seeded := func(measure func()) func() { return func() { b.seed(size); measure() } }
		b.section("audit", seeded(b.repeated(b.audit)))
		if slices.ContainsFunc(ringSections, b.only.MatchString) {
			b.seed(size)
			b.measureRing(i == 0)
		}
		if i == 0 {
			b.section("api-server", seeded(b.apiServerCost))
			b.section("hot-share", seeded(b.repeated(func() { b.hotSecrets(v1alpha1.CacheShare) })))
			b.section("hot-whole", seeded(b.repeated(func() { b.hotSecrets(v1alpha1.CacheWhole) })))
			b.section("embedded-failover", seeded(func() { b.withEmbedded((*fleet).embeddedFailover) }))
			b.section("whole-cpu", seeded(b.wholeOverhead))
			b.section("pools", seeded(b.pools))
			b.section("hide-label", seeded(b.hideLabel))
		}
		if i == len(sizes)-1 {
			b.section("whole-moves", seeded(b.wholeMoves))
			b.section("label-all", seeded(b.labelAll))
		}
	}
	if slices.ContainsFunc(packedSections, b.only.MatchString) {
		b.packed(b.apps, b.appUpdates)
	}
	return nil
}

// withoutSelfCheck stops the API server from listing each resource twice every few minutes to compare
// its cache with etcd, which its metrics do not tell from a client's lists.
func withoutSelfCheck(env *envtest.Environment) {
	env.ControlPlane.GetAPIServer().Configure().Append("feature-gates", "DetectCacheInconsistency=false")
}

func (b *bench) progress(format string, args ...any) {
	fmt.Printf("[%5.0f s] %s\n", time.Since(b.began).Seconds(), fmt.Sprintf(format, args...))
}

func (b *bench) section(name string, measure func()) {
	if b.only.MatchString(name) {
		b.progress("Section %s", name)
		measure()
	}
}

func (b *bench) repeated(measure func()) func() {
	return func() {
		for range b.repeats {
			measure()
		}
	}
}

func (b *bench) await(condition func(context.Context) error) {
	check(testenv.Await(b.ctx, patience, condition))
}

// pause lets time pass for a rate to be measured, or for the machine to fall quiet.
func (b *bench) pause(d time.Duration) {
	select {
	case <-time.After(d):
	case <-b.ctx.Done():
		check(b.ctx.Err())
	}
}
