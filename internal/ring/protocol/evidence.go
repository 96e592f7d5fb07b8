package protocol

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Mark returns the line that a process adds to its container's termination message before it joins.
func Mark(holder string) string { return "Ringshard shard [" + holder + "] ran in this container.\n" }

// Terminated reports whether the pod's status proves that the holder's process has ended. The kubelet
// reads a termination message only from a container that has exited, and each container has its own file.
// So neither the status of an earlier container nor one that the kubelet makes up can have the mark.
func Terminated(pod *corev1.Pod, holder string) bool {
	mark := strings.TrimSpace(Mark(holder))
	marked := func(state corev1.ContainerState) bool {
		return state.Terminated != nil && strings.Contains(state.Terminated.Message, mark)
	}
	return slices.ContainsFunc(slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses), func(c corev1.ContainerStatus) bool {
		return marked(c.State) || marked(c.LastTerminationState)
	})
}

// LastWriteWait returns how long a shard's partitions wait after its container was seen terminated, for
// the writes that it had sent.
func LastWriteWait(d time.Duration) time.Duration { return min(DoubtWait(d), 500*time.Millisecond) }
