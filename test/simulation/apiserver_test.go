package simulation

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// apiServer is the only model in the simulation. Its objects are replaced, never changed.
type apiServer struct {
	w        *world
	revision int
	ring     *v1alpha1.ControllerRing
	table    *protocol.Table
	leases   []*protocol.Lease
	lock     leaderLease
}

func (a *apiServer) nextVersion() string {
	a.revision++
	return strconv.Itoa(a.revision)
}

func (a *apiServer) setRing(ring *v1alpha1.ControllerRing) {
	if a.ring = ring; ring != nil {
		ring.ResourceVersion = a.nextVersion()
	}
	for _, s := range a.w.shards {
		s.sendRing()
	}
	for _, s := range a.w.sharders {
		s.sendRing()
	}
}

func (a *apiServer) createRing() {
	w := a.w
	ring := &v1alpha1.ControllerRing{
		ObjectMeta: metav1.ObjectMeta{Name: ringName, UID: types.UID("R" + a.nextVersion())},
		Spec: v1alpha1.ControllerRingSpec{
			Cache:          v1alpha1.CacheShare,
			LeaseNamespace: namespace, BalanceBy: v1alpha1.BalanceByLoad, Partitions: pick[int32](w, 1, 3, 8, 16, 61),
			RebalanceDelay: &metav1.Duration{Duration: pick(w, 0, lease/15, lease/3)},
		},
	}
	if w.chance(0.15) {
		ring.Spec.MaxPartitionsPerShard = new(1 + ring.Spec.Partitions/3)
	}
	if w.caches && w.chance(0.7) {
		ring.Spec.Cache = v1alpha1.CacheWhole
	}
	w.logf("api", "ring %s has %d partitions", ring.UID, ring.Spec.Partitions)
	a.setRing(ring)
}

// markBalanced is the first write of the ring's status. Later ones decide nothing.
func (a *apiServer) markBalanced(uid types.UID) {
	if a.ring != nil && a.ring.UID == uid && !hasBalanced(a.ring) {
		ring := a.ring.DeepCopy()
		ring.Status.Conditions = append(ring.Status.Conditions, metav1.Condition{Type: v1alpha1.ConditionBalanced})
		a.setRing(ring)
	}
}

func hasBalanced(ring *v1alpha1.ControllerRing) bool {
	return meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionBalanced) != nil
}

func (a *apiServer) setTable(table *protocol.Table) {
	if a.table = table; table != nil {
		table.Version = a.nextVersion()
	}
	if a.w.tracing {
		a.w.logf("api", "%s", describeTable(table))
	}
	for _, s := range a.w.shards {
		s.sendTable()
	}
	for _, s := range a.w.sharders {
		s.sendTable()
	}
}

func (a *apiServer) createTable(table protocol.Table) (*protocol.Table, protocol.Outcome) {
	if a.table != nil {
		return nil, protocol.Stale
	}
	table.UID, table.Generation = types.UID("T"+a.nextVersion()), 1
	a.setTable(&table)
	return a.table, protocol.OK
}

func (a *apiServer) updateTable(table protocol.Table) (*protocol.Table, protocol.Outcome) {
	if a.table == nil || a.table.Version != table.Version {
		return nil, protocol.Stale
	}
	table.Generation++
	before := a.table
	a.setTable(&table)
	a.w.checkAccount(before, &table)
	return a.table, protocol.OK
}

func (a *apiServer) deleteTable(uid types.UID) protocol.Outcome {
	if a.table == nil || a.table.UID != uid {
		return protocol.Stale
	}
	a.setTable(nil)
	return protocol.OK
}

func indexOf(leases []*protocol.Lease, name string) int {
	return slices.IndexFunc(leases, func(l *protocol.Lease) bool { return l.Name == name })
}

func (a *apiServer) getLease(name string) (protocol.Lease, protocol.Outcome) {
	if i := indexOf(a.leases, name); i >= 0 {
		return *a.leases[i], protocol.OK
	}
	return protocol.Lease{}, protocol.Stale
}

func (a *apiServer) createLease(l protocol.Lease) (protocol.Lease, protocol.Outcome) {
	if indexOf(a.leases, l.Name) >= 0 {
		return protocol.Lease{}, protocol.Stale
	}
	l.Version = a.nextVersion()
	l.UID = types.UID("L" + l.Version)
	a.leases = append(a.leases, &l)
	a.announce(&l, false)
	return l, protocol.OK
}

func (a *apiServer) updateLease(l protocol.Lease) (protocol.Lease, protocol.Outcome) {
	i := indexOf(a.leases, l.Name)
	if i < 0 || a.leases[i].Version != l.Version {
		return protocol.Lease{}, protocol.Stale
	}
	old := a.leases[i]
	l.Version = a.nextVersion()
	a.leases[i] = &l
	if l.Ring != "" {
		a.announce(&l, false)
	} else if old.Ring != "" {
		a.announce(old, true) // To a watch with a selector, losing the label is a deletion.
	}
	return l, protocol.OK
}

func (a *apiServer) deleteLease(uid types.UID) protocol.Outcome {
	i := slices.IndexFunc(a.leases, func(l *protocol.Lease) bool { return l.UID == uid })
	if i < 0 {
		return protocol.Stale
	}
	l := a.leases[i]
	a.leases = slices.Delete(a.leases, i, i+1)
	a.announce(l, true)
	return protocol.OK
}

func (a *apiServer) labelled() []*protocol.Lease {
	return slices.DeleteFunc(slices.Clone(a.leases), func(l *protocol.Lease) bool { return l.Ring == "" })
}

func (a *apiServer) announce(l *protocol.Lease, gone bool) {
	if a.w.tracing {
		a.w.logf("api", "Lease %s of %s: gone=%t holder=%q evicted=%q successor=%t %s %s", l.UID, l.Shard, gone, l.Holder, l.Evicted, l.Successor, l.Report, l.Problem)
	}
	for _, s := range a.w.sharders {
		s.leaseWatch.send(func() { s.seeLease(l, gone) })
	}
}

func describeTable(t *protocol.Table) string {
	if t == nil {
		return "the table is deleted"
	}
	var text strings.Builder
	fmt.Fprintf(&text, "table %s of %s, generation %d, settling=%t", t.UID, t.RingUID, t.Generation, t.Settling)
	fmt.Fprintf(&text, ", whole=%t, [%s] accounted for by %q", t.Whole, t.Accounted, t.Written)
	for _, row := range t.Rows {
		fmt.Fprintf(&text, " | %s %s [%s]", row.Shard, row.LeaseUID, row.Granted)
		if !row.Releasing.Empty() {
			fmt.Fprintf(&text, " releasing [%s] since %d, offered [%s]", row.Releasing, row.ReleasingSince, row.Offered)
		}
	}
	return text.String()
}
