package shard

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// CachedOnly makes a Get of a ring type answer from this shard's cache alone. That saves a request
// when the object does not exist, but NotFound may then also mean that it is another shard's, or has
// no label yet. Other clients ignore the option.
var CachedOnly client.GetOption = cachedOnly{}

type cachedOnly struct{}

func (cachedOnly) ApplyToGet(*client.GetOptions) {}

type shardClient struct {
	// Client reads from the API server, and its writes are fenced.
	client.Client
	// complete is the wrapped manager's client, which knows which types must not be cached.
	complete client.Reader
	router   *router
}

func (c *shardClient) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	target, err := c.router.route(ctx, obj)
	if err != nil {
		return err
	}
	if target != c.router.local {
		return c.complete.Get(ctx, key, obj, opts...)
	}
	err = target.Get(ctx, key, obj, opts...)
	if apierrors.IsNotFound(err) && !slices.Contains(opts, CachedOnly) {
		return c.Client.Get(ctx, key, obj, opts...)
	}
	return err
}

func (c *shardClient) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	target, err := c.router.route(ctx, list)
	if err != nil {
		return err
	}
	if target != c.router.local {
		return c.complete.List(ctx, list, opts...)
	}
	return target.List(ctx, list, opts...)
}
