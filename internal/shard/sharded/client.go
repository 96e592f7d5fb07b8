package sharded

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// CachedOnly is the public option of that name.
type CachedOnly struct{}

// ApplyToGet implements client.GetOption.
func (CachedOnly) ApplyToGet(*client.GetOptions) {}

type shardClient struct {
	// Client reads from the API server, and its writes are fenced.
	client.Client
	shard *Shard
}

// NewClient returns a client that reads the ring's types from the sharded cache, and others through
// the manager's client, which knows what must not be cached.
func (s *Shard) NewClient(opts client.Options) (client.Client, error) {
	opts.HTTPClient = s.Fenced(cmp.Or(opts.HTTPClient, s.mgr.GetHTTPClient()))
	opts.Scheme = cmp.Or(opts.Scheme, s.mgr.GetScheme())
	opts.Mapper = cmp.Or(opts.Mapper, s.mgr.GetRESTMapper())
	live, err := client.New(s.mgr.GetConfig(), opts)
	return &shardClient{Client: live, shard: s}, err
}

func (c *shardClient) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	sharded, err := c.shard.router.Sharded(ctx, obj)
	if err != nil {
		return err
	}
	if !sharded {
		return c.shard.mgr.GetClient().Get(ctx, key, obj, opts...)
	}
	err = c.shard.local.Get(ctx, key, obj, opts...)
	if apierrors.IsNotFound(err) && !slices.Contains(opts, client.GetOption(CachedOnly{})) {
		return c.Client.Get(ctx, key, obj, opts...)
	}
	return err
}

func (c *shardClient) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	sharded, err := c.shard.router.Sharded(ctx, list)
	if err != nil {
		return err
	}
	if !sharded {
		return c.shard.mgr.GetClient().List(ctx, list, opts...)
	}
	return c.shard.local.List(ctx, list, opts...)
}
