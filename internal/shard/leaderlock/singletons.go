package leaderlock

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// SingletonsSuffix makes the name of the Lease through which shards elect the one that runs singletons.
const SingletonsSuffix = "-singletons"

// Singletons is the lock that a shard's manager elects through. A shard stands for election only once
// it has something to run as leader, since a leader exits when it loses the API server. And it does
// so only while the ring holds the leader lock, or an unsharded leader would run the same.
type Singletons struct {
	Lock *Lock
	// Process is this process's identity.
	Process string

	lease   atomic.Pointer[resourcelock.LeaseLock]
	needed  atomic.Bool
	elected atomic.Bool
}

// Beside names the Lease, after the leader Lease.
func (s *Singletons) Beside(leader *resourcelock.LeaseLock) {
	lease := *leader
	lease.LeaseMeta.Name += SingletonsSuffix
	lease.LockConfig.Identity = s.Process
	s.lease.Store(&lease)
}

// Need says that there is something to run as leader.
func (s *Singletons) Need() { s.needed.Store(true) }

// Needed reports whether Need has been called.
func (s *Singletons) Needed() bool { return s.needed.Load() }

// Elected reports whether this process has ever been the leader.
func (s *Singletons) Elected() bool { return s.elected.Load() }

// Get implements resourcelock.Interface. It waits until the shard may stand for election.
func (s *Singletons) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	err := wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(context.Context) (bool, error) {
		return s.Elected() || s.needed.Load() && s.Lock.Status().Valid(), nil
	})
	if err != nil {
		// The process is stopping. The elector would log an error, and is silent about another holder.
		return &resourcelock.LeaderElectionRecord{HolderIdentity: "nobody", LeaseDurationSeconds: math.MaxInt32}, []byte("nobody"), nil //nolint:nilerr
	}
	return s.lease.Load().Get(ctx)
}

// Create implements resourcelock.Interface.
func (s *Singletons) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return s.wrote(s.lease.Load().Create(ctx, record))
}

// Update implements resourcelock.Interface.
func (s *Singletons) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return s.wrote(s.lease.Load().Update(ctx, record))
}

func (s *Singletons) wrote(err error) error {
	if err == nil {
		s.elected.Store(true)
	}
	return err
}

// RecordEvent implements resourcelock.Interface.
func (s *Singletons) RecordEvent(text string) {
	if s.Elected() {
		s.lease.Load().RecordEvent(text)
	}
}

// Identity implements resourcelock.Interface.
func (s *Singletons) Identity() string { return s.Process }

// Describe implements resourcelock.Interface.
func (s *Singletons) Describe() string {
	if lease := s.lease.Load(); lease != nil {
		return lease.Describe()
	}
	return "the Lease of the ring's singletons"
}
