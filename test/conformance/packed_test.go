package conformance_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/ringshard/ringshard/test/testenv"
)

func packedReads() float64 {
	families, err := metrics.Registry.Gather()
	Expect(err).NotTo(HaveOccurred())
	byName := testenv.Metrics{}
	for _, family := range families {
		byName[family.GetName()] = family
	}
	return byName.Sum("ringshard_packed_reads_total", "")
}

var _ = describeSubjects("Options.Pack", func(s *subject) {
	It("packs every type, in the ring and outside it", func() {
		t := s.newTrial()
		t.shard.Pack = true
		t.each(func(k *kind) { k.create("a=1") })
		t.start()
		for _, k := range t.kinds {
			k.awaitList("a=1")
			before := packedReads()
			k.mustGet(k.cache, typed, "a")
			Expect(packedReads()).To(BeNumerically(">", before), "reads of %s", k.role)
		}
	})
})
