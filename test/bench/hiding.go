package main

import (
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/google/pprof/profile"
	"golang.org/x/sync/errgroup"

	"github.com/ringshard/ringshard/internal/shard/hidelabel"
	"github.com/ringshard/ringshard/test/testenv"
)

// samplesPerRepeat gives three repeats a standard error of under 0.4 % at a share of 2 %.
const samplesPerRepeat = 500

// hideLabel takes the share from profiles of one shard, since two runs differ by more than it is.
func (b *bench) hideLabel() {
	f, sharder := b.newFleet(), b.startRing(newRing(ringName, namespace))
	shard := f.shards[f.add()]
	f.settle()
	var hiding, all float64
	for all < float64(samplesPerRepeat*b.repeats) {
		inHiding, inAll := countHiding(b.profileChurn(shard))
		hiding, all = hiding+float64(inHiding), all+float64(inAll)
		b.progress("  %.0f of %.0f samples", hiding, all)
	}
	if hiding == 0 {
		check(errors.New("no sample of the profiles is in the code that hides the label"))
	}
	share := hiding / all
	b.record(hidingShare, 100*share)
	b.record(hidingError, 100*math.Sqrt(share*(1-share)/all))
	f.stop()
	b.retire(sharder)
}

// profileChurn profiles a minute in which each reconcile updates a ConfigMap.
func (b *bench) profileChurn(shard *testenv.Manager) *profile.Profile {
	var data []byte
	var fetching errgroup.Group
	fetching.Go(func() (err error) {
		data, err = shard.Fetch(b.ctx, "/debug/pprof/profile?seconds=60")
		return err
	})
	b.churn(12_000)
	check(fetching.Wait())
	check(b.profile("churn-shard", func() ([]byte, error) { return data, nil }))
	return must(profile.ParseData(data))
}

// countHiding leaves out the collector's background work, which no stack ties to its cause.
func countHiding(p *profile.Profile) (hiding, all int64) {
	for _, sample := range p.Sample {
		var stack []string
		for _, location := range sample.Location {
			for _, line := range location.Line {
				stack = append(stack, line.Function.Name)
			}
		}
		if slices.Contains(stack, "runtime.gcBgMarkWorker") {
			continue
		}
		if all += sample.Value[0]; isHiding(stack) {
			hiding += sample.Value[0]
		}
	}
	return hiding, all
}

var hidingPackage = reflect.TypeFor[hidelabel.Hider]().PkgPath() + "."

// isHiding takes a stack from its leaf. All that the package calls counts, except for sending a request
// and reading its response, which a client does without it too.
func isHiding(stack []string) bool {
	for _, function := range stack {
		inHTTP := strings.HasPrefix(function, "net/http") || strings.HasPrefix(function, "golang.org/x/net/http2.")
		switch {
		case strings.HasPrefix(function, hidingPackage):
			return true
		case strings.HasSuffix(function, ".RoundTrip"), inHTTP && (strings.HasSuffix(function, ".Read") || strings.HasSuffix(function, ".Close")):
			return false
		}
	}
	return false
}
