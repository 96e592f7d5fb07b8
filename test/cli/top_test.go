package cli_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/ringshard/ringshard/internal/ring/protocol"
)

var _ = It("top adds up what the shards say, and names those that do not", func() {
	r := newRing("top")
	Expect(output("top", " Top ")).To(ContainSubstring("No live shard says what it works on."))
	Expect(failure("top", "absent")).To(ContainSubstring(`there is no ring "absent"`))

	a := r.join("a", "0", "")
	report(a, func(r *protocol.Report) { r.Load.Sample = 1 })
	Expect(output("top", r.Name)).To(ContainSubstring("Nothing was reconciled"))

	says := func(usages ...protocol.Usage) func(*protocol.Report) {
		return func(r *protocol.Report) { r.Load = protocol.Load{Sample: 2, Top: protocol.TopOf(usages)} }
	}
	report(a, says(
		protocol.Usage{Namespace: "shop", Name: "\x1b[2Jdb", Controller: "secret", Busy: 1.5, Waiting: 1, Longest: time.Second},
		protocol.Usage{Namespace: "quiet", Name: "x", Controller: "secret", Waiting: 1, Longest: 28 * time.Second},
	))
	report(r.join("b", "1", ""), says(protocol.Usage{Namespace: "shop", Name: "web", Controller: "secret", Busy: 0.5, Waiting: 1}))
	report(r.join("older", "2-3", ""), func(r *protocol.Report) { r.Load = protocol.Load{Sample: 1, Busy: "BQc="} })
	Expect(output("top", r.Name)).To(And(
		MatchRegexp(`Left out: +older \(`),
		MatchRegexp(`SHARDS\nshop +2\.00 +2 +1\.0s +a, b\nquiet +0\.00 +1 +28\.0s +a\n`),
		MatchRegexp(`SHARD\nshop +\\x1b\[2Jdb +secret +1\.50 `),
	))
	Expect(output("top", r.Name, "-o", "yaml")).To(ContainSubstring("longestWaitSeconds: 28"))
})
