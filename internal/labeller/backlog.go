package labeller

import (
	"maps"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/ringshard/ringshard/internal/kube/wakeup"
	"github.com/ringshard/ringshard/internal/ring/placement"
)

const (
	// maxBacklog is the most objects that wait. Beyond it, one audit replaces them.
	maxBacklog = 4096
	// siftFrom is the size from which a backlog is rid of the objects that turn out to be right.
	siftFrom = 256
	// maxScopes is the most namespaces that are audited one by one.
	maxScopes = 64
	// maxDeferrals is the most audits in a row that main objects wait for, so that owners that never
	// stop changing cannot keep them out of the ring.
	maxDeferrals = 3
)

// scopes is a bounded set of namespaces to audit. metav1.NamespaceAll stands for the whole cluster.
type scopes sets.Set[string]

func (s *scopes) add(namespace string) {
	switch {
	case s.covers(namespace):
	case namespace == metav1.NamespaceAll || len(*s) >= maxScopes:
		*s = scopes{metav1.NamespaceAll: {}}
	case *s == nil:
		*s = scopes{namespace: {}}
	default:
		(*s)[namespace] = sets.Empty{}
	}
}

func (s *scopes) covers(namespace string) bool {
	return sets.Set[string](*s).HasAny(namespace, metav1.NamespaceAll)
}

// item is an object whose label may be wrong.
type item struct {
	kind *placement.Kind
	obj  metav1.Object
	// created says that the watch saw the object being created like this.
	created bool
	// unsure says that it takes a read to tell whether the label is wrong.
	unsure bool
}

// scopeOf returns the audit that covers an object and its descendants.
func scopeOf(kind *placement.Kind, obj metav1.Object) string {
	if kind.GroupKind == placement.NamespaceKind {
		return obj.GetName()
	}
	return obj.GetNamespace()
}

// backlog is the work that waits for a Run's loop.
type backlog struct {
	wake chan struct{}
	// crowded says that there are unsure items to sift.
	crowded chan struct{}

	mu     sync.Mutex // Guards the fields below.
	items  map[types.UID]item
	audits scopes
	// moving are those of the audits in which descendants have to follow an owner or a namespace.
	moving scopes
	// deferring says that a main object waits for the next audits, and deferrals how many it has waited for.
	deferring bool
	deferrals int
}

func newBacklog() *backlog {
	return &backlog{wake: make(chan struct{}, 1), crowded: make(chan struct{}, 1), items: map[types.UID]item{}}
}

func (b *backlog) change(f func()) {
	b.mu.Lock()
	f()
	b.mu.Unlock()
	wakeup.Send(b.wake)
}

func (b *backlog) add(it item) {
	b.change(func() {
		uid := it.obj.GetUID()
		it.created = it.created || b.items[uid].created
		b.items[uid] = it
		if it.unsure && len(b.items) >= siftFrom {
			wakeup.Send(b.crowded)
		}
		if len(b.items) > maxBacklog {
			b.items = map[types.UID]item{}
			b.audits.add(metav1.NamespaceAll)
		}
	})
}

// unsure returns the unsure items. They stay in the backlog, so that no owner can overtake them.
func (b *backlog) unsure() (items []item) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, it := range b.items {
		if it.unsure {
			items = append(items, it)
		}
	}
	return items
}

// settle drops an unsure item or keeps it for good, unless it has been taken or replaced meanwhile.
func (b *backlog) settle(it item, keep bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch uid := it.obj.GetUID(); {
	case b.items[uid].obj != it.obj:
	case keep:
		it.unsure = false
		b.items[uid] = it
	default:
		delete(b.items, uid)
	}
}

func (b *backlog) forget(uid types.UID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.items, uid)
}

func (b *backlog) audit(scope string) {
	b.change(func() { b.audits.add(scope) })
}

// moved asks for an audit, and keeps main objects in its scope from being labelled before it.
func (b *backlog) moved(scope string) {
	b.change(func() {
		b.audits.add(scope)
		b.moving.add(scope)
	})
}

// deferred reports whether a main object in scope must wait for an audit, which will then see it.
func (b *backlog) deferred(scope string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	wait := b.moving.covers(scope) && b.deferrals < maxDeferrals
	b.deferring = b.deferring || wait
	return wait
}

func (b *backlog) anyDeferred() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.deferring
}

func (b *backlog) takeAudits() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	taken := slices.Sorted(maps.Keys(b.audits))
	if b.deferrals++; !b.deferring {
		b.deferrals = 0
	}
	b.audits, b.moving, b.deferring = nil, nil, false
	return taken
}

func (b *backlog) takeItems() []item {
	b.mu.Lock()
	defer b.mu.Unlock()
	taken := slices.Collect(maps.Values(b.items))
	b.items = map[types.UID]item{}
	return taken
}
