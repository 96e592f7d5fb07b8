package shard

// SetStepObjects lets a small ring move in steps. The shard must not have started.
func (m *Manager) SetStepObjects(objects float64) { m.shard.SetStepObjects(objects) }
