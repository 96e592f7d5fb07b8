package sharded

import (
	"context"
	"io"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/ringshard/ringshard/internal/shard/holdings"
	"github.com/ringshard/ringshard/internal/shard/router"
)

var unsafeReadsTotal = prometheus.NewCounterVec(prometheus.CounterOpts{
	Name: "ringshard_shard_share_unsafe_reads_total",
	Help: "Lists in a reconcile, in a Whole ring, whose answer had an object that may be on another shard, or on none, under Share.",
}, []string{"ring", "controller", "kind"})

func init() { metrics.Registry.MustRegister(unsafeReadsTotal) }

// unsafeReads has the pairs of controller and kind that have been logged as its keys.
type unsafeReads struct{ logged sync.Map }

// checkList counts a List that Share could answer differently. It goes by the reconcile's partition and
// not by the shard's, so that a single shard can tell.
func (s *Shard) checkList(ctx context.Context, listed schema.GroupKind, list client.ObjectList) {
	work, shared := holdings.Of(ctx), s.layouts.Current().InMode(false)
	kind := shared.Kind(listed)
	if work == nil || kind == nil {
		return
	}
	var outside client.Object
	_ = meta.EachListItem(list, func(item runtime.Object) error {
		obj := item.(client.Object)
		if placed, err := shared.Place(ctx, kind, obj, s.selection); err == nil && (placed.Excluded != "" || placed.Partition != work.Partition()) {
			outside = obj
			return io.EOF
		}
		return nil
	})
	if outside == nil {
		return
	}
	controller := reconcilingOf(ctx).controller
	unsafeReadsTotal.WithLabelValues(s.identity.Ring, controller, listed.String()).Inc()
	if _, before := s.unsafe.logged.LoadOrStore([2]string{controller, listed.String()}, true); !before {
		s.log.Info("With cache: Share, this List could miss objects. Give it shard.AllShards, or keep the ring Whole",
			"controller", controller, "kind", listed.String(), "object", client.ObjectKeyFromObject(outside).String(), "caller", router.Caller())
	}
}
