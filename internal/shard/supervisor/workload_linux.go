package supervisor

import (
	"context"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/go-logr/logr"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/kube/wakeup"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shard/membership"
	"github.com/ringshard/ringshard/internal/shard/supervisor/child"
	"github.com/ringshard/ringshard/internal/shard/supervisor/restart"
)

// workload connects a restart.Policy to the Member, the child and the clock.
type workload struct {
	opts   Options
	log    logr.Logger
	member *membership.Member
	lock   *lock
	// staying ends when the shard begins to leave the ring.
	staying context.Context
	leave   context.CancelFunc
	wake    chan struct{}
	signals chan os.Signal

	// mu guards policy, which the Member calls too. It is never held across a system call.
	mu     sync.Mutex
	policy restart.Policy

	// The rest belongs to supervise.
	child     *child.Child
	childGone chan struct{}
	status    int
	failure   error
}

func (w *workload) Ready() error { return w.lock.waiting() }

// Progress asks for no steps, since each would restart the child.
func (w *workload) Progress() membership.Progress { return membership.Progress{} }

func (w *workload) Assign(grant membership.Grant) {
	w.lock.see(grant)
	w.change(func() { w.policy.Assign(grant.Partitions, grant.Fenced) })
}

func (w *workload) Abort(set partition.Set) { w.change(func() { w.policy.Abort(set) }) }

func (w *workload) Busy() partition.Set {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.policy.Busy()
}

func (w *workload) change(apply func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	apply()
	wakeup.Send(w.wake)
}

// supervise carries out the policy until ctx ends, and then kills the child if there still is one.
func (w *workload) supervise(ctx context.Context) {
	for {
		w.mu.Lock()
		d := w.policy.Decide(time.Now(), w.member.Writable())
		w.mu.Unlock()
		if d.Action != restart.Wait {
			w.act(d)
			continue
		}

		var due <-chan time.Time
		if !d.Wake.IsZero() {
			due = time.After(time.Until(d.Wake))
		}
		var gone <-chan int
		if w.child != nil {
			gone = w.child.Gone()
		}
		select {
		case <-due:
		case <-w.wake:
		case status := <-gone:
			close(w.childGone)
			w.release(status)
		case signal := <-w.signals:
			if w.child != nil {
				w.child.Signal(signal.(syscall.Signal))
			}
		case <-ctx.Done():
			if w.child != nil {
				w.child.Kill()
			}
			return
		}
	}
}

func (w *workload) act(d restart.Decision) {
	switch d.Action {
	case restart.Start:
		w.start(d.Partitions)
	case restart.Terminate:
		w.child.Terminate()
		w.log.Info("Stopping the child")
	case restart.KillFenced:
		w.child.Kill()
		childKills.WithLabelValues(w.opts.Ring, reasonFenced).Inc()
		w.log.Info("Killing the child, since the shard is fenced")
	case restart.KillOverdue:
		w.child.Kill()
		childKills.WithLabelValues(w.opts.Ring, reasonDrainTimeout).Inc()
		w.log.Info("Killing the child, which has not ended in time after SIGTERM", "drainTimeout", w.opts.DrainTimeout.String())
	case restart.GiveUp:
		w.failure = fmt.Errorf("the child has not ended %s after SIGKILL: it may hang in the kernel, or run as another user", w.opts.DrainTimeout)
		w.leave()
	}
}

func (w *workload) start(set partition.Set) {
	selector := set.Selector(v1alpha1.PartitionLabel(w.opts.Ring))
	env := append(withSelector(os.Environ(), selector), SelectorVariable+"="+selector)
	if w.child, w.failure = child.Start(w.opts.path, withSelector(w.opts.Command, selector), env); w.failure != nil {
		w.release(child.StatusCannotRun)
		return
	}
	w.childGone = make(chan struct{})
	go w.guard(w.child, w.childGone)
	childStarts.WithLabelValues(w.opts.Ring).Inc()
	childPartitions.WithLabelValues(w.opts.Ring).Set(float64(set.Len()))
	w.log.Info("Started the child", "count", set.Len(), "partitions", set.String())
}

// guard is the fence of last resort. The Member and supervise both log, and so stand still when
// nobody reads the log, while the child goes on.
func (w *workload) guard(c *child.Child, childGone <-chan struct{}) {
	for ticks := time.Tick(protocol.DoubtWait(w.opts.LeaseDuration) / 20); w.member.Writable(); {
		select {
		case <-ticks:
		case <-childGone:
			return
		}
	}
	w.change(w.policy.Fence)
	c.Kill()
}

// release lets go of the partitions of a child that is gone.
func (w *workload) release(status int) {
	w.child = nil
	w.mu.Lock()
	// Even a child that exits cleanly may leave a write on the wire: controller-runtime, for one,
	// cancels its requests at SIGTERM. Nothing here can see them, so every end is doubted.
	w.member.WriteInDoubt(w.policy.Running())
	byItself := w.policy.Gone()
	w.mu.Unlock()
	w.member.Wake()
	childPartitions.WithLabelValues(w.opts.Ring).Set(0)

	if byItself || w.staying.Err() != nil {
		w.status = status
	}
	if byItself {
		w.leave()
		w.log.Info("The child has ended by itself, so the shard leaves the ring", "status", status)
	} else {
		w.log.Info("The child has ended", "status", status)
	}
}
