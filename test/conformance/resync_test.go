package conformance_test

import (
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

const (
	// resyncPeriod is the least that client-go allows.
	resyncPeriod = time.Second
	resyncWait   = resyncPeriod * 3 / 2
)

var _ = describeSubjects("The resync", func(s *subject) {
	Describe("with a SyncPeriod", Ordered, ContinueOnFailure, func() {
		var t *trial
		var never, eager sync.Map // Of recorders, by kind.
		resyncs := func(recorders *sync.Map, k *kind) int64 {
			r, _ := recorders.Load(k)
			return r.(*recorder).resyncs.Load()
		}
		BeforeAll(func() {
			t = s.newTrial()
			t.options.Cache.SyncPeriod = new(resyncPeriod)
			t.each(func(k *kind) { k.create("a=1") })
			t.start()
			t.each(func(k *kind) {
				k.events.listen(typed)
				never.Store(k, k.newRecorder().listenWithResync(0))
				eager.Store(k, k.newRecorder().listenWithResync(resyncPeriod/50))
			})
		})

		It("repeats each object as an update, but not to a handler whose period is zero", func() {
			t.each(func(k *kind) {
				k.Eventually(k.events.resynced).Should(BeTrue())
				k.Expect(k.events.all()).To(HaveExactElements("initial a=1"))
				k.Consistently(resyncs).WithArguments(&never, k).Should(BeZero())
			})
		})

		It("comes at most once a second", func() {
			t.each(func(k *kind) {
				k.Eventually(resyncs).WithArguments(&eager, k).ShouldNot(BeZero())
				// The period of the other handler is jittered, so it may miss every second round.
				k.expectWhether(want(k, false), func() bool { return resyncs(&eager, k) > 2*k.events.resyncs.Load()+3 }, moment)
			})
		})
	})

	It("follows the shorter period of a handler that is added before the start", func() {
		t := s.newTrial()
		t.build()
		t.each(func(k *kind) {
			k.create("a=1")
			k.events.listenWithResync(resyncPeriod)
		})
		t.start()
		t.each(func(k *kind) {
			k.events.await("initial a=1")
			// A shard puts such a handler on the manager's informer while that starts. Whether its period
			// counts is then a race, which no entry of differences can assert.
			if k.role != outsideRing {
				k.Eventually(k.events.resynced).Should(BeTrue())
			}
		})
	})

	It("ignores the shorter period of a handler that is added to a running informer", func() {
		t := s.newTrial()
		t.each(func(k *kind) { k.create("a=1") })
		t.start()
		t.each(func(k *kind) {
			k.events.listenWithResync(resyncPeriod).await("initial a=1")
			k.expectWhether(want(k, false), k.events.resynced, resyncWait)
		})
	})
})
