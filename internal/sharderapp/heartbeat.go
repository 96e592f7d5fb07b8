package sharderapp

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// unelected is the identity of every sharder that runs without an election, so that one which is
// restarted need not wait for the Lease.
const unelected = "unelected"

// heartbeat holds the leader's Lease for a sharder that works whether or not it has it. That Lease is
// how others can tell that the rings' conditions are current.
func heartbeat(lock resourcelock.Interface) (manager.RunnableFunc, error) {
	const period = 2 * time.Second
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lock, LeaseDuration: 15 * time.Second, RenewDeadline: renewDeadline, RetryPeriod: period, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(context.Context) {}, OnStoppedLeading: func() {}},
	})
	return func(ctx context.Context) error {
		wait.UntilWithContext(ctx, elector.Run, period)
		return nil
	}, err
}
