package clientgo_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/ringshard/ringshard/api/v1alpha1"
)

var _ = It("shards a client-go controller in an embedded ring, which is named after its Lease", func() {
	const count = 24
	w := newWorld(v1alpha1.CacheWhole)
	w.embedded = true
	a := w.start("a", "", cluster.Config, nil)
	w.start("b", "", cluster.Config, nil)
	Eventually(cluster.Settled).WithArguments(ctx, w.name+"/copier", "a", "b").ShouldNot(BeEmpty())
	w.create(count)
	Eventually(w.copies).Should(And(HaveLen(count), HaveEach("first")))
	Eventually(w.lastWorkers).Should(ContainElements("a", "b"))
	a.stop()
	Eventually(w.lastWorkers).Should(HaveEach("b"))
	Expect(w.overlapsSoFar()).To(BeEmpty())
})
