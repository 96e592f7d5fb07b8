package sharder_test

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// forge creates a Lease as a shard would, after edit has changed it, and renews it until the spec ends.
func (r *ring) forge(shard string, report protocol.Report, edit func(*coordinationv1.Lease)) {
	obj := r.lease(shard)
	lease := protocol.Lease{Namespace: obj.Namespace, Name: obj.Name, Ring: r.name, Shard: shard, Holder: "forged", Duration: short, Report: report}
	lease.WriteTo(obj)
	edit(obj)
	create(obj)
	ctx, cancel := context.WithCancel(context.Background())
	DeferCleanup(cancel)
	go func() {
		for ticks := time.Tick(short / 5); ctx.Err() == nil; <-ticks {
			now := time.Now().UTC().Format("2006-01-02T15:04:05.000000Z")
			// This fails once the Lease has been removed.
			_ = cluster.Client.Patch(ctx, obj, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"renewTime":"`+now+`"}}`)))
		}
	}()
}

var _ = Describe("A ring under faults", func() {
	It("fences a shard that is cut off, regrants, and takes it back without a restart", func() {
		r := newRing(8)
		a, b := r.start("a", short), r.start("b", long)
		expectShares([]*shard{a, b}, 4, 4)
		share := a.open()
		a.work(share)
		cut := time.Now()
		a.cut()
		Eventually(a.cancelled).Should(Equal(share))
		Expect(a.Writable()).To(BeFalse())
		Eventually(a.Ready).Should(MatchError(ContainSubstring("fenced")))
		Eventually(b.count).Should(Equal(8))
		AddReportEntry("from the cut to the new grant, with a lease of 3s", time.Since(cut))
		Eventually(r.events).Should(ContainElement(HavePrefix("ShardDied: Shard a ")))
		Expect(r.metrics()).To(HaveKeyWithValue("ringshard_shard_fences_total", BeNumerically(">=", 1)))

		a.mend()
		Consistently(a.count, moment).Should(BeZero(), "it must not join while work is running")
		a.work(partition.Set{})
		expectShares([]*shard{a, b}, 4, 4)
	})

	It("resumes after a fence with no sharder, and a new sharder moves nothing", func() {
		r := newRing(8)
		a, b := r.start("a", short), r.start("b", long)
		expectShares([]*shard{a, b}, 4, 4)
		Eventually(r.status).Should(HavePrefix("2/2 Balanced"))
		share, gains := a.open(), a.gains()
		stopSharder()
		a.cut()
		Eventually(a.count).Should(BeZero())
		a.mend()
		Eventually(a.open).Should(Equal(share))
		Expect(a.Writable()).To(BeTrue())

		startSharder()
		r.start("c", long)
		Eventually(r.status).Should(HavePrefix("3/3 Balanced"))
		Expect(a.gains()).To(Equal(gains))
	})

	It("evicts nobody after the API server was away for longer than the lease duration", func() {
		r := newRing(9)
		const lease = 2 * short // Leaves a slow machine time to renew.
		shards := []*shard{r.start("a", lease), r.start("b", lease), r.start("c", lease)}
		expectShares(shards, 3, 3, 3)
		Eventually(r.status).Should(HavePrefix("3/3 Balanced"))
		before, err := r.table()
		Expect(err).NotTo(HaveOccurred())

		sharderLink.cut()
		// Its informers may be backing off for a long time, which would slow the next spec.
		DeferCleanup(func() { stopSharder(); startSharder() })
		for _, s := range shards {
			s.cut()
		}
		Consistently(r.table, lease+time.Second).Should(Equal(before))
		expectShares(shards, 0, 0, 0)
		sharderLink.mend()
		Consistently(r.table, time.Second).Should(Equal(before))
		for _, s := range shards {
			s.mend()
		}
		expectShares(shards, 3, 3, 3)
		Consistently(r.table, lease/2).Should(Equal(before))
		Eventually(r.status).Should(HavePrefix("3/3 Balanced"))
	})

	It("waits out a deleted Lease, also when the table goes with it and the sharder restarts", func() {
		r := newRing(8)
		a, b := r.start("a", short), r.start("b", short)
		expectShares([]*shard{a, b}, 4, 4)
		a.cut()
		deleted := time.Now()
		remove(r.lease("a"))
		Eventually(b.count).Should(Equal(8))
		Expect(time.Since(deleted)).To(BeNumerically(">=", short))
		Eventually(r.events).Should(ContainElement(HavePrefix("ShardLeaseLost: Shard a ")))

		stopSharder()
		b.cut()
		deleted = time.Now()
		remove(r.lease("b"))
		table, err := r.table()
		Expect(err).NotTo(HaveOccurred())
		remove(table)
		a.mend()
		startSharder()
		Eventually(a.count).Should(Equal(8))
		Expect(time.Since(deleted)).To(BeNumerically(">=", short))
	})

	It("removes the table with its ring, and grants under a new ring only once the old work has ended", func() {
		r := newRing(8)
		a, b := r.start("a", long), r.start("b", long)
		expectShares([]*shard{a, b}, 4, 4)
		a.work(a.open())
		remove(r.object())
		expectShares([]*shard{a, b}, 0, 0)
		Eventually(func() error { _, err := r.table(); return err }).Should(MatchError(ContainSubstring("not found")))
		Eventually(r.metrics).ShouldNot(HaveKey(HavePrefix("ringshard_ring_")))
		// A Lease that is replaced before the sharder has seen it end is waited out.
		Eventually(func() bool {
			lease, err := fetch(r.lease("b"))
			return apierrors.IsNotFound(err) || err == nil && ptr.Deref(lease.Spec.HolderIdentity, "") == ""
		}).Should(BeTrue())

		r.spec.Partitions = 6
		create(r.object())
		Eventually(r.status).Should(And(ContainSubstring("Settling: 6 of 6 partitions are unowned"), HaveSuffix("earlier one: a.")))
		Consistently(b.count, moment).Should(BeZero())
		a.work(partition.Set{})
		expectShares([]*shard{a, b}, 3, 3)
	})

	It("evicts a shard that renews but never reports, and then waits out its Lease", func() {
		r := newRing(8)
		Eventually(r.status).Should(HavePrefix("0/0 NoShards"))
		table, err := r.table()
		Expect(err).NotTo(HaveOccurred())
		joined := time.Now()
		r.forge("mute", protocol.Report{Table: table.UID, Generation: 1, DrainSeconds: 1}, func(*coordinationv1.Lease) {})
		Eventually(r.status).Should(HavePrefix("1/1 HandingOver"))
		a := r.start("a", long)
		Eventually(a.count).Should(Equal(8))
		Expect(time.Since(joined)).To(BeNumerically(">=", 2*time.Second+2*short))
		Eventually(r.events).Should(ContainElement(HavePrefix("ShardEvicted: Shard mute ")))
	})

	It("is not harmed by a Lease that is garbled or in the wrong namespace", func() {
		r := planRing(8)
		r.forge("garbled", protocol.Report{}, func(l *coordinationv1.Lease) { l.Annotations[protocol.AnnotationReport] = "{" })
		r.forge("a", protocol.Report{DrainSeconds: 1}, func(l *coordinationv1.Lease) { l.Namespace = "default" })
		create(r.object())
		expectShares([]*shard{r.start("a", long), r.start("b", long)}, 4, 4)
		Eventually(r.status).Should(And(HavePrefix("2/2 Balanced"), ContainSubstring("do not follow the protocol: "+r.lease("garbled").Name)))
	})
})
