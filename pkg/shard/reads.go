package shard

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/shard/sharded"
)

// CachedOnly makes a Get of a ring type answer from this shard's cache alone. That saves a request
// when the object does not exist, but NotFound may then also mean that it is another shard's, or has
// no label yet. Other clients ignore the option.
var CachedOnly client.GetOption = sharded.CachedOnly{}
