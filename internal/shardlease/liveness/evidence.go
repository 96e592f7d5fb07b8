package liveness

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// Witness is the pod whose status can show that a membership's process has ended.
type Witness struct {
	Lease          types.UID
	Namespace, Pod string
}

// termination is the evidence that a holder's process has ended, and when it was first seen.
type termination struct {
	holder string
	seen   time.Time
}

// Witnesses returns the pods to watch.
func (t *Tracker) Witnesses() (witnesses []Witness) {
	for _, m := range t.members {
		if lease := m.Lease(); lease.Report.Pod != "" && !lease.Ended() {
			witnesses = append(witnesses, Witness{Lease: lease.UID, Namespace: lease.Namespace, Pod: lease.Report.Pod})
		}
	}
	return witnesses
}

// SeePod takes a version of a membership's pod, of any age. That a pod is deleted or missing proves nothing.
func (t *Tracker) SeePod(now time.Time, lease types.UID, pod *corev1.Pod) {
	if m := t.byUID[lease]; m != nil && !m.terminated() && protocol.Terminated(pod, m.Lease().Holder) {
		m.termination, t.due = termination{holder: m.Lease().Holder, seen: now}, true
	}
}

func (m *Member) terminated() bool {
	return !m.Lease().Ended() && m.termination.holder == m.Lease().Holder
}
