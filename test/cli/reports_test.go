package cli_test

import (
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

func report(lease *coordinationv1.Lease, change func(*protocol.Report)) {
	GinkgoHelper()
	next := protocol.ParseLease(lease)
	change(&next.Report)
	next.WriteTo(lease)
	Expect(cluster.Client.Update(ctx, lease)).To(Succeed())
}

var _ = Describe("What shards report:", func() {
	It("where shows an object's own error, safely, and says when it may be left out", func() {
		r := newRing("errors")
		p := partition.Key("/Secret/errors/root").Partition(4)
		root := create(&corev1.Secret{ObjectMeta: r.meta("root", p)})
		create(&corev1.ConfigMap{ObjectMeta: controlledBy(r.meta("child", p), "Secret", root)})
		lease := r.join("a", "0-3", "")
		report(lease, func(r *protocol.Report) {
			r.Health.Outcomes.Errors = "p\tcopier\tsecrets\terrors/root\tno \x1b[2Jroute\np\tcopier\tsecrets\terrors/other\tanother's\nq\tmap\tconfigmaps\terrors/root\tanother's"
		})
		for _, target := range []string{"secret/root", "cm/child"} {
			Expect(output("where", target, "-n", r.Name)).To(And(
				ContainSubstring(`(ReconcileFails) Its latest reconcile by controller copier has failed: no \x1b[2Jroute`), Not(ContainSubstring("another's"))))
		}
		report(lease, func(r *protocol.Report) { r.Health.Outcomes = protocol.Outcomes{Unlisted: partition.Of(p)} })
		Expect(output("where", "secret/root", "-n", r.Name)).To(ContainSubstring("(ReconcileMayFail)"))
	})

	It("status shows each distinct plan once", func() {
		r := newRing("plans")
		const plan = "machine\tleader\tshares a \x1block\r\nsecret\tsharded\t\n"
		for shard, granted := range map[string]string{"a": "0", "b": "1"} {
			report(r.join(shard, granted, ""), func(r *protocol.Report) { r.Plan = plan })
		}
		shown := output("status", r.Name, "--no-objects")
		Expect(shown).To(MatchRegexp(`\n\nPART +RUNS +WHY\nmachine +leader +shares a \\x1block\nsecret +sharded\n`))
		Expect(strings.Count(shown, "RUNS")).To(Equal(1))

		report(r.join("c", "2-3", ""), func(r *protocol.Report) { r.Plan = "machine\tsharded\tas set" })
		Expect(output("status", r.Name, "--no-objects")).To(MatchRegexp(`(?s)On a, b:\nPART.*leader.*On c:\nPART.*machine +sharded +as set\n`))
	})

	It("status says why a shard has not joined", func() {
		r := newRing("notices")
		notice, lease := protocol.NewNotice(r.Name, r.Name, "a", r.table.UID, "old holds the leader Lease"), &coordinationv1.Lease{}
		notice.Holder, notice.Duration = "a", time.Minute
		notice.WriteTo(lease)
		create(lease)
		Expect(output("status", r.Name, "--no-objects")).To(And(
			MatchRegexp(`Problem: +A shard has not joined: a \(old holds the leader Lease\)`), ContainSubstring("No shard has joined.")))
	})
})
