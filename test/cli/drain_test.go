package cli_test

import (
	"io"
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/ring/protocol"
)

var _ = Describe("drain", func() {
	drained := func(r *ring) []string {
		GinkgoHelper()
		Expect(cluster.Client.Get(ctx, client.ObjectKeyFromObject(r), r.ControllerRing)).To(Succeed())
		return protocol.Drained(r.ControllerRing)
	}

	It("shows its progress, and ends when another shard has loaded the partitions", func() {
		r := newRing("drain")
		r.join("going", "0-1", "")
		stays := r.join("stays", "2-3", "")
		session := start("drain", " Pod/Going ")
		Eventually(session.Err).Should(gbytes.Say("going has 2 of 4 partitions; waiting for the sharder"))
		Expect(drained(r)).To(ConsistOf("going"))
		Expect(output("status", r.Name)).To(MatchRegexp(`going +Active,Drained `))

		r.table.Spec.Shards[0].Granted, r.table.Spec.Shards[1].Granted = "", "0-3"
		Expect(cluster.Client.Update(ctx, r.table)).To(Succeed())
		Eventually(session.Err).Should(gbytes.Say("going has 0 of 4 partitions; waiting for stays to take them up"))
		Expect(session).NotTo(gexec.Exit())
		lease := protocol.ParseLease(stays)
		lease.Report.Held.Add(0)
		lease.Report.Held.Add(1)
		lease.WriteTo(stays)
		Expect(cluster.Client.Update(ctx, stays)).To(Succeed())
		Expect(succeeded(session)).To(Equal("shard going of ring drain drained\n"))

		Expect(failure("drain", "stays")).To(ContainSubstring("the last shard"))
		Expect(output("uncordon", "going")).To(Equal("shard going of ring drain uncordoned\n"))
		Expect(drained(r)).To(BeEmpty())
	})

	It("says which partitions are pinned and why, as status does", func() {
		r := newRing("drain-pinned")
		pinning := r.join("pinning", "0-1", "")
		r.join("free", "2-3", "")
		lease := protocol.ParseLease(pinning)
		lease.Report.Pinned, lease.Report.Pins = lease.Report.Held, "1 has a loop from main.go:42.\r\n1 has a \x1b[2Jretry\n"
		lease.WriteTo(pinning)
		Expect(cluster.Client.Update(ctx, pinning)).To(Succeed())

		const says = `pinning keeps 2 partitions: 1 has a loop from main.go:42; 1 has a [^\x1b]+retry. Deleting its pod always frees them`
		session := start("drain", "pinning")
		Eventually(session.Err).Should(gbytes.Say("waiting for its pinned partitions to be quiet. " + says))
		Expect(output("status", r.Name)).To(MatchRegexp("Pinned: +" + says))
		Expect(output("status", r.Name, "-o", "yaml")).To(MatchRegexp(`pinned:\n +causes: .*main.go:42`))
		Expect(output("uncordon", "pinning")).To(ContainSubstring("uncordoned"))
		Eventually(session).Should(gexec.Exit(1))
	})

	It("changes nothing if the shard is not clear, or the others have no room", func() {
		one, other := newRing("drain-one"), newRing("drain-other")
		for _, r := range []*ring{one, other} {
			r.join("twin", "0-1", "")
			r.join(r.Name, "2-3", "")
		}
		Expect(failure("drain", "twin")).To(ContainSubstring("choose with --ring from drain-one, drain-other"))
		Expect(failure("drain", "drain-one", "--ring=drain-other")).To(ContainSubstring(`no shard "drain-one"`))
		Expect(failure("uncordon", " ")).To(ContainSubstring(`no shard ""`))
		one.Spec.MaxPartitionsPerShard = new(int32(3))
		Expect(cluster.Client.Update(ctx, one.ControllerRing)).To(Succeed())
		Expect(failure("drain", "twin", "--ring=drain-one")).To(ContainSubstring("room for 3 of its 4 partitions"))
		Expect(append(drained(one), drained(other)...)).To(BeEmpty())

		session := start("drain", "twin", "--ring=drain-other", "--timeout=1ms")
		Eventually(session).Should(gexec.Exit(1))
		Expect(session.Err).To(gbytes.Say("The drain goes on"))
		Expect(drained(other)).To(ConsistOf("twin"))
	})

	It("fails if its write gets no answer", func() {
		r := newRing("drain-unanswered")
		r.join("unanswered", "0-3", "")
		proxy, server := proxied()
		proxy.Intercept(func(w http.ResponseWriter, req *http.Request, apiServer http.Handler) {
			if req.Method != http.MethodPatch {
				apiServer.ServeHTTP(w, req)
				return
			}
			_, _ = io.Copy(io.Discard, req.Body) // Only then does the server notice that the client has gone.
			<-req.Context().Done()
		})
		Expect(failure("uncordon", "unanswered", server, "--request-timeout=5s")).To(ContainSubstring("deadline exceeded"))
	})
})
