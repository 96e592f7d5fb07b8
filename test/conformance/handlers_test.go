package conformance_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/ringshard/ringshard/internal/shard/locality"
)

// moment is how long a spec watches for something that would happen at once.
const moment = 300 * time.Millisecond

var _ = describeSubjects("The event handlers", func(s *subject) {
	It("of Watches hear of each change once", func() {
		t := s.newTrial()
		t.start()
		t.ctx = locality.With(t.ctx, locality.Local{})
		t.each(func(k *kind) {
			k.Eventually(k.events.listen(typed).registration.HasSynced).Should(BeTrue())
			k.create("a=1")
			k.Eventually(k.events.all).Should(HaveLen(want(k, 1)))
			k.Consistently(k.events.all).Should(And(HaveLen(want(k, 1)), HaveEach("add a=1")))
		})
	})

	It("get the initial list, and then every change in order", func() {
		t := s.newTrial()
		t.build()
		t.each(func(k *kind) {
			k.create("a=1")
			k.events.listen(typed)
			k.Expect(k.events.informer.HasSynced()).To(BeFalse())
			k.Expect(k.events.registration.HasSynced()).To(BeFalse())
		})
		t.start()
		t.each(func(k *kind) {
			k.Eventually(k.events.informer.HasSyncedChecker().Done()).Should(BeClosed())
			k.Expect(k.events.informer.HasSynced()).To(BeTrue())
			k.events.await("initial a=1")
			k.create("b=1")
			k.set("b", "2")
			k.set("a", "2")
			k.remove("b")
			k.create("b=3")
			k.events.await("initial a=1", "add b=1", "update b=1 to b=2", "update a=1 to a=2", "delete b=2", "add b=3")
			k.Expect(k.events.resynced()).To(BeFalse())
			k.Expect(k.events.informer.IsStopped()).To(BeFalse())
		})

		By("refusing a handler once the manager has stopped")
		t.stop()
		t.each(func(k *kind) {
			k.Eventually(k.events.informer.IsStopped).Should(BeTrue())
			k.Expect(k.events.informer.AddEventHandler(k.newRecorder())).Error().To(MatchError(ContainSubstring("stopped")))
		})
	})

	It("that are added before the start have synced only when they have handled the initial list", func() {
		t := s.newTrial()
		t.build()
		t.each(func(k *kind) {
			k.create("a=1")
			k.events.blocking().listen(typed)
		})
		t.launch()
		t.each(func(k *kind) {
			k.events.await("initial a=1")
			k.expectWhether(want(k, false), k.events.registration.HasSynced, moment)
			k.events.release()
			k.Eventually(k.events.registration.HasSynced).Should(BeTrue())
		})
	})

	Describe("on a running informer", Ordered, ContinueOnFailure, func() {
		var t *trial
		BeforeAll(func() {
			t = s.newTrial()
			t.each(func(k *kind) { k.create("a=1", "b=1", "c=1", "d=1", "e=1", "f=1") })
			t.start()
		})
		// change makes an event that leaves the objects as they were.
		change := func(k *kind, name string) {
			k.create(name + "=1")
			k.remove(name)
		}

		It("get what is cached as an initial list, in every form", func() {
			t.each(func(k *kind) {
				for _, f := range []form{typed, asUnstructured, asMetadata} {
					k.Eventually(k.newRecorder().listen(f).all).Should(ConsistOf(
						"initial a=1", "initial b=1", "initial c=1", "initial d=1", "initial e=1", "initial f=1"))
				}
			})
		})

		It("can be added by kind", func() {
			t.each(func(k *kind) {
				informer, err := k.cache.GetInformerForKind(k.ctx, k.gvk)
				k.Expect(err).NotTo(HaveOccurred())
				r := k.newRecorder()
				k.Expect(informer.AddEventHandler(r)).NotTo(BeNil())
				k.Eventually(r.all).Should(HaveLen(6))
			})
		})

		It("have synced only when they have handled the initial list", func() {
			t.each(func(k *kind) {
				r := k.newRecorder().blocking().listen(typed)
				k.Eventually(r.all).Should(HaveLen(1))
				k.Consistently(r.registration.HasSynced).Should(BeFalse())
				r.release()
				k.Eventually(r.registration.HasSyncedChecker().Done()).Should(BeClosed())
				k.Expect(r.registration.HasSynced()).To(BeTrue())
				k.Expect(r.all()).To(HaveLen(6))
			})
		})

		It("get nothing that was still queued when they were removed", func() {
			t.each(func(k *kind) {
				r := k.newRecorder().blocking().listen(typed)
				k.Eventually(r.all).Should(HaveLen(1))
				k.Expect(r.informer.RemoveEventHandler(r.registration)).To(Succeed())
				r.release()
				// client-go can let an event slip through, so only the whole list proves anything.
				k.expectWhether(want(k, false), func() bool { return len(r.all()) == 6 }, moment)
			})
		})

		It("get no later event once they are removed", func() {
			t.each(func(k *kind) {
				removed, kept := k.newRecorder().listen(typed), k.newRecorder().listen(typed)
				k.Eventually(removed.registration.HasSynced).Should(BeTrue())
				k.Expect(removed.informer.RemoveEventHandler(removed.registration)).To(Succeed())
				k.Expect(removed.informer.RemoveEventHandler(removed.registration)).To(Succeed())
				k.Expect(removed.informer.RemoveEventHandler(nil)).NotTo(Succeed())
				change(k, "later")
				k.Eventually(kept.all).Should(ContainElement("delete later=1"))
				k.Consistently(removed.all).Should(HaveLen(6))
			})
		})

		It("do not hold each other up", func() {
			t.each(func(k *kind) {
				slow, quick := k.newRecorder().blocking().listen(typed), k.newRecorder().listen(typed)
				change(k, "queued")
				k.Eventually(quick.all).Should(ContainElement("delete queued=1"))
				k.Eventually(slow.all).Should(HaveLen(1))
				slow.release()
				k.Eventually(slow.all).Should(ConsistOf(quick.all()))
			})
		})

		It("can reach client-go's informer, and so its store", func() {
			t.each(func(k *kind) {
				_, ok := k.informer(typed).(toolscache.SharedIndexInformer)
				k.Expect(ok).To(Equal(want(k, true)))
			})
		})
	})

	It("learn what a watch has missed, and of a deletion by a tombstone", func() {
		t := s.newTrial()
		t.each(func(k *kind) { k.create("changed=1", "deleted=1", "replaced=1", "same=1") })
		t.start()
		t.each(func(k *kind) { k.Eventually(k.events.listen(typed).all).Should(HaveLen(4)) })
		t.link.losingEvents(func() {
			t.each(func(k *kind) {
				k.set("changed", "2")
				k.set("deleted", "2")
				k.remove("deleted")
				k.remove("replaced")
				k.create("new=1", "replaced=2")
			})
		})
		t.each(func(k *kind) {
			k.Eventually(func() []string { return k.events.all()[4:] }).Should(ConsistOf(
				"update changed=1 to changed=2", "tombstone "+k.key("deleted").String()+" of deleted=1",
				"add new=1", "replace replaced=1 by replaced=2"))
			k.awaitList("changed=2 new=1 replaced=2 same=1")
			// The object that stayed the same comes as a resync.
			k.expectWhether(want(k, true), k.events.resynced, moment)
		})
	})
})
