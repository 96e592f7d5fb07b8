package labeller

import (
	"context"
	"errors"
	"hash/maphash"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/utils/lru"

	"github.com/ringshard/ringshard/internal/ring/placement"
)

const (
	maxCachedOwners = 4096
	// maxTrackedOwners bounds the fingerprints, which take about 20 bytes each.
	maxTrackedOwners = 200_000
)

var (
	namespaces   = corev1.SchemeGroupVersion.WithResource("namespaces")
	errNotCached = errors.New("not cached")
	seed         = maphash.MakeSeed()
)

// owners reads the owners and namespaces that other objects' labels depend on, and notices when one
// of them changes in a way that matters. A watch event does not say what changed, so a fingerprint of
// each object that was read is kept to compare with.
type owners struct {
	objects metadata.Interface
	// namespaceKind is Namespace in its role under the namespaceSelector, apart from any as an owner.
	namespaceKind *placement.Kind
	moved         func(scope string)

	mu           sync.Mutex // Guards the fields below.
	cached       *lru.Cache // placement.Ref to *metav1.ObjectMeta, which is nil if there is no such object.
	fingerprints map[uint64]uint64
	overflowed   bool
	reading      map[placement.Ref]*read
}

// read is a GET in flight.
type read struct {
	done chan struct{}
	// seen are the fingerprints of the events that came meanwhile, which the answer may predate.
	seen map[uint64]struct{}
}

func newOwners(ring *placement.Ring, objects metadata.Interface, moved func(scope string)) *owners {
	return &owners{
		objects: objects, moved: moved,
		namespaceKind: &placement.Kind{GroupKind: placement.NamespaceKind, Resource: namespaces, ObjectSelector: ring.NamespaceSelector},
		cached:        lru.New(maxCachedOwners), fingerprints: map[uint64]uint64{}, reading: map[placement.Ref]*read{},
	}
}

// fingerprint sums up what obj means to the objects that depend on it. It is 0 for no object.
func fingerprint(kind *placement.Kind, obj *metav1.ObjectMeta) uint64 {
	if obj == nil {
		return 0
	}
	var state struct {
		selected   bool
		controller schema.GroupKind
		name       string
	}
	state.selected = kind.ObjectSelector.Matches(labels.Set(obj.Labels))
	if owner := placement.OwnerOf(kind, obj); owner != nil {
		state.controller, state.name = placement.KindOf(owner), owner.Name
	}
	return maphash.Comparable(seed, state) | 1
}

// observe takes in a watch event. obj is nil for a deletion, which leaves the descendants as they are.
func (o *owners) observe(ref placement.Ref, obj *metav1.ObjectMeta) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if read := o.reading[ref]; read != nil {
		read.seen[fingerprint(ref.Kind, obj)] = struct{}{}
	}
	id := maphash.Comparable(seed, ref)
	known, tracked := o.fingerprints[id]
	if tracked && known == fingerprint(ref.Kind, obj) || !tracked && !o.overflowed {
		return
	}
	// The event may be older than what was read, so it only prompts another read.
	o.cached.Remove(ref)
	delete(o.fingerprints, id)
	if tracked && obj != nil {
		o.moved(o.scopeOf(ref))
	}
}

func (o *owners) scopeOf(ref placement.Ref) string {
	if ref.Kind == o.namespaceKind {
		return ref.Name
	}
	return ref.Namespace
}

// reset forgets everything. An audit of the whole cluster must follow.
func (o *owners) reset() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.cached.Clear()
	o.fingerprints, o.overflowed = map[uint64]uint64{}, false
}

// blind reports whether some owners can change unnoticed.
func (o *owners) blind() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.overflowed
}

func (o *owners) get(ctx context.Context, ref placement.Ref, cachedOnly bool) (*metav1.ObjectMeta, error) {
	for {
		o.mu.Lock()
		cached, ok := o.cached.Get(ref)
		if ok || cachedOnly {
			o.mu.Unlock()
			if !ok {
				return nil, errNotCached
			}
			return cached.(*metav1.ObjectMeta), nil
		}
		current, joined := o.reading[ref]
		if !joined {
			current = &read{done: make(chan struct{}), seen: map[uint64]struct{}{}}
			o.reading[ref] = current
		}
		o.mu.Unlock()

		if joined {
			<-current.done
		} else if err := o.fetch(ctx, ref, current); err != nil {
			return nil, err
		}
	}
}

// fetch reads an object into the cache, unless an event casts doubt on the answer.
func (o *owners) fetch(ctx context.Context, ref placement.Ref, current *read) error {
	defer close(current.done)
	var obj *metav1.ObjectMeta
	found, err := get(ctx, o.objects.Resource(ref.Kind.Resource).Namespace(ref.Namespace), ref.Name)
	if err == nil {
		obj = placement.Essentials(ref.Kind, found)
	}

	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.reading, ref)
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	id, now := maphash.Comparable(seed, ref), fingerprint(ref.Kind, obj)
	if delete(current.seen, now); len(current.seen) > 0 {
		return nil
	}
	known, tracked := o.fingerprints[id]
	if tracked && known != now && obj != nil {
		o.moved(o.scopeOf(ref))
	}
	if tracked || len(o.fingerprints) < maxTrackedOwners {
		o.fingerprints[id] = now
	} else {
		o.overflowed = true
	}
	o.cached.Add(ref, obj)
	return nil
}

// reader is a placement.Reader. With cachedOnly, it returns errNotCached rather than wait.
type reader struct {
	owners     *owners
	cachedOnly bool
}

func (r reader) Owner(ctx context.Context, ref placement.Ref, _ types.UID) (metav1.Object, error) {
	obj, err := r.owners.get(ctx, ref, r.cachedOnly)
	switch {
	case err != nil:
		return nil, err
	case obj == nil:
		return nil, apierrors.NewNotFound(ref.Kind.Resource.GroupResource(), ref.Name)
	}
	return obj, nil
}

func (r reader) NamespaceLabels(ctx context.Context, name string) (map[string]string, error) {
	namespace, err := r.Owner(ctx, placement.Ref{Kind: r.owners.namespaceKind, Name: name}, "")
	if err != nil {
		return nil, err
	}
	return namespace.GetLabels(), nil
}
