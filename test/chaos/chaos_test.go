package main

import (
	"slices"
	"testing"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/test/chaos/checker"
)

func TestChaos(t *testing.T) {
	logf.SetLogger(logr.Discard())
	RegisterFailHandler(Fail)
	RunSpecs(t, "Chaos")
}

var _ = It("keeps the promises through one basic fault of each kind", func(ctx SpecContext) {
	// This seed evicts shards while the control plane is still whole, and ends with quick faults.
	opts := options{seed: 243, duration: 24 * time.Second, gap: 2 * time.Second, lease: defaultLease, kinds: basicFaults, out: GinkgoWriter}
	Expect(run(ctx, opts, outcome.passed)).To(Succeed())
}, GracePeriod(time.Minute))

var _ = It("draws the same faults from the same seed, with every kind in each round", func() {
	opts := options{seed: 7, duration: time.Duration(2*len(everyFault)) * 5 * time.Second, gap: 5 * time.Second, kinds: everyFault}
	faults := schedule(opts)
	Expect(faults).To(HaveLen(2 * len(everyFault)))
	Expect(schedule(opts)).To(Equal(faults))
	for round := range slices.Chunk(faults, len(everyFault)) {
		var kinds []faultKind
		for _, f := range round {
			kinds = append(kinds, f.kind)
		}
		Expect(kinds).To(ConsistOf(everyFault))
	}
	opts.seed++
	Expect(schedule(opts)).NotTo(Equal(faults))
})

var _ = DescribeTable("a run fails", func(spoil func(*outcome), complaint string) {
	o := outcome{
		Report: checker.Report{Reconciles: 1000, HandOvers: 100}, changes: 100,
		faults: map[faultKind]int{sigkill: 10}, traffic: &traffic{},
	}
	Expect(o.passed()).To(Succeed())
	spoil(&o)
	Expect(o.passed()).To(MatchError(ContainSubstring(complaint)))
},
	Entry("on a violation", func(o *outcome) { o.Violations = make([]checker.Violation, 1) }, "1 violations"),
	Entry("without hand-overs", func(o *outcome) { o.HandOvers = 2 }, "2 hand-overs"),
	Entry("if a compaction expired no watch", func(o *outcome) { o.faults[compaction] = 1 }, "0 410s"),
)

var _ = It("has mutants that fit the source", func() {
	for _, m := range mutants {
		for _, p := range m.patches {
			Expect(p.apply()).Error().NotTo(HaveOccurred())
		}
	}
	Expect(smallSteps.apply()).Error().NotTo(HaveOccurred())
	Expect(patch{file: "go.mod", old: "no such text"}.apply()).Error().To(MatchError(ContainSubstring("0 times")))
})
