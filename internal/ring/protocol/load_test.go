package protocol

import (
	"math"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
)

func near(a, b float64) bool { return math.Abs(a-b) < 1e-9 }

func TestLoadFormat(t *testing.T) {
	report, err := ParseReport(`{"held":"3-4,9","drainSeconds":1,"weight":10,"load":{"sample":7,"partitions":"3-4,9","busy":"AJBOiCc=","waiting":1.5,"workers":2}}`)
	if each, sum := report.Load.Work(); err != nil || !slices.EqualFunc(append(each, sum), []float64{0, 1.5, 0.75, 2.25}, near) || report.WeightOrDefault() != 10 {
		t.Errorf("got %v, %v in all, and %v", each, sum, err)
	}
	written := Load{Partitions: partition.Of(3, 4, 9)}
	if written.SetBusy(&[partition.Max]float64{4: 1, 9: 0.5}); written.Busy != report.Load.Busy {
		t.Errorf("wrote %q", written.Busy)
	}
	for _, garbled := range []Numbers{"AQE=", "AQEBAQ==", "AQGB", "?"} {
		if got := garbled.Of(written.Partitions); !slices.Equal(got, []float64{0, 0, 0}) {
			t.Errorf("%q gave %v", garbled, got)
		}
	}
	if _, err := ParseReport(`{"held":"","drainSeconds":1,"weight":-1}`); err == nil {
		t.Error("a negative weight was taken")
	}
}

func TestTerminated(t *testing.T) {
	ended := func(message string) corev1.ContainerState {
		return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137, Message: message}}
	}
	for name, c := range map[string]struct {
		status corev1.ContainerStatus
		want   bool
	}{
		"terminated":                {corev1.ContainerStatus{State: ended(Mark("s_1"))}, true},
		"restarted since":           {corev1.ContainerStatus{LastTerminationState: ended(Mark("s_1"))}, true},
		"among other text":          {corev1.ContainerStatus{State: ended("OOM: " + Mark("s_0") + Mark("s_1") + "bye")}, true},
		"the container before":      {corev1.ContainerStatus{State: ended(Mark("s_0"))}, false},
		"a longer holder":           {corev1.ContainerStatus{State: ended(Mark("s_10"))}, false},
		"made up for a lost one":    {corev1.ContainerStatus{State: ended("The container could not be located when the pod was terminated")}, false},
		"waiting, with the message": {corev1.ContainerStatus{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Message: Mark("s_1")}}}, false},
	} {
		pod := &corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodFailed, ContainerStatuses: []corev1.ContainerStatus{{}, c.status}}}
		if got := Terminated(pod, "s_1"); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestDrainedAsPeopleWriteIt(t *testing.T) {
	ring := &v1alpha1.ControllerRing{}
	ring.Annotations = map[string]string{v1alpha1.AnnotationDrained: " B, a,,b\r\nc "}
	if got := Drained(ring); !slices.Equal(got, []string{"a", "b", "c"}) {
		t.Errorf("got %q", got)
	}
}
