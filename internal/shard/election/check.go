package election

import (
	"errors"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// Check returns why shards cannot share the leader election of a manager, or nil.
func Check(opts manager.Options) error {
	switch _, isLease := opts.LeaderElectionResourceLockInterface.(*resourcelock.LeaseLock); {
	case !opts.LeaderElection, isLease:
		return nil
	case opts.LeaderElectionResourceLockInterface != nil:
		return errors.New("the manager's option LeaderElectionResourceLockInterface cannot be honoured on a shard, so leave it unset: " +
			"shards can share only a *resourcelock.LeaseLock")
	case opts.LeaderElectionID == "":
		return errors.New("LeaderElectionID must be configured")
	default:
		return nil
	}
}
