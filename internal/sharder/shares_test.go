package sharder_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/shard/membership"
)

var _ = Describe("A ring's shares", func() {
	It("follow the weights, and leave out a drained shard until it is uncordoned", func(ctx SpecContext) {
		r := newRing(16)
		drain := func(names string) {
			patch := []byte(`{"metadata":{"annotations":{"ringshard.dev/drained":"` + names + `"}}}`)
			Expect(cluster.Client.Patch(ctx, r.object(), client.RawPatch(types.MergePatchType, patch))).To(Succeed())
		}
		a, b := r.start("a", long), r.startWith("shard", membership.Options{Name: "b", LeaseDuration: long, Weight: 300})
		expectShares([]*shard{b}, 12)

		drain("b")
		expectShares([]*shard{a}, 16)
		b.leave()
		b = r.start("b", long)
		Eventually(r.status).Should(MatchRegexp(`^1/2 Balanced: .* drained, .*: b\.$`))
		drain("a, b")
		Eventually(r.status).Should(MatchRegexp(`^0/2 NoShards: .* drained, .*: a, b\.$`))
		drain("")
		expectShares([]*shard{a, b}, 8, 8)
	})
})
