package shard

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/shard/shardcache"
)

// ThisShard says that a List needs only this shard's objects, such as the children of the object that is
// being reconciled. In a Share ring, the shard then need not cache the whole type. The List may still return
// other objects, and in a Whole ring it does. Other clients ignore the option.
var ThisShard client.ListOption = shardcache.Reach{Local: true}

// AllShards makes a List return the objects of every shard, also where it would be taken for local: in a
// handler that lists its own controller's kind. Everywhere else it is the default.
var AllShards client.ListOption = shardcache.Reach{}

// CachedOnly makes a Get in a Share ring answer from this shard's cache alone. That saves a request when the
// object does not exist, but NotFound may then also mean that it is another shard's. Other clients ignore the option.
var CachedOnly client.GetOption = shardcache.CachedOnly{}
