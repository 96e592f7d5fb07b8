package membership

import (
	"context"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/kube/livewatch"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// Store passes on every state of the ring and of its table, in order, until ctx ends, which is after the shard
// has left. A state is nil if there is no such object, and not known if it comes with an error.
type Store func(ctx context.Context, seeRing func(*v1alpha1.ControllerRing, error), seeTable func(*protocol.Table, error))

type sighting[T any] struct {
	object T
	err    error
}

func sender[T any](ctx context.Context, out chan<- sighting[T]) func(T, error) {
	return func(object T, err error) {
		select {
		case out <- sighting[T]{object, err}:
		case <-ctx.Done():
		}
	}
}

// watchObjects is the Store of an installed ring.
func (m *Member) watchObjects(ctx context.Context, seeRing func(*v1alpha1.ControllerRing, error), seeTable func(*protocol.Table, error)) {
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { watchOne(ctx, m.client, "controllerrings", m.opts.Ring, seeRing) })
	watchOne(ctx, m.client, "ringassignments", m.opts.Ring, func(obj *v1alpha1.RingAssignment, err error) {
		if obj == nil {
			seeTable(nil, err)
		} else {
			seeTable(protocol.ParseTable(obj), nil)
		}
	})
}

func watchOne[T runtime.Object](ctx context.Context, c *apiClient, resource, name string, see func(T, error)) {
	source := cache.NewListWatchFromClient(c.rings, resource, metav1.NamespaceNone, fields.OneTermEqualSelector("metadata.name", name))
	livewatch.Watch[T]{Source: source, RequestTimeout: c.timeout}.One(ctx, func(object T, err error) {
		fix := ""
		switch {
		case apierrors.IsForbidden(err):
			fix = " (a shard needs list and watch on " + resource + " in group ringshard.dev)"
		case apierrors.IsNotFound(err):
			fix = " (install Ringshard's CRDs, or set RINGSHARD_EMBEDDED=true)"
		}
		if err != nil {
			err = fmt.Errorf("cannot watch %s/%s%s: %w", resource, name, fix, err)
		}
		see(object, err)
	})
}
