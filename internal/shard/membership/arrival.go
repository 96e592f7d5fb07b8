package membership

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/kube/wakeup"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

var errNoSharder = errors.New("no sharder has answered this shard, which could not take over from the replicas that are at work: " +
	"check that the sharder runs")

// arrival is what others learn of a shard that gets no partitions yet: the sharder why it has not joined,
// and a rollout whether it may stop an older replica. No hand-over rests on it.
type arrival struct {
	wake chan struct{}

	// mu guards the rest.
	mu sync.Mutex
	// first and latest have no ring until there is one.
	first, latest outlook
	// answered says that a sharder has written since this process came, or that the process replaces one that has crashed.
	answered bool
	// alone says that no other shard is at work.
	alone bool
}

// outlook is what the Machine has seen.
type outlook struct {
	ring  *v1alpha1.ControllerRing
	table protocol.Table
	// waiting is why the shard has no Lease, or "".
	waiting string
	// lockedOut says that an unsharded leader, or another version, may be at work.
	lockedOut bool
}

func (a *arrival) see(m *Machine, why error) {
	now := outlook{ring: m.ring, lockedOut: m.opts.Locked && time.Now().After(m.lockedUntil)}
	if m.table != nil {
		now.table = *m.table
	}
	if why != nil && m.ring != nil && m.current == nil && m.link.other == nil && !m.stopping {
		now.waiting = why.Error()
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.first.ring == nil || now.ring != nil && now.ring.UID != a.first.ring.UID {
		a.first = now
	}
	if now.waiting == "" && a.latest.waiting != "" || now.table.UID != a.latest.table.UID {
		wakeup.Send(a.wake)
	}
	a.latest = now
	a.answered = a.answered || m.link.other != nil && !m.link.other.Ended() ||
		now.ring != nil && (now.table.Version != a.first.table.Version || !equality.Semantic.DeepEqual(now.ring.Status, a.first.ring.Status))
}

// Unanswered returns an error while other replicas are at work, and no sharder would give this one their
// partitions. A rollout must then not stop them.
func (m *Member) Unanswered() error {
	a := &m.arrival
	a.mu.Lock()
	defer a.mu.Unlock()
	if m.opts.Embedded() || a.answered || a.latest.ring == nil || !a.latest.lockedOut && (a.alone || len(a.latest.table.Rows) == 0) {
		return nil
	}
	return errNoSharder
}

// arrive keeps the shard's notice, and what it knows of its peers, up to date until ctx ends.
func (m *Member) arrive(ctx context.Context) {
	a, ticks := &m.arrival, time.Tick(protocol.RenewAfter(m.opts.LeaseDuration))
	var posted protocol.Lease
	renewals := map[types.UID]renewal{}
	for ctx.Err() == nil {
		// Most shards have joined by the first tick, and need no notice.
		due := posted.Name != ""
		select {
		case <-ctx.Done():
		case <-a.wake:
		case <-ticks:
			due = true
		}
		a.mu.Lock()
		now, answered := a.latest, a.answered
		a.mu.Unlock()

		if now.waiting != "" && due && ctx.Err() == nil {
			posted = protocol.NewNotice(now.ring.Spec.LeaseNamespace, m.opts.Ring, m.opts.Name, now.table.UID, now.waiting)
			m.post(ctx, posted, m.client.holder)
		} else if posted.Name != "" {
			m.post(ctx, posted, "")
			posted = protocol.Lease{}
		}
		if !answered && len(now.table.Rows) > 0 {
			alone := m.allStopped(ctx, &now.table, renewals)
			a.mu.Lock()
			a.alone = alone
			a.mu.Unlock()
		}
	}
}

// post writes a notice, or with no holder ends it. What fails is in the log as the cause of the wait, or expires.
func (m *Member) post(ctx context.Context, notice protocol.Lease, holder string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), m.client.timeout)
	defer cancel()
	leases := m.Leases().Leases(notice.Namespace)
	obj, err := leases.Get(ctx, notice.Name, metav1.GetOptions{})
	stored := protocol.ParseLease(obj)
	notice.UID, notice.Version, notice.Holder = stored.UID, stored.Version, holder
	notice.Duration, notice.Renewal = m.opts.LeaseDuration, max(time.Now().UnixMicro(), stored.Renewal+1)
	if notice.WriteTo(obj); apierrors.IsNotFound(err) && holder != "" {
		_, _ = leases.Create(ctx, obj, metav1.CreateOptions{})
	} else if err == nil && stored.Holder == m.client.holder {
		_, _ = leases.Update(ctx, obj, metav1.UpdateOptions{})
	}
}

// renewal is a Lease's latest, and when it was first seen.
type renewal struct {
	value int64
	seen  time.Time
}

// allStopped reports whether each row's Lease has ended, or has stood still for its duration.
func (m *Member) allStopped(ctx context.Context, table *protocol.Table, renewals map[types.UID]renewal) bool {
	ctx, cancel := context.WithTimeout(ctx, m.client.timeout)
	defer cancel()
	stopped := true
	for _, row := range table.Rows {
		obj, err := m.Leases().Leases(table.LeaseNamespace).Get(ctx, protocol.LeaseName(m.opts.Ring, row.Shard), metav1.GetOptions{})
		lease := protocol.ParseLease(obj)
		if last, known := renewals[row.LeaseUID]; !known || err == nil && last.value != lease.Renewal {
			renewals[row.LeaseUID] = renewal{lease.Renewal, time.Now()}
		}
		ended := apierrors.IsNotFound(err) || err == nil && (lease.Ended() || lease.UID != row.LeaseUID)
		stopped = stopped && (ended || time.Since(renewals[row.LeaseUID].seen) > row.LeaseDuration)
	}
	return stopped
}
