package dispatch

import "sigs.k8s.io/controller-runtime/pkg/reconcile"

// earliest returns the sooner of two requeues, with the higher of their priorities.
func earliest(a, b reconcile.Result) reconcile.Result {
	// A bare Requeue has no delay, so it sorts first.
	if !requeues(a) || requeues(b) && b.RequeueAfter < a.RequeueAfter {
		a, b = b, a
	}
	if a.Priority == nil || b.Priority != nil && *b.Priority > *a.Priority {
		a.Priority = b.Priority
	}
	return a
}

func requeues(r reconcile.Result) bool {
	return r.RequeueAfter > 0 || r.Requeue //nolint:staticcheck // Deprecated, but handlers can still return it.
}
