package shard

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"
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
