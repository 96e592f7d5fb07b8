// Package election keeps a ring apart from an unsharded leader, and elects the shard that runs singletons.
package election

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
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shard/leaderlock"
	"github.com/ringshard/ringshard/internal/shard/membership"
)

var errLockLost = errors.New("leader election lost: the ring's hold on the leader Lease was not renewed in time")

// Election is one shard's part in both.
type Election struct {
	// Embedded tells an embedded ring from an installed one, and from one with another plan. It is set before Begin.
	Embedded string

	ring       string
	pooled     bool
	wanted     atomic.Bool
	member     *membership.Member
	lock       leaderlock.Lock
	singletons *leaderlock.Singletons
	// own is what OwnLease returns.
	own types.NamespacedName
	// lease is the leader Lease. If its namespace is empty, it is in the ring's.
	lease resourcelock.LeaseLock
	// identity gets the one that the shards share, once the controllers have been sorted.
	identity chan string
	// behind is set from when another holder is seen until the cache has caught up with its writes.
	behind atomic.Bool
	// duration is that of the hold on the lock, and timeout that of a request for it.
	duration, timeout time.Duration
}

// New changes opts, which must pass Check, so that the manager elects through the singletons' Lease.
func New(identity membership.Options, member *membership.Member, opts *manager.Options) (_ *Election, err error) {
	e := &Election{ring: identity.Ring, pooled: identity.Pool != "", member: member, identity: make(chan string, 1)}
	// A program that asks for a long lease rides out that long an outage, as a singleton too.
	e.duration = max(identity.LeaseDuration, ptr.Deref(opts.LeaseDuration, 0).Truncate(time.Second))
	// controller-runtime gives a request of its election half of RenewDeadline.
	e.timeout = max(ptr.Deref(opts.RenewDeadline, 0)/2, e.duration/5, time.Second)
	e.singletons = &leaderlock.Singletons{Lock: &e.lock, Process: identity.Name + "_" + string(uuid.NewUUID())}
	e.lease = resourcelock.LeaseLock{Client: member.Leases(), Labels: opts.LeaderElectionLabels}
	switch given, isGiven := opts.LeaderElectionResourceLockInterface.(*resourcelock.LeaseLock); {
	case !opts.LeaderElection:
		// Such a program has one replica, so its singletons must have one instance.
		e.lease.LeaseMeta.Name = "ringshard-" + identity.Ring
	case isGiven:
		e.lease = *given
		e.singletons.Process = given.Identity()
	default:
		e.lease.LeaseMeta = metav1.ObjectMeta{Name: opts.LeaderElectionID, Namespace: LeaseNamespace(*opts)}
		if opts.LeaderElectionConfig != nil {
			e.lease.Client, err = coordinationclient.NewForConfig(opts.LeaderElectionConfig)
		}
	}
	if e.lease.Client == member.Leases() {
		e.own = types.NamespacedName{Namespace: e.lease.LeaseMeta.Namespace, Name: e.lease.LeaseMeta.Name}
	}
	opts.LeaderElection, opts.LeaderElectionResourceLockInterface = true, e.singletons
	return e, err
}

// LeaderLease returns the Lease that the options name, whether or not they ask for an election.
func LeaderLease(opts manager.Options) types.NamespacedName {
	if given, ok := opts.LeaderElectionResourceLockInterface.(*resourcelock.LeaseLock); ok {
		return types.NamespacedName{Namespace: cmp.Or(given.LeaseMeta.Namespace, LeaseNamespace(opts)), Name: given.LeaseMeta.Name}
	}
	return types.NamespacedName{Namespace: LeaseNamespace(opts), Name: opts.LeaderElectionID}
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

// Begin takes the names of the singleton controllers. Shards share the lock only with those that have
// the same, or one would reconcile what the others have divided.
func (e *Election) Begin(names sets.Set[string]) {
	identity := "ringshard:" + e.ring + e.Embedded
	if names.Len() > 0 {
		identity += fmt.Sprintf(":%.4x", sha256.Sum256([]byte(strings.Join(sets.List(names), ","))))
	}
	e.identity <- identity
}

// Run holds the lock until ctx ends, which is after the shard and the singletons have stopped. It returns an
// error as soon as singletons run here without it. After another holder, catchUp comes before any work.
func (e *Election) Run(ctx context.Context, ringNamespace func() string, catchUp func(context.Context)) error {
	select {
	case e.lease.LockConfig.Identity = <-e.identity:
	case <-ctx.Done():
		return nil
	}
	e.lease.LeaseMeta.Namespace = cmp.Or(e.lease.LeaseMeta.Namespace, ringNamespace())
	e.singletons.Beside(&e.lease)

	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	running.Go(func() {
		e.lock.Run(ctx, &e.lease, e.duration, e.timeout, func(status *leaderlock.Status) {
			if status.Rival != "" {
				e.behind.Store(true)
			}
			if !status.Valid() || !e.behind.Load() {
				e.member.SeeLock(status.Until)
			}
		})
	})
	running.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if e.behind.Load() && e.lock.Status().Valid() {
				catchUp(ctx)
				e.behind.Store(false)
				e.member.SeeLock(e.lock.Status().Until)
			}
		}, 50*time.Millisecond)
	})
	if wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(context.Context) (bool, error) {
		return e.Deposed(), nil
	}) != nil {
		return nil
	}
	return errLockLost
}

// Deposed reports whether singletons run here although the ring does not hold the lock.
func (e *Election) Deposed() bool {
	return e.singletons.Elected() && !e.lock.Status().Valid()
}

// Holds reports whether the ring holds the lock.
func (e *Election) Holds() bool { return e.lock.Status().Valid() }

// Waiting returns why the shard may not work, or nil.
func (e *Election) Waiting() error {
	switch status := e.lock.Status(); {
	case status.Err != nil && !status.Valid():
		return status.Err
	case strings.HasPrefix(status.Rival+":", "ringshard:"+e.ring+":"):
		return membership.StandBy(fmt.Errorf("a version with other singleton controllers holds the leader Lease %s: this one starts when all its shards have stopped", e.lease.Describe()))
	case status.Rival != "":
		return membership.StandBy(fmt.Errorf("%.300q holds the leader Lease %s: the shards start when it has stopped", status.Rival, e.lease.Describe()))
	case e.behind.Load():
		return membership.StandBy(errors.New("the shard is taking over from the last leader"))
	case !status.Valid():
		return errors.New("the ring does not hold the leader Lease yet")
	default:
		return nil
	}
}

// Need says that there is something to run as leader. A pool's shard never stands for that.
func (e *Election) Need() {
	if e.wanted.Store(true); !e.pooled {
		e.singletons.Need()
	}
}

// Wanted reports whether Need has been called.
func (e *Election) Wanted() bool { return e.wanted.Load() }

// Leadership returns the shard's part in the election for singletons.
func (e *Election) Leadership() protocol.Leadership {
	switch {
	case !e.singletons.Needed():
		return ""
	case e.singletons.Elected():
		return protocol.Elected
	default:
		return protocol.Candidate
	}
}

// OwnLease returns the leader Lease, if the shard holds it with its own credentials.
func (e *Election) OwnLease() types.NamespacedName { return e.own }
