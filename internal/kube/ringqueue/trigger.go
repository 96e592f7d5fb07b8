package ringqueue

import (
	"context"
	"sync"
)

// Trigger is a source through which code outside a controller asks it to reconcile a ring. Unlike a
// channel it never blocks, so it can be used under a lock. The zero value is ready for use.
type Trigger struct {
	mu    sync.Mutex
	queue Queue
	// early are the rings that were asked for before the controller started.
	early []string
}

// Add asks for a reconcile of the ring.
func (t *Trigger) Add(ring string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.queue == nil {
		t.early = append(t.early, ring)
	} else {
		t.queue.Add(Request(ring))
	}
}

// Start implements source.Source.
func (t *Trigger) Start(_ context.Context, queue Queue) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, ring := range t.early {
		queue.Add(Request(ring))
	}
	t.queue, t.early = queue, nil
	return nil
}

// String names the source in the controller's log, which would otherwise read the fields unlocked.
func (*Trigger) String() string { return "trigger" }
