package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ringshard/ringshard/test/chaos/checker"
)

// mutant is a shard with one safeguard broken, and the faults under which that must be reported.
type mutant struct {
	name string
	// patches has at most one for each file.
	patches []patch
	kinds   []faultKind
	whole   bool
	chores  bool
	want    checker.Kind
}

var mutants = []mutant{{
	name:    "drain",
	patches: []patch{{"internal/shard/holdings/holdings.go", "s.busy() && (s.phase >= draining || h.grant.Fenced)", "s.busy() && h.grant.Fenced"}},
	kinds:   []faultKind{scale, sigterm},
	want:    checker.Overlap,
}, {
	name:    "write-fence",
	patches: []patch{{"internal/shard/fence/fence.go", "case f.Member.Writable():", "case true:"}},
	kinds:   []faultKind{sigstop},
	want:    checker.LateWrite,
}, {
	name:    "fence-deadline",
	patches: []patch{{"internal/shard/membership/machine.go", "deadline() time.Time {", "deadline() time.Time { return m.current.renewed.Add(time.Hour)"}},
	kinds:   []faultKind{cut, blackHole},
	want:    checker.Overlap,
}, {
	name:    "consistent-read",
	patches: []patch{{"internal/shard/shardcache/source.go", "metav1.ListOptions{ResourceVersion: l.resourceVersion,", `metav1.ListOptions{ResourceVersion: "0",`}},
	kinds:   []faultKind{scale, sigterm},
	want:    checker.StaleRead,
}, {
	name: "deletion-check",
	patches: []patch{
		{"internal/shard/locate/objects.go", "	if partial {", "	if partial && false {"},
		{"internal/shard/shardcache/reads.go", "!apierrors.IsNotFound(missed)", "!apierrors.IsNotFound(missed) || true"},
	},
	kinds: []faultKind{shardersDown, scale, sigterm},
	want:  checker.FalseDeletion,
}, {
	name:    "barrier",
	patches: []patch{{"internal/shard/informers/barrier.go", "accounted bool) {", "accounted bool) { return"}},
	kinds:   []faultKind{scale, sigterm},
	whole:   true,
	want:    checker.StaleRead,
}, {
	name: "leader-lock",
	patches: []patch{
		{"internal/shard/sharded/shard.go", "identity.Pools = true,", "identity.Pools = false,"},
		{"internal/shard/election/election.go", "Waiting() error {", "Waiting() error { return nil"},
	},
	kinds: []faultKind{offAndOn},
	want:  checker.Overlap,
}, {
	name:    "queue-age",
	patches: []patch{{"internal/shard/gate/waits.go", "(longest time.Duration) {", "(longest time.Duration) { return 0"}},
	kinds:   []faultKind{saturation},
	want:    checker.WaitedInSilence,
}, {
	name:    "long-reconcile",
	patches: []patch{{"internal/shard/membership/offer.go", "mayDecline := m.opts.Offers &&", "mayDecline := false &&"}},
	chores:  true,
	want:    checker.Cancelled,
}, {
	name:    "retry",
	patches: []patch{{"internal/shard/gate/obstacles.go", "if scope.Partitions.Has(p) {", "if false {"}},
	chores:  true,
	want:    checker.Dropped,
}, {
	name:    "background-work",
	patches: []patch{{"internal/shard/holdings/inspect.go", `find().Of(s.mark); place != ""`, `find().Of(s.mark); false`}},
	chores:  true,
	want:    checker.Overlap,
}}

// huntMutants runs the named mutants, or all, and returns an error if one goes unreported.
func huntMutants(ctx context.Context, opts options, names []string) error {
	var known []string
	for _, m := range mutants {
		known = append(known, m.name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return fmt.Errorf("there is no mutant %q: choose from %v", name, known)
		}
	}
	var errs []error
	for _, m := range mutants {
		if len(names) > 0 && !slices.Contains(names, m.name) || ctx.Err() != nil {
			continue
		}
		if err := m.hunt(ctx, opts); err != nil {
			errs = append(errs, fmt.Errorf("mutant %s: %w", m.name, err))
		}
	}
	return errors.Join(append(errs, ctx.Err())...)
}

// hunt has several tries, since a flaw shows only if a fault meets a reconcile at the right moment.
func (m mutant) hunt(ctx context.Context, opts options) (err error) {
	const tries = 3
	opts.patches, opts.kinds, opts.duration, opts.gap = m.patches, m.kinds, 40*time.Second, 4*time.Second
	if opts.whole, opts.chores, opts.until = m.whole || m.chores, m.chores, m.want; m.chores {
		opts.kinds = unforcedFaults
	}
	for try, reported := 1, false; !reported && err == nil; try++ {
		_, _ = fmt.Fprintf(opts.out, "\nMutant %s, which must be reported as %q: try %d of %d\n", m.name, m.want, try, tries)
		err = run(ctx, opts, func(o outcome) error {
			if reported = o.violationsByKind()[m.want] > 0; !reported && try == tries {
				return fmt.Errorf("no %s was reported", m.want)
			}
			return nil
		})
		opts.seed++
	}
	return err
}

var errReported = errors.New("the violation has been reported")

// endOnViolation spares a mutant the rest of its run. The verdict comes later, from complete journals.
func (w *world) endOnViolation(ctx context.Context) {
	for sleep(ctx, time.Second) {
		records, _ := checker.Load(w.dir) // The verdict fails on the same error.
		if report, _ := w.check(records); (outcome{Report: report}).violationsByKind()[w.until] > 0 {
			w.fail(errReported)
		}
	}
}
