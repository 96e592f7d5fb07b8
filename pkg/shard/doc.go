// Package shard runs a controller-runtime program as one of many active replicas (shards) of a
// ControllerRing. Each shard reconciles its own share of the objects, and no object is worked on by
// two at once. One line changes:
//
//	mgr, err := shard.NewManager(cfg, ctrl.Options{...}, shard.Options{}) // in place of ctrl.NewManager
//
// Set RINGSHARD_RING to the ring's name, and raise the replicas. With RINGSHARD_PRINT_RING=true the
// program writes the ring that it needs. With no ring it runs as before, and an ordinary rollout takes
// it from one to the other: shards and a leader exclude each other through the leader Lease.
//
// # What a reconciler sees
//
// A "ring type" is one that the ControllerRing lists, as a main or a controlled resource.
//
//   - In a ring with cache: Whole, every read is as it was.
//   - With cache: Share, a List of a ring type in a sharded reconcile or its handlers returns this
//     shard's objects, unless [AllShards] is given. Get finds any object. Elsewhere reads are complete.
//   - Reconcile is never called for an object that has only moved. See [LeaveHandler] for those.
//   - Its context outlives a shutdown signal, so that work can finish. It is cancelled when a
//     partition has been draining for DrainTimeout, or the shard cannot renew its Lease in time.
//     From then on, clients that were made from the manager's config refuse to write.
//
// [For] shards a controller that has no For, or typed requests. [OnEveryReplica] is for what must run
// on all shards. docs/differences.md lists all that differs from an unsharded program.
package shard
