// Package dispatch runs several handlers and finalizers for one type behind one watch and one queue.
//
// A controller per concern gives each concern its own queue, so two of them can work on one object
// at once and undo each other's writes. A [Dispatcher] is a single reconciler that calls its handlers
// one after another:
//
//	secrets := dispatch.New(&corev1.Secret{})
//	err := secrets.AddHandler(dispatch.Handler[*corev1.Secret]{
//		Name:      "mirror",
//		Selector:  "example.com/mirror in (east, west)",
//		Reconcile: mirror.Copy,
//		Delete:    mirror.Remove,
//	})
//	...
//	err = builder.ControllerManagedBy(mgr).
//		For(&corev1.Secret{}).
//		WatchesRawSource(secrets.Source(mgr)).
//		Complete(secrets)
//
// The same lines work with the builder and the manager of package shard.
//
// What runs depends on the state of the object:
//
//   - It exists: the matching finalizers are attached, then each matching [Handler] reconciles it.
//   - It has a deletion timestamp: each attached [Finalizer] runs and is removed. No handler runs.
//   - It is gone: each matching handler's Delete gets its last known state.
//
// Delete is told only of deletions that this process saw. Clean-up that must survive a restart
// belongs in a finalizer. Like any reconciler, every function may be called again for the same state.
//
// # Order
//
// Handlers run in the order in which they were added. Each is matched against, and given, the object as the
// one before left it. The dispatcher saves no change: write with a client. The first error stops the chain, and
// so does a deletion timestamp. The retry starts from the first handler. The earliest requeue wins.
//
// A finalizer's selector is tested before the first handler and after each, so the finalizer is stored before
// the next handler creates what it cleans up. Once attached it runs at deletion, whether or not the object
// still matches, and is removed when Finalize returns no error and no requeue. This needs the right to patch.
//
// Each deletion is confirmed with one live read, because leaving a watch looks the same. If the name has been
// taken again, the new object waits until Delete has succeeded for the old one, or has returned a
// reconcile.TerminalError. A last state is kept for an hour after the last attempt.
//
// # Metrics
//
// ringshard_dispatch_calls_total, ringshard_dispatch_errors_total and ringshard_dispatch_duration_seconds have
// the labels kind, handler and operation. ringshard_dispatch_unmatched_total has kind and operation.
package dispatch
