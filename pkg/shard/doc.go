// Package shard runs a controller-runtime program as one of many active replicas (shards) of a
// ring. Each shard reconciles its own share of the objects, and no object is worked on by
// two at once. One line changes:
//
//	mgr, err := shard.NewManager(cfg, ctrl.Options{...}, shard.Options{}) // in place of ctrl.NewManager
//
// Set RINGSHARD_EMBEDDED=true, and raise the replicas. With no variable the program runs as before, and an
// ordinary rollout takes it from one to the other: shards and a leader exclude each other through the leader
// Lease. In a cluster with a sharder, RINGSHARD_RING names a ControllerRing instead, and with
// RINGSHARD_PRINT_RING=true the program writes the one that it needs.
//
// # What runs where
//
// A controller with a For is sharded, unless it shares a mutex, sync.Map, channel or atomic with another, or
// with a runnable that needs leader election. Those run on one shard. Package-level variables and what
// closures capture cannot be seen. The log has this plan, and [Options].Controllers overrules it. [For] shards
// a controller that has no For, or typed requests. [OnEveryReplica] is for what must run on all shards.
//
// Handlers hear of every object, and a request for another shard's is dropped, not forwarded.
//
// # What a reconciler sees
//
//   - Reads are complete. By default the cache and the client are controller-runtime's own. With cache: Share,
//     a shard caches a type whole once a read needs that, which [ThisShard] avoids.
//   - An object that comes to this shard is reconciled as after a restart, once the cache has all that its last
//     holder wrote. One that goes away is not: see [LeaveHandler].
//   - A partition moves only when it is quiet. A running reconcile, a retry, or a goroutine that a reconcile
//     has left behind keeps it here. Timers, and work handed to a running goroutine, cannot be seen.
//   - The context ends at shutdown, and not at a move. Writes go through until the reconcile has returned.
//   - A shard that cannot renew its Lease in time is fenced: the context ends, and clients that were made from
//     the manager's config refuse to write.
//
// docs/internals/differences.md lists all that differs from an unsharded program.
package shard
