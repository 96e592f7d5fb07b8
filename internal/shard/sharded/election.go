package sharded

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/ringshard/ringshard/internal/shard/leaderlock"
	"github.com/ringshard/ringshard/internal/shard/membership"
)

var errLockLost = errors.New("leader election lost: the ring's hold on the leader Lease was not renewed in time")

// election keeps the ring apart from an unsharded leader, and elects the shard that runs singletons.
type election struct {
	shard      *Shard
	lock       leaderlock.Lock
	singletons *leaderlock.Singletons
	// lease is the leader Lease. If its namespace is empty, it is in the ring's.
	lease resourcelock.LeaseLock
	// identity gets the one that the shards share, once the controllers have been sorted.
	identity chan string
	// behind is set from when another holder is seen until the cache has caught up with its writes.
	behind atomic.Bool
	asked  sync.Once
	// duration is that of the hold on the lock.
	duration time.Duration
	// abandon ends abandoned, and with it every runnable of the manager at once.
	abandon   context.CancelFunc
	abandoned context.Context
}

// newElection changes opts so that the manager elects through the singletons' Lease.
func newElection(s *Shard, opts *manager.Options) (_ *election, err error) {
	e := &election{shard: s, identity: make(chan string, 1)}
	// A program that asks for a long lease rides out that long an outage, as a singleton too.
	e.duration = max(s.identity.LeaseDuration, ptr.Deref(opts.LeaseDuration, 0).Truncate(time.Second))
	e.singletons = &leaderlock.Singletons{Lock: &e.lock, Process: s.identity.Name + "_" + string(uuid.NewUUID())}
	e.lease = resourcelock.LeaseLock{Client: s.member.Leases(), Labels: opts.LeaderElectionLabels}
	switch given, isGiven := opts.LeaderElectionResourceLockInterface.(*resourcelock.LeaseLock); {
	case !opts.LeaderElection:
		// Such a program has one replica, so its singletons must have one instance.
		e.lease.LeaseMeta.Name = "ringshard-" + s.identity.Ring
	case isGiven:
		e.lease = *given
		e.singletons.Process = given.Identity()
	case opts.LeaderElectionID == "":
		return nil, errors.New("LeaderElectionID must be configured")
	default:
		e.lease.LeaseMeta = metav1.ObjectMeta{Name: opts.LeaderElectionID, Namespace: LeaseNamespace(*opts)}
		if opts.LeaderElectionConfig != nil {
			e.lease.Client, err = coordinationclient.NewForConfig(opts.LeaderElectionConfig)
		}
	}
	opts.LeaderElection, opts.LeaderElectionResourceLockInterface = true, e.singletons

	e.abandoned, e.abandon = context.WithCancel(context.Background())
	base := opts.BaseContext
	if base == nil {
		base = context.Background
	}
	opts.BaseContext = func() context.Context {
		ctx, cancel := context.WithCancel(base())
		context.AfterFunc(e.abandoned, cancel)
		return ctx
	}
	return e, err
}

// LeaseNamespace returns the manager's leader election namespace, or else the pod's or kubeconfig's.
func LeaseNamespace(opts manager.Options) string {
	inPod, _ := os.ReadFile("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	if f := flag.Lookup("kubeconfig"); f != nil { // controller-runtime's.
		rules.ExplicitPath = f.Value.String()
	}
	configured, _, _ := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{}).Namespace()
	return cmp.Or(opts.LeaderElectionNamespace, strings.TrimSpace(string(inPod)), configured, metav1.NamespaceDefault)
}

// sorted starts the election. Shards share the lock only with those that have the same singleton
// controllers, or one would reconcile what the others have divided.
func (e *election) sorted(singletons []*controller) {
	names := sets.New[string]()
	for _, c := range singletons {
		names.Insert(c.name)
	}
	identity := "ringshard:" + e.shard.identity.Ring
	if names.Len() > 0 {
		identity += fmt.Sprintf(":%.4x", sha256.Sum256([]byte(strings.Join(sets.List(names), ","))))
	}
	e.identity <- identity
}

// run holds the lock until ctx ends, which is after the shard and the singletons have stopped.
func (e *election) run(ctx context.Context) error {
	s := e.shard
	select {
	case e.lease.LockConfig.Identity = <-e.identity:
	case <-ctx.Done():
		return nil
	}
	e.lease.LeaseMeta.Namespace = cmp.Or(e.lease.LeaseMeta.Namespace, s.layouts.Current().Source.Spec.LeaseNamespace)
	e.singletons.Beside(&e.lease)

	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() {
		e.lock.Run(ctx, &e.lease, e.duration, func(status *leaderlock.Status) {
			if status.Rival != "" {
				e.behind.Store(true)
			}
			if !status.Held() || !e.behind.Load() {
				s.member.SeeLock(status.Until)
			}
		})
	})
	running.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if e.behind.Load() && e.lock.Status().Held() {
				s.router.Whole.CatchUp(ctx)
				e.behind.Store(false)
				s.member.SeeLock(e.lock.Status().Until)
			}
		}, 50*time.Millisecond)
	})
	if wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(context.Context) (bool, error) {
		return e.lost(), nil
	}) != nil {
		return nil
	}
	// Like any leader that has lost its Lease, it has no time to stop in good order.
	e.abandon()
	return errLockLost
}

// lost reports whether singletons run here although the ring does not hold the lock.
func (e *election) lost() bool {
	return e.abandoned.Err() != nil || e.singletons.Elected() && !e.lock.Status().Held()
}

// waiting returns why the shard may not work, or nil.
func (e *election) waiting() error {
	switch status := e.lock.Status(); {
	case status.Err != nil && !status.Held():
		return status.Err
	case status.Rival != "":
		return membership.StandBy(fmt.Errorf("%.300q holds the leader Lease %s: the shards start when it has stopped", status.Rival, e.lease.Describe()))
	case e.behind.Load():
		return membership.StandBy(errors.New("the shard is taking over from the last leader"))
	case !status.Held():
		return errors.New("the ring does not hold the leader Lease yet")
	default:
		return nil
	}
}
