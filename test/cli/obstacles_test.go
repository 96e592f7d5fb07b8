package cli_test

import (
	"encoding/json"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

var _ = Describe("where", Ordered, func() {
	var (
		r     *ring
		lease *coordinationv1.Lease
		sound protocol.Lease
	)
	p := partition.Key("/Secret/held-up/root").Partition(4)
	reasons := func(target string) (reasons []string) {
		GinkgoHelper()
		var doc struct {
			Rings []struct{ Obstacles []struct{ Reason string } }
		}
		Expect(json.Unmarshal([]byte(output("where", target, "-n", r.Name, "-ojson")), &doc)).To(Succeed())
		for _, obstacle := range doc.Rings[0].Obstacles {
			reasons = append(reasons, obstacle.Reason)
		}
		return reasons
	}

	BeforeAll(func() {
		r = newRing("held-up")
		root := create(&corev1.Secret{ObjectMeta: r.meta("root", p)})
		create(&corev1.ConfigMap{ObjectMeta: controlledBy(r.meta("child", p), "Secret", root)})
		create(&corev1.Secret{ObjectMeta: r.meta("new", -1)})
		Expect(reasons("secret/new")).To(Equal([]string{"NotLabelled", "PartitionUnowned"}))
		lease = r.join("a", "0-3", "")
		sound = protocol.ParseLease(lease)
		sound.Report.Health.Measured = true
	})

	DescribeTable("says what holds an object up", func(change func(*protocol.Lease), says string, want ...string) {
		next := sound
		change(&next)
		next.Version = lease.ResourceVersion
		next.WriteTo(lease)
		Expect(cluster.Client.Update(ctx, lease)).To(Succeed())
		Expect(reasons("cm/child")).To(ConsistOf(want))
		Expect(output("where", "secret/root", "-n", r.Name)).To(MatchRegexp(`Held up: +` + says))
		if says == `no\n` {
			Expect(reasons("secret/new")).To(BeEmpty(), "the library reconciles an object with no label")
		}
	},
		Entry("nothing", func(l *protocol.Lease) { l.Report.Health.Queue = protocol.Delay{Seconds: 59} }, `no\n`),
		Entry("a shard under ringshard run", func(l *protocol.Lease) { l.Report.Health.Measured = false }, "not as far as"),
		Entry("a move", func(l *protocol.Lease) { l.Report.Loading.Add(p) }, ".* a to list", "PartitionMoving"),
		Entry("a silent shard", func(l *protocol.Lease) { l.Renewal = 1 }, ".* cannot renew", "ShardFenced"),
		Entry("a fence", func(l *protocol.Lease) { l.Report.Health.Fenced = true }, ".* has fenced itself", "ShardFenced"),
		Entry("a queue", func(l *protocol.Lease) { l.Report.Health.Queue = protocol.Delay{Seconds: 60, What: "x"} }, `.* 1m0s or more \(x\)`, "ShardBehind"),
		Entry("a cache", func(l *protocol.Lease) { l.Report.Health.Cache = protocol.Delay{Seconds: 60, What: "no right"} }, ".*no right", "ShardBehind"),
		Entry("no controller", func(l *protocol.Lease) { l.Report.Serves.Missing = "pods, secrets" }, ".* no controller for secrets", "KindNotServed"),
		Entry("none for another kind", func(l *protocol.Lease) { l.Report.Serves.Missing = "pods" }, `no\n`),
		Entry("perhaps none", func(l *protocol.Lease) { l.Report.Serves.Idle = "a, b, c, 9 more" }, "not as far as"),
	)
})

var _ = DescribeTable("status does not repeat the conditions of a sharder that has ended", func(name, election string, signal syscall.Signal) {
	r := newRing(name)
	r.join("a", "0-3", "")
	create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: "early"}})
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: "ringshard-system", Name: protocol.SharderLease}}
	DeferCleanup(func() error { return cluster.Client.Delete(ctx, lease) })
	sharder := must(cluster.RunSharder(ctx, cluster.Kubeconfig, election))
	DeferCleanup(sharder.Kill)
	status := func() string { return output("status", name, "--no-objects") }
	Eventually(status).Should(And(MatchRegexp(`Sharder: +Up\n`), MatchRegexp(`Ready: +True\n`)))

	sharder.Signal(signal)
	Eventually(sharder.Done()).Should(BeClosed())
	if signal == syscall.SIGKILL {
		// As if the Lease's duration had passed.
		Expect(cluster.Client.Get(ctx, client.ObjectKeyFromObject(lease), lease)).To(Succeed())
		lease.Spec.RenewTime.Time = lease.Spec.RenewTime.Add(-15 * time.Second)
		Expect(cluster.Client.Update(ctx, lease)).To(Succeed())
	}
	Expect(status()).To(And(MatchRegexp(`Sharder: +Down.* namespace ringshard-system`), MatchRegexp(`Ready: +Unknown \(SharderDown\) It was True`)))
	Expect(output("status", name, "-ojson")).NotTo(ContainSubstring(`"True"`))
	create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: "late"}})
	Expect(output("where", "secret/late", "-n", name)).To(MatchRegexp(`(?s)\(NotLabelled\).*\(SharderDown\)`))
},
	Entry("a leader, killed", "killed", "--leader-elect", syscall.SIGKILL),
	Entry("one without an election, stopped", "stopped", "--leader-elect=false", syscall.SIGTERM),
)
