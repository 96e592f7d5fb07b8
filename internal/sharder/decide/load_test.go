package decide

import (
	"testing"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

func TestWhatIsHotHasAName(t *testing.T) {
	of := func(namespace, name string, p int, busy float64) protocol.Usage {
		return protocol.Usage{Namespace: namespace, Name: name, Controller: "c", Partition: p, Busy: busy}
	}
	shop := []protocol.Usage{of("shop", "db", 5, 0.9), of("quiet", "x", 5, 0.1), of("other", "y", 6, 1)}
	for _, c := range []struct {
		by     v1alpha1.PartitionBy
		usages []protocol.Usage
		want   string
	}{
		{v1alpha1.PartitionByNamespace, shop, "namespace shop"},
		{v1alpha1.PartitionByObject, shop, "object shop/db"},
		{v1alpha1.PartitionByNamespace, []protocol.Usage{of("b", "x", 5, 0.6), of("a", "x", 5, 0.4)}, "namespace a and namespace b"},
		{v1alpha1.PartitionByNamespace, []protocol.Usage{of("", "node-1", 5, 1)}, "object node-1"},
		{v1alpha1.PartitionByNamespace, nil, "partition 5"},
	} {
		load := protocol.Load{Partitions: partition.Of(5, 6), Top: protocol.TopOf(c.usages)}
		load.SetBusy(&[partition.Max]float64{5: 1, 6: 1})
		if got := nameHot(5, &load, c.by); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
