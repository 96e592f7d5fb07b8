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
package dispatch
