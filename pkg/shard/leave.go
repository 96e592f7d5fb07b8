package shard

import (
	"context"
	"fmt"
	"maps"
	"runtime/debug"

	logf "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/internal/ring/partition"
)

// LeaveHandler is implemented by a reconciler that keeps something for each object, such as files,
// connections or metric series.
type LeaveHandler interface {
	// ObjectLeft is called when an object that was reconciled here stops being this shard's without
	// a reconcile having seen it deleted: its partition has moved, the shard is stopping, or it has
	// left the ring.
	//
	// It never runs beside a Reconcile of the same object, but may beside calls for others. The next
	// owner starts only once it has returned, and its context ends at the drain timeout. It is not
	// called when the controller runs unsharded.
	ObjectLeft(ctx context.Context, req reconcile.Request)
}

// leaveLocked forgets the objects of drained partitions, and starts telling the reconciler of them.
func (g *gate) leaveLocked(drained partition.Set) {
	handler, wantsToKnow := g.reconciler.(LeaveHandler)
	left := map[int][]reconcile.Request{}
	g.peak = max(g.peak, len(g.objects))
	for req, e := range g.objects {
		if p := int(e.partition); drained.Has(p) {
			delete(g.objects, req)
			g.unparkLocked(req)
			if wantsToKnow && e.reconciled {
				left[p] = append(left[p], req)
			}
		}
	}
	// A map keeps the memory of its largest size.
	if len(g.objects) <= g.peak/2 {
		g.objects, g.peak = maps.Collect(maps.All(g.objects)), len(g.objects)
	}
	// Not through the queue, where they would wait for long reconciles of objects that stay.
	for p, reqs := range left {
		t := g.holdings.tenures[p]
		ctx, w := g.holdings.beginLocked(logf.IntoContext(context.Background(), g.holdings.log), t)
		if t.overdue {
			w.abortLocked()
		}
		go func() {
			defer w.end()
			for _, req := range reqs {
				if err := recovering(func() error { handler.ObjectLeft(ctx, req); return nil }); err != nil {
					g.holdings.log.Error(err, "ObjectLeft failed", "kind", g.kind.String(), "object", req.String())
				}
			}
		}()
	}
}

// recovering turns a panic in a user's function into an error, as a controller does for Reconcile.
func recovering(f func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v\n%s", r, debug.Stack())
		}
	}()
	return f()
}
