package clientgo

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/shard/router"
)

const checkPeriod = 100 * time.Millisecond

// wholeRing keeps a shard out of a Share ring. A lister is tied to one store, which there would have
// neither every object nor the barrier.
type wholeRing struct {
	router *router.Router
	// informers has those that were handed out as its keys.
	informers sync.Map
}

// refusal returns nil unless the shard must stop.
func (w *wholeRing) refusal() (err error) {
	ring := w.router.Layouts.Current()
	if ring == nil {
		return nil
	}
	if ring.Source.Spec.Cache != v1alpha1.CacheWhole {
		return fmt.Errorf("ring %q has cache: Share, and a client-go controller's listers need every object: set spec.cache to Whole", ring.Name)
	}
	w.informers.Range(func(informer, _ any) bool {
		if informer.(cache.Informer).IsStopped() {
			err = fmt.Errorf("ring %q was not Whole for a moment, which ended the informers, so this process stops, to be started again", ring.Name)
		}
		return err == nil
	})
	return err
}

// usable is false for a while after the spec has become Whole, until the table has too.
func (w *wholeRing) usable() bool {
	ring := w.router.Layouts.Current()
	return ring != nil && ring.Whole && w.refusal() == nil
}

func (w *wholeRing) watch(ctx context.Context) error {
	err := wait.PollUntilContextCancel(ctx, checkPeriod, true, func(context.Context) (bool, error) { return false, w.refusal() })
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// untilWhole is a source with no events. A shard does not join until its sources have synced.
type untilWhole[K comparable] struct{ ring *wholeRing }

func (untilWhole[K]) Start(context.Context, workqueue.TypedRateLimitingInterface[K]) error {
	return nil
}

func (untilWhole[K]) String() string { return "the wait for a Whole ring" }

func (u untilWhole[K]) WaitForSync(ctx context.Context) error {
	return wait.PollUntilContextCancel(ctx, checkPeriod, true, func(context.Context) (bool, error) {
		return u.ring.router.Layouts.Current().Source.Spec.Cache == v1alpha1.CacheWhole, nil
	})
}
