package membership

import (
	"errors"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/internal/ring/partition"
)

// journal logs and counts each change of a Machine once.
type journal struct {
	log         logr.Logger
	heldGauge   prometheus.Gauge
	ringMissing prometheus.Gauge
	fencesTotal prometheus.Counter

	lease   types.UID
	granted partition.Set
	pinned  partition.Set
	fences  int
	waiting string
}

func newJournal(opts Options, log logr.Logger) journal {
	return journal{
		log:         log.WithValues("ring", opts.Ring, "shard", opts.Name),
		heldGauge:   partitionsHeld.WithLabelValues(opts.Ring),
		ringMissing: ringMissing.WithLabelValues(opts.Ring),
		fencesTotal: fencesTotal.WithLabelValues(opts.Ring),
	}
}

func (j *journal) note(m *Machine, waiting error) {
	j.heldGauge.Set(float64(m.held.Len()))
	if m.ring == nil {
		j.ringMissing.Set(1)
	} else {
		j.ringMissing.Set(0)
	}
	if m.fences != j.fences {
		j.fencesTotal.Add(float64(m.fences - j.fences))
		j.fences = m.fences
		j.log.Info("Fenced: all work is cancelled, since the Lease was lost or not renewed in time. "+
			"If renewals queue behind this shard's own writes, install its FlowSchema", "lastError", m.link.err)
	}
	if m.current != nil && m.current.lease.UID != j.lease {
		j.lease = m.current.lease.UID
		j.log.Info("Joined the ring", "lease", m.current.lease.Namespace+"/"+m.current.lease.Name, "uid", j.lease)
	}
	if granted := m.grant.Partitions; granted != j.granted {
		j.log.Info("Partitions changed", "count", granted.Len(), "gained", granted.Minus(j.granted).String(), "lost", j.granted.Minus(granted).String())
		j.granted = granted
	}
	if added := m.grant.Pinned.Minus(j.pinned); !added.Empty() {
		j.log.Info("Declined to give up partitions that are not quiet", "partitions", added.String(), "cause", m.progress.Pins)
	}
	j.pinned = m.grant.Pinned
	switch {
	case waiting == nil:
		j.waiting = ""
	case waiting.Error() != j.waiting && !errors.Is(waiting, errStarting):
		j.waiting = waiting.Error()
		j.log.Info("Waiting", "cause", j.waiting)
	}
}

func (j *journal) finish(m *Machine) {
	j.heldGauge.Set(0)
	switch {
	case m.failure != nil:
	case m.current != nil:
		j.log.Info("Stopped without releasing the Lease, which will expire", "cause", m.link.err)
	case j.lease != "":
		j.log.Info("Left the ring")
	}
}
