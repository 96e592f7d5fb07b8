package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/test/testenv"
)

// switchOffAndOn replaces the shards with the unsharded program, and that with shards again, as a
// Deployment with a surge of one would. Other faults go on hitting the slots that run a shard.
func (w *world) switchOffAndOn(ctx context.Context, f fault, say announce) error {
	w.rollout.Lock()
	defer w.rollout.Unlock()
	pace := f.between(w.lease/12, w.lease/3)
	say("off, with %s between pods", pace)
	unsharded := map[*slot]*process{}
	for _, s := range w.fleet.slots {
		// Empty slots are taken too: a shard that joined would keep the leader Lease for the ring.
		if !w.fleet.takeThis(ctx, s) {
			return nil
		}
		if !s.member {
			continue
		}
		p, err := w.startUnsharded(ctx)
		if err != nil || !sleep(ctx, pace) {
			return err
		}
		if err := s.process.terminate(ctx); err != nil {
			return err
		}
		unsharded[s] = p
	}
	if err := testenv.Await(ctx, patience, func(ctx context.Context) error { return oneHasWorked(ctx, unsharded) }); err != nil {
		return err
	}

	say("on again")
	for _, s := range w.fleet.slots {
		if s.member {
			if err := w.replaceWithShard(ctx, s, unsharded[s], pace); err != nil {
				return err
			}
		}
		w.fleet.release(s)
	}
	return nil
}

func oneHasWorked(ctx context.Context, unsharded map[*slot]*process) error {
	for _, p := range unsharded {
		if m, err := p.Metrics(ctx); err == nil && m.Sum("controller_runtime_reconcile_total", "") >= population {
			return nil
		}
	}
	return errors.New("no unsharded process has taken over from the ring")
}

func (w *world) replaceWithShard(ctx context.Context, s *slot, old *process, pace time.Duration) error {
	// A shard that is not ready while it waits for the leader would stall the rollout.
	if err := w.startReadyShard(ctx, s); err != nil || !sleep(ctx, pace) {
		return err
	}
	return old.terminate(ctx)
}

// switchCache takes the ring from Share to Whole or back, and leaves it so for the faults that follow.
func (w *world) switchCache(ctx context.Context, say announce) error {
	w.cacheFault.Lock()
	defer w.cacheFault.Unlock()
	w.whole = !w.whole
	say("%s", w.cache())
	return testenv.Await(ctx, patience, func(ctx context.Context) error {
		table := &v1alpha1.RingAssignment{}
		if err := errors.Join(
			w.patchRing(ctx, `{"spec": {"cache": %q}}`, w.cache()),
			w.cluster.Client.Get(ctx, client.ObjectKey{Name: ring}, table),
		); err != nil {
			return err
		}
		if (table.Spec.Cache == v1alpha1.CacheWhole) != w.whole {
			sleep(ctx, 250*time.Millisecond)
			return fmt.Errorf("the table has not gone to %s", w.cache())
		}
		return nil
	})
}

func (w *world) cache() v1alpha1.Cache {
	if w.whole {
		return v1alpha1.CacheWhole
	}
	return v1alpha1.CacheShare
}

func (w *world) patchRing(ctx context.Context, format string, args ...any) error {
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))
	if w.embedded {
		return w.cluster.Client.Patch(ctx, tableLease(), patch)
	}
	return w.cluster.Client.Patch(ctx, &v1alpha1.ControllerRing{ObjectMeta: metav1.ObjectMeta{Name: ring}}, patch)
}
