// Package shard runs controller-runtime controllers as one of many active replicas (shards) of a
// ControllerRing. Each shard caches and reconciles its own share of the objects, and no object is
// worked on by two shards at once.
//
// Wrap the manager, give the wrapper's client to the reconciler, and use this package's builder:
//
//	var opts shard.Options
//	opts.BindFlags(flag.CommandLine)
//	flag.Parse()
//
//	sharded, err := shard.New(mgr, opts)
//	r := &Reconciler{Client: sharded.GetClient()}
//	err = shard.NewControllerManagedBy(sharded).For(&corev1.Secret{}).Owns(&corev1.ConfigMap{}).Complete(r)
//	err = mgr.Start(ctx)
//
// The reconciler stays as it is. With no ring named, the same program runs unsharded under the
// manager's leader election.
//
// # What a reconciler sees
//
// A "ring type" is one that the ControllerRing lists, as a main or a controlled resource.
//
//   - List of a ring type returns this shard's objects.
//   - Get of a ring type finds any object: what this shard does not cache is read from the API
//     server, unless [CachedOnly] is given.
//   - Other types are read through the wrapped manager's client.
//   - Reconcile is called for an object that is in this shard's cache or really deleted, never for
//     one that has only moved. See [LeaveHandler] for those.
//   - Its context outlives a shutdown signal, so that work can finish. It is cancelled when a
//     partition has been draining for DrainTimeout, or the shard cannot renew its Lease in time.
//     From then on the client refuses to write.
//
// Work that must have one instance belongs on the wrapped manager and its client, which are as they
// were: a complete cache, and leader election.
package shard
