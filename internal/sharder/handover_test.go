package sharder_test

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/shard/membership"
)

const moment = 400 * time.Millisecond

var _ = Describe("A graceful hand-over", func() {
	It("moves only the newcomer's share, and tells of it", func() {
		r := newRing(1024)
		Eventually(r.status).Should(HavePrefix("0/0 NoShards: 1024 of 1024 partitions are unowned (0-1023)."))
		old := []*shard{r.start("shard-1", long), r.start("shard-11", long), r.start("shard-111", long)}
		expectShares(old, 342, 341, 341)
		gains := func() int { return old[0].gains() + old[1].gains() + old[2].gains() }
		before := gains()

		newcomer := r.start("shard-2", long)
		expectShares(append(old, newcomer), 256, 256, 256, 256)
		Expect(gains()).To(Equal(before))
		Expect(newcomer.gains()).To(Equal(256))
		Eventually(r.status).Should(HavePrefix("4/4 Balanced"))
		Expect(r.metrics()).To(And(
			HaveKeyWithValue("ringshard_ring_partitions_held", 1024.0),
			HaveKeyWithValue("ringshard_ring_partitions_unowned", 0.0),
			HaveKeyWithValue("ringshard_ring_handover_duration_seconds", BeNumerically(">", 0))))

		left := time.Now()
		newcomer.leave()
		expectShares(old, 342, 341, 341)
		AddReportEntry("from the stop to the new grants", time.Since(left))
		Eventually(r.events).Should(ContainElements("ShardJoined: Shard shard-2 joined", HavePrefix("ShardLeft: Shard shard-2 ")))
		Eventually(func() error { _, err := fetch(r.lease("shard-2")); return err }).Should(MatchError(ContainSubstring("not found")))
	})

	It("holds back only the partition of a slow reconcile, and lets its shard write while it stops", func() {
		r := newRing(8)
		a := r.start("a", long)
		expectShares([]*shard{a}, 8)
		a.work(partition.Of(7))
		b := r.start("b", long)
		Eventually(b.open).Should(Equal(partition.Of(4, 5, 6)))
		Eventually(r.status).Should(Equal("2/2 HandingOver: 1 partitions are moving, and wait for a report from: a."))
		Expect(r.metrics()).To(HaveKeyWithValue("ringshard_ring_oldest_handover_seconds", BeNumerically(">", 0)))

		a.stop()
		Eventually(b.open).Should(Equal(partition.First(7)))
		Consistently(a.Writable, moment).Should(BeTrue())
		a.work(partition.Set{})
		Eventually(a.done).Should(Receive(Succeed()))
		Expect(a.Writable()).To(BeFalse())
		Eventually(b.count).Should(Equal(8))
	})

	It("moves others in place of the partitions that a shard declines, and those once they are quiet", func() {
		r := newRing(8)
		a := r.startWith("shard", membership.Options{Name: "a", LeaseDuration: long, DrainTimeout: moment, Offers: true})
		expectShares([]*shard{a}, 8)
		a.work(partition.Of(6, 7))
		b := r.start("b", long)
		Eventually(b.open).Should(Equal(partition.Of(2, 3, 4, 5)))
		Eventually(r.status).Should(And(HavePrefix("2/2 Balanced"), ContainSubstring("(2 on a). On a: 1 has a loop from main.go:42; 1 has a retry. Deleting")))
		Expect(r.metrics()).To(And(HaveKeyWithValue("ringshard_ring_partitions_pinned", 2.0), HaveKeyWithValue("ringshard_ring_oldest_handover_seconds", 0.0)))

		drain := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"annotations":{"ringshard.dev/drained":"a"}}}`))
		Expect(cluster.Client.Patch(context.Background(), r.object(), drain)).To(Succeed())
		Eventually(r.status).Should(HavePrefix("1/2 Pinned: 2 partitions should move"))
		Expect(a.open()).To(Equal(partition.Of(6, 7)))
		Expect(a.cancelled()).To(BeZero())
		a.work(partition.Set{})
		Eventually(b.count).Should(Equal(8))
	})

	It("moves each partition once in a rolling update", func() {
		r := newRing(64)
		old := []*shard{r.start("old-a", long), r.start("old-b", long), r.start("old-c", long)}
		expectShares(old, 22, 21, 21)
		Expect(cluster.Client.Patch(context.Background(), r.object(), client.RawPatch(types.MergePatchType, []byte(`{"spec":{"rebalanceDelay":"1h"}}`)))).To(Succeed())
		Eventually(func() (int64, error) {
			obj, err := fetch(r.object())
			return obj.Status.Conditions[0].ObservedGeneration, err
		}).Should(BeEquivalentTo(2))

		for _, leaver := range old {
			share := leaver.open()
			newcomer := r.start("new"+leaver.name, long)
			Eventually(r.status).Should(And(HavePrefix("4/4 RebalanceDelayed"), ContainSubstring(newcomer.name)))
			Expect(newcomer.count()).To(BeZero())
			leaver.leave()
			Eventually(newcomer.open).Should(Equal(share))
			Eventually(r.status).Should(HavePrefix("3/3 Balanced"))
			Expect(newcomer.gains()).To(Equal(share.Len()))
		}
	})

	It("keeps a partition with a write in doubt for a while", func() {
		r := newRing(2)
		a := r.startWith("shard", membership.Options{Name: "a", LeaseDuration: short, DrainTimeout: time.Millisecond})
		expectShares([]*shard{a}, 2)
		doubted := time.Now()
		a.WriteInDoubt(partition.Of(1))
		b := r.start("b", long)
		a.leave()
		Expect(time.Since(doubted)).To(BeNumerically(">=", short/3))
		Eventually(b.count).Should(Equal(2))
	})

	It("cancels work that hangs, then gives up without releasing", func() {
		r := newRing(2)
		a := r.startWith("shard", membership.Options{Name: "a", LeaseDuration: short, DrainTimeout: moment})
		expectShares([]*shard{a}, 2)
		a.work(partition.Of(1))
		b := r.start("b", long)
		Eventually(a.done).Should(Receive(MatchError(ContainSubstring("work in partitions 1 has not ended"))))
		Expect(a.cancelled()).To(Equal(partition.Of(1)))
		Expect(a.Writable()).To(BeFalse())
		Eventually(b.count).Should(Equal(2))
		Eventually(r.events).Should(ContainElement(HavePrefix("ShardDied: Shard a ")))
	})

	It("has a second process of one name stand by, and take over", func() {
		r := newRing(8)
		first, other := r.start("a", short), r.start("b", long)
		expectShares([]*shard{first, other}, 4, 4)
		second := r.start("a", short)
		Eventually(second.Ready).Should(Succeed())
		Consistently(second.count, moment).Should(BeZero())
		Expect(second.Writable()).To(BeFalse())
		first.leave()
		expectShares([]*shard{second, other}, 4, 4)
	})

	It("keeps the same name apart in two rings of one namespace", func() {
		one, two := newRing(4), planRing(6)
		two.spec.LeaseNamespace = one.name
		create(two.object())
		a, b := one.start("a", long), two.start("a", long)
		expectShares([]*shard{a, b}, 4, 6)
		a.leave()
		Eventually(one.status).Should(HavePrefix("0/0 NoShards"))
		Expect(b.count()).To(Equal(6))
	})

	It("scales from too few shards to more than there are partitions, to zero and back", func() {
		r := planRing(3)
		r.spec.MaxPartitionsPerShard = new(int32(2))
		create(r.object())
		shards := []*shard{r.start("a", long)}
		Eventually(r.status).Should(HavePrefix("1/1 TooFewShards: 1 of 3 partitions are unowned (2). With maxPartitionsPerShard 2 the ring needs 2 shards"))
		shards = append(shards, r.start("b", long), r.start("c", long), r.start("d", long))
		Eventually(r.status).Should(HavePrefix("4/4 Balanced"))
		expectShares(shards, 1, 1, 1, 0)
		for _, s := range shards {
			s.leave()
		}
		Eventually(r.status).Should(HavePrefix("0/0 NoShards: 3 of 3"))
		expectShares([]*shard{r.start("a", long), r.start("b", long)}, 2, 1)
	})

	It("says what a shard waits for", func() {
		r := planRing(4)
		a := r.start("a", long)
		Eventually(a.Ready).Should(MatchError(ContainSubstring("ControllerRing " + r.name + " does not exist")))
		denied := r.startWith("nobody", membership.Options{Name: "b"})
		Eventually(denied.Ready).Should(MatchError(ContainSubstring("a shard needs list and watch on controllerrings")))
		create(r.object())
		Eventually(a.count).Should(Equal(4))
		Eventually(a.Ready).Should(Succeed())
	})
})
