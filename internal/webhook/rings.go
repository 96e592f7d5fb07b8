package webhook

import (
	"context"
	"time"

	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/kube/ringlookup"
	"github.com/ringshard/ringshard/internal/ring/placement"
)

const (
	maxRings = 1024
	// A ring is looked up again after these times, since CRDs come and go.
	soundRingTTL  = time.Minute
	brokenRingTTL = time.Second
)

// rings remembers the rings' resolved resources.
type rings struct {
	cache    client.Reader
	lookup   ringlookup.Lookup
	resolved *utilcache.LRUExpireCache
	flights  singleflight.Group
}

type ringVersion struct {
	uid        types.UID
	generation int64
	// resources changes when an API group that the ring takes whole gains one.
	resources int
}

func newRings(cache client.Reader, lookup ringlookup.Lookup) *rings {
	return &rings{cache: cache, lookup: lookup, resolved: utilcache.NewLRUExpireCache(maxRings)}
}

// get returns nil and no error for a ring that does not exist, or needs no labels any more.
func (r *rings) get(ctx context.Context, name string) (*placement.Ring, error) {
	var ring v1alpha1.ControllerRing
	if err := r.cache.Get(ctx, client.ObjectKey{Name: name}, &ring, client.UnsafeDisableDeepCopy); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	// The API server goes on calling for a moment after the configuration was deleted.
	if ready := currentReady(&ring); ready != nil && ready.Reason == ReasonNoLabelsNeeded {
		return nil, nil
	}
	version := ringVersion{ring.UID, ring.Generation, len(ring.Status.LabelledResources)}
	if resolved, ok := r.resolved.Get(version); ok {
		return resolved.(*placement.Ring), nil
	}
	resolved, err, _ := r.flights.Do(name, func() (any, error) {
		resolved, err := r.lookup.Resolve(ctx, &ring)
		if resolved == nil {
			return resolved, err
		}
		// Labels are for Share, in which the shards may still work although the spec says Whole.
		resolved = resolved.InMode(false)
		ttl := soundRingTTL
		if err != nil {
			ttl = brokenRingTTL
		}
		r.resolved.Add(version, resolved, ttl)
		return resolved, nil
	})
	return resolved.(*placement.Ring), err
}
