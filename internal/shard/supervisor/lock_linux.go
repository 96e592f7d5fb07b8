package supervisor

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/shard/election"
	"github.com/ringshard/ringshard/internal/shard/membership"
)

// lock is the ring's hold on the program's leader Lease. It is nil if none was named.
type lock struct {
	election *election.Election
	// usable gets the ring once the program could work in it. A shard of a mistyped ring must not keep a leader out.
	usable chan *v1alpha1.ControllerRing
}

func newLock(opts Options, member *membership.Member) (*lock, error) {
	if !opts.Locked {
		return nil, nil
	}
	e, err := election.New(opts.Options, member, &manager.Options{
		LeaderElection: true,
		LeaderElectionResourceLockInterface: &resourcelock.LeaseLock{
			Client: member.Leases(), LeaseMeta: metav1.ObjectMeta{Namespace: opts.leaderLease.Namespace, Name: opts.leaderLease.Name},
		},
	})
	return &lock{e, make(chan *v1alpha1.ControllerRing, 1)}, err
}

func (l *lock) see(grant membership.Grant) {
	if l != nil && grant.Ring != nil && !grant.Whole {
		select {
		case l.usable <- grant.Ring:
		default:
		}
	}
}

func (l *lock) waiting() error {
	if l == nil {
		return nil
	}
	return l.election.Waiting()
}

func (l *lock) hold(ctx context.Context) {
	if l == nil {
		return
	}
	select {
	case <-ctx.Done():
	case ring := <-l.usable:
		l.election.Begin(nil)
		// It fails only under singletons. There is nothing to catch up with, since each child lists anew.
		_ = l.election.Run(ctx, func() string { return ring.Spec.LeaseNamespace }, func(context.Context) {})
	}
}
