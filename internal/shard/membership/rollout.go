package membership

import (
	"errors"
	"time"

	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// rolloutWait keeps a new process from being ready while another shard is leaving in steps. A Deployment
// stops the next pod as soon as a new one is ready, and leavers that queue would run out of time.
type rolloutWait struct {
	begun bool
	// until is zero unless the process is waiting.
	until time.Time
}

var errLeaverAhead = errors.New("another shard is stopping: this one works already, and is ready once that has handed over its partitions")

// beginRolloutWait is called at each attempt to join. The bound is for a status that no sharder keeps up.
func (m *Machine) beginRolloutWait(now time.Time) {
	if !m.rollout.begun && protocol.ShardStopping(m.ring) {
		m.rollout.until = now.Add(m.opts.DrainTimeout)
	}
	m.rollout.begun = true
}

func (m *Machine) checkRolloutWait(now time.Time) {
	if !protocol.ShardStopping(m.ring) || !now.Before(m.rollout.until) {
		m.rollout.end()
	}
	m.wakeAt(m.rollout.until)
}

func (d *rolloutWait) end() { d.until = time.Time{} }

func (d *rolloutWait) waiting() error {
	if d.until.IsZero() {
		return nil
	}
	return errLeaverAhead
}
