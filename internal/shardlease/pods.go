package shardlease

import (
	"context"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/internal/shardlease/liveness"
)

// rewatch spaces out the watches of a pod that the sharder has no right to.
var rewatch = wait.Backoff{Duration: 500 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: math.MaxInt32, Cap: 30 * time.Second}

// followPodsLocked keeps one watch for each witness of the ring. A watch by name needs no label on the
// pod and no right to list, and keeps nothing in memory.
func (c *Controller) followPodsLocked(ctx context.Context, ring string, witnesses []liveness.Witness) {
	before, now := c.watches[ring], make(map[liveness.Witness]context.CancelFunc, len(witnesses))
	for _, w := range witnesses {
		if now[w] = before[w]; now[w] == nil {
			watching, stop := context.WithCancel(ctx)
			now[w] = stop
			go c.watchPod(watching, ring, w)
		}
		delete(before, w)
	}
	for _, stop := range before {
		stop()
	}
	if c.watches[ring] = now; len(now) == 0 {
		delete(c.watches, ring)
	}
}

func (c *Controller) watchPod(ctx context.Context, ring string, w liveness.Witness) {
	failing := false
	_ = rewatch.DelayWithReset(clock.RealClock{}, 5*time.Minute).Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		// The watch begins with the pod as the API server's cache has it. A stale one does no harm.
		events, err := c.pods.Pods(w.Namespace).Watch(ctx, metav1.SingleObject(metav1.ObjectMeta{Name: w.Pod, ResourceVersion: "0"}))
		if err != nil && !failing && ctx.Err() == nil {
			log.FromContext(ctx).Info("Cannot watch a shard's pod, so after a crash its Lease is waited out. The sharder needs to watch pods in that namespace",
				"pod", w.Namespace+"/"+w.Pod, "cause", err.Error())
		}
		if failing = err != nil; failing {
			return false, nil
		}
		defer events.Stop()
		for event := range events.ResultChan() {
			if pod, ok := event.Object.(*corev1.Pod); ok {
				c.With(ring, func(tracker *liveness.Tracker, now time.Time) { tracker.SeePod(now, w.Lease, pod) })
			}
		}
		return false, nil
	})
}
