package main

import (
	"context"
	"regexp"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// delays has each fault that holds work up for longer than a ring's patience, and what must then be said.
// The others are hand-overs or do not touch the work, and the rule of the checker covers them.
var delays = []struct {
	fault
	says string
}{
	{fault{kind: sigkill, severity: 1}, `PartitionsUnowned: .* shard-0`},
	{fault{kind: sigstop, pick: 1}, `PartitionsUnowned: .* shard-1`},
	{fault{kind: cut, pick: 2, severity: 0.4}, `PartitionsUnowned: .* shard-2`},
	{fault{kind: blackHole, pick: 3, severity: 0.4}, `PartitionsUnowned: .* shard-3`},
	{fault{kind: throttling, severity: 1}, `(PartitionsUnowned|ShardFenced|WorkWaiting|CacheStuck): .* shard-0`},
	{fault{kind: compaction, severity: 1}, `CacheStuck: .* shard-\d \((Secret|ConfigMap): `},
	{fault{kind: saturation, pick: 1, severity: 0.51}, `WorkWaiting: .* shard-1 \(controller secret(, busy mostly in namespace [-\w]+)?\)`},
	{fault{kind: ringEdit, severity: 0.3}, `(ControllerMissing|UnknownResource): .*secretz`},
	{fault{kind: ringEdit, pick: 2, severity: 0.3}, `ControllerMissing: .*\(configmaps\)`},
	{fault{kind: ringEdit, pick: 3, severity: 0.3}, `PartitionsUnowned: \d+ partitions have no shard`},
	{fault{kind: offAndOn}, `NoShards: `},
	{fault{kind: shardersDown}, `no sharder renews its Lease`},
	{fault{kind: serverRestart}, `the ring cannot be read`},
}

var _ = It("names each fault that delays work, and is green again after it", func(ctx SpecContext) {
	opts := options{seed: 1, gap: time.Second, lease: defaultLease, out: GinkgoWriter}
	opts.script = func(ctx context.Context, w *world) {
		for _, d := range delays {
			Eventually(w.green).WithArguments(ctx).WithTimeout(patience).WithPolling(100*time.Millisecond).MustPassRepeatedly(5).Should(Succeed(), "before %s", d.kind)
			said := map[string]bool{}
			during, over := context.WithCancel(ctx)
			var looking sync.WaitGroup
			looking.Go(func() {
				for sleep(during, 100*time.Millisecond) {
					if err := w.green(ctx); err != nil {
						said[err.Error()] = true
					}
				}
			})
			err := w.apply(ctx, d.fault, func(format string, args ...any) { w.log.Printf(string(d.kind)+" "+format, args...) })
			over()
			looking.Wait()
			Expect(err).NotTo(HaveOccurred())
			Expect(said).To(HaveKey(Satisfy(regexp.MustCompile(d.says).MatchString)), "%s must be named as %s", d.kind, d.says)
		}
		Eventually(w.green).WithArguments(ctx).WithTimeout(patience).Should(Succeed())
	}
	Expect(run(ctx, opts, outcome.passed)).To(Succeed())
}, GracePeriod(time.Minute))
