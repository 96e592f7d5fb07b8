// Package clientgo runs a controller that is written on plain client-go as a shard of a ring.
// Its handlers, listers and workers stay as they are, and three things go through here:
//
//   - the config of its clientset, from [Shard.Config], so that a shard that is cut off cannot write;
//   - its informers, given to [Shard.Follow], so that it sees what an object's last owner wrote;
//   - its work queues, through [Queue] or [QueueWith], so that its workers get only this shard's keys.
//
// [Shard.Run] takes the place of the program's leader election. With no ring, the workers of one replica
// get all keys, and an ordinary rollout goes from one to the other.
package clientgo
