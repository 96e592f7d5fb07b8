package simulation

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// Each process is a container in the pod of its shard's name. A status is replaced, never changed.
type pods map[string]*corev1.Pod

var evidenceFaults = []fault{
	onShard("pod force-deleted", func(w *world, s *shard) { w.setPod(s.opts.Pod, nil); restartLater(w, s) }),
	onShard("container lost by its kubelet", func(w *world, s *shard) {
		w.setPod(s.opts.Pod, podWith(corev1.ContainerStatus{State: terminated("The container could not be located")}))
	}),
	onShard("container restarted at once", func(w *world, s *shard) { s.exit(); w.startShard(s.opts.Name) }),
}

func terminated(message string) corev1.ContainerState {
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: message}}
}

func podWith(status corev1.ContainerStatus) *corev1.Pod {
	return &corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{status}}}
}

func (w *world) setPod(name string, pod *corev1.Pod) {
	next := pods{}
	maps.Copy(next, w.pods)
	next[name], w.pods = pod, next
	for _, s := range w.sharders {
		s.sendPods()
	}
}

// kubeletDelay is mostly short. Until it is over, the status describes what was before.
func (w *world) kubeletDelay() time.Duration {
	return w.upTo(pick(w, time.Second, time.Second, longestSpell))
}

func (s *shard) containerStarted() {
	w := s.w
	s.opts.Pod = s.opts.Name
	w.after(w.kubeletDelay(), nil, func() {
		status := corev1.ContainerStatus{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}
		if before := w.pods[s.opts.Pod]; before != nil {
			status.LastTerminationState = before.Status.ContainerStatuses[0].State
		}
		w.setPod(s.opts.Pod, podWith(status))
	})
}

// containerEnded also closes the process's connections, at which the API server gives up its writes.
func (s *shard) containerEnded() {
	w := s.w
	w.after(protocol.LastWriteWait(s.opts.LeaseDuration)*8/10, nil, func() { s.onTheWire = nil })
	delay := w.kubeletDelay()
	w.after(delay, nil, func() {
		if delay > s.opts.LeaseDuration {
			w.count(s.name, "late evidence")
		}
		w.setPod(s.opts.Pod, podWith(corev1.ContainerStatus{State: terminated(protocol.Mark(s.name))}))
	})
}

func (s *sharder) sendPods() {
	pods := s.w.pods
	s.podWatch.send(func() {
		s.pods = pods
		s.track()
	})
}

// seePods shows the tracker each pod that it asks for.
func (s *sharder) seePods() {
	for _, witness := range s.tracker.Witnesses() {
		holder := s.tracker.Member(witness.Lease).Lease().Holder
		pod, seen := s.pods[witness.Pod]
		stale := pod != nil && pod.Status.ContainerStatuses[0].State.Terminated != nil && !protocol.Terminated(pod, holder)
		if stale {
			s.w.seen["stale evidence"]++
		}
		if s.w.sabotage == trustedDeletion && seen && pod == nil || s.w.sabotage == trustedStatus && stale {
			pod = podWith(corev1.ContainerStatus{State: terminated(protocol.Mark(holder))})
		}
		if pod != nil {
			s.tracker.SeePod(s.clock(), witness.Lease, pod)
		}
	}
}
