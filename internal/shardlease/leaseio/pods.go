package leaseio

import (
	"context"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/internal/shardlease/liveness"
)

// rewatch spaces out the watches of a pod that may not be watched.
var rewatch = wait.Backoff{Duration: 500 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: math.MaxInt32, Cap: 30 * time.Second}

// PodWatches end the watches of one ring's pods.
type PodWatches map[liveness.Witness]context.CancelFunc

// Follow returns one watch for each witness, and ends the others. A watch by name needs no label on the
// pod and no right to list, and keeps nothing in memory.
func (before PodWatches) Follow(ctx context.Context, pods coreclient.PodsGetter, witnesses []liveness.Witness, see func(lease types.UID, _ *corev1.Pod)) PodWatches {
	now := make(PodWatches, len(witnesses))
	for _, w := range witnesses {
		if now[w] = before[w]; now[w] == nil {
			watching, stop := context.WithCancel(ctx)
			now[w] = stop
			go watchPod(watching, pods, w, see)
		}
		delete(before, w)
	}
	for _, stop := range before {
		stop()
	}
	return now
}

func watchPod(ctx context.Context, pods coreclient.PodsGetter, w liveness.Witness, see func(types.UID, *corev1.Pod)) {
	failing := false
	_ = rewatch.DelayWithReset(clock.RealClock{}, 5*time.Minute).Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		// The watch begins with the pod as the API server's cache has it. A stale one does no harm.
		events, err := pods.Pods(w.Namespace).Watch(ctx, metav1.SingleObject(metav1.ObjectMeta{Name: w.Pod, ResourceVersion: "0"}))
		if err != nil && !failing && ctx.Err() == nil {
			log.FromContext(ctx).Info("Cannot watch a shard's pod, so after a crash its Lease is waited out. This process needs to watch pods in that namespace",
				"pod", w.Namespace+"/"+w.Pod, "cause", err.Error())
		}
		if failing = err != nil; failing {
			return false, nil
		}
		defer events.Stop()
		for event := range events.ResultChan() {
			if pod, ok := event.Object.(*corev1.Pod); ok {
				see(w.Lease, pod)
			}
		}
		return false, nil
	})
}
