package shard

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/shard/router"
)

// AllShards makes a List of a ring type return the objects of every shard. In a Share ring, the shard
// then caches all objects of that type. Other clients ignore the option.
var AllShards client.ListOption = router.AllShards{}

// CachedOnly makes a Get of a ring type answer from this shard's cache alone. That saves a request
// when the object does not exist, but NotFound may then also mean that it is another shard's, or has
// no label yet. Other clients ignore the option.
var CachedOnly client.GetOption = router.CachedOnly{}
