package shardcache

import (
	"context"
	"sync"
	"time"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/kube/wakeup"
	"github.com/ringshard/ringshard/internal/shard/packed"
)

// latch is a toolscache.DoneChecker.
type latch struct {
	name    string
	done    chan struct{}
	release func()
}

func newLatch(name string) *latch {
	done := make(chan struct{})
	return &latch{name: name, done: done, release: sync.OnceFunc(func() { close(done) })}
}

func (l latch) Name() string                             { return l.name }
func (l latch) Done() <-chan struct{}                    { return l.done }
func (l latch) HasSynced() bool                          { return toolscache.IsDone(l) }
func (l latch) HasSyncedChecker() toolscache.DoneChecker { return l }

// unpacking gives a handler the objects that the view may hold packed.
type unpacking struct{ packed.Handler }

func (u unpacking) OnDrop(obj client.Object) {
	if h, ok := u.Next.(DropHandler); ok {
		h.OnDrop(packed.Unpack(obj))
	}
}

// listener runs one handler on its own goroutine, so that a slow handler holds up neither the store
// nor the others. It is also the handler's registration.
type listener struct {
	*latch
	handler toolscache.ResourceEventHandler
	resync  time.Duration
	wake    chan struct{}

	mu      sync.Mutex
	pending []notification
	// closed makes run return once nothing is pending.
	closed bool
}

func (l *listener) push(n notification) {
	l.mu.Lock()
	l.pending = append(l.pending, n)
	l.mu.Unlock()
	wakeup.Send(l.wake)
}

// then calls f once the handler has been given all that was pushed so far.
func (l *listener) then(f func()) {
	l.push(func(toolscache.ResourceEventHandler) { f() })
}

func (l *listener) close() {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	wakeup.Send(l.wake)
}

func (l *listener) run(ctx context.Context, resync func(*listener)) {
	var tick <-chan time.Time
	if l.resync > 0 {
		tick = time.Tick(l.resync)
	}
	for {
		l.mu.Lock()
		batch, closed := l.pending, l.closed
		l.pending = nil
		l.mu.Unlock()
		for _, notify := range batch {
			notify(l.handler)
		}
		if closed {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-tick:
			resync(l)
		case <-l.wake:
		}
	}
}
