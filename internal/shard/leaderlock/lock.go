package leaderlock

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// Status is what a shard knows of the lock.
type Status struct {
	// Until is how long the ring holds it.
	Until time.Time
	// Rival is who holds it instead, or "".
	Rival string
	// Err is that of the latest request.
	Err error
}

// Valid reports whether the shard may work right now.
func (s *Status) Valid() bool { return time.Now().Before(s.Until) }

// Lock connects a Machine to the API server and the clock.
type Lock struct {
	status atomic.Pointer[Status]
}

// Status takes no lock.
func (l *Lock) Status() *Status {
	if s := l.status.Load(); s != nil {
		return s
	}
	return &Status{}
}

// Run holds the Lease under its identity, whenever nobody else does, until ctx ends. It calls changed
// after each request.
func (l *Lock) Run(ctx context.Context, lease *resourcelock.LeaseLock, duration, timeout time.Duration, changed func(*Status)) {
	m := NewMachine(lease.Identity(), duration)
	// Writes keep what only people read.
	var last resourcelock.LeaderElectionRecord
	for ctx.Err() == nil {
		req, wake := m.Decide(time.Now())
		if req == nil {
			select {
			case <-ctx.Done():
			case <-time.After(time.Until(wake)):
			}
			continue
		}
		err := send(ctx, lease, req, &last, timeout)
		outcome := protocol.OutcomeOf(err)
		if req.Verb == Create && apierrors.IsNotFound(err) {
			outcome = protocol.Failed // The namespace is missing.
		}
		m.Done(time.Now(), req, outcome, Record{
			Holder: last.HolderIdentity, Renewed: last.RenewTime.Unix(), Duration: time.Duration(last.LeaseDurationSeconds) * time.Second,
		})
		status := &Status{Until: m.Until(), Rival: m.Rival()}
		if outcome == protocol.Failed {
			status.Err = fmt.Errorf("cannot hold the leader Lease %s, on which a shard needs get, create and update: %w", lease.Describe(), err)
		} else if err != nil || req.Verb == Get && !status.Valid() && status.Rival == "" {
			status.Err = l.Status().Err // The write that follows tells more.
		}
		l.status.Store(status)
		changed(status)
	}
}

func send(ctx context.Context, lease *resourcelock.LeaseLock, req *Request, last *resourcelock.LeaderElectionRecord, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if req.Verb == Get {
		read, _, err := lease.Get(ctx)
		if err == nil {
			*last = *read
		}
		return err
	}
	next := resourcelock.LeaderElectionRecord{
		HolderIdentity: req.Record.Holder, LeaseDurationSeconds: int(req.Record.Duration / time.Second),
		RenewTime: metav1.Unix(req.Record.Renewed, 0), AcquireTime: last.AcquireTime, LeaderTransitions: last.LeaderTransitions,
	}
	if last.HolderIdentity != next.HolderIdentity {
		next.AcquireTime, next.LeaderTransitions = metav1.Now(), last.LeaderTransitions+1
	}
	if req.Verb == Create {
		return lease.Create(ctx, next)
	}
	return lease.Update(ctx, next)
}
