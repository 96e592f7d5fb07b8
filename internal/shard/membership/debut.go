package membership

import (
	"errors"
	"time"

	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// debut keeps a new process from being ready while another shard is leaving in steps. A Deployment
// stops the next pod as soon as a new one is ready, and leavers that queue would run out of time.
type debut struct {
	begun bool
	// until is zero unless the process is waiting.
	until time.Time
}

var errDebut = errors.New("another shard is stopping: this one works already, and is ready once that has handed over its partitions")

// beginDebut is called at each attempt to join. The bound is for a status that no sharder keeps up.
func (m *Machine) beginDebut(now time.Time) {
	if !m.debut.begun && protocol.ShardStopping(m.ring) {
		m.debut.until = now.Add(m.opts.DrainTimeout)
	}
	m.debut.begun = true
}

func (m *Machine) checkDebut(now time.Time) {
	if !protocol.ShardStopping(m.ring) || !now.Before(m.debut.until) {
		m.debut.end()
	}
	m.wakeAt(m.debut.until)
}

func (d *debut) end() { d.until = time.Time{} }

func (d *debut) waiting() error {
	if d.until.IsZero() {
		return nil
	}
	return errDebut
}
