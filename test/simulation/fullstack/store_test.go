package fullstack

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

type key struct{ resource, namespace, name string }

// version is one state of an object. It is never changed.
type version struct {
	*unstructured.Unstructured
	key
	revision int
	labels   map[string]string
	json     []byte
}

// change has no before for a creation. For a deletion, after is the last state at the deletion's revision.
type change struct {
	before, after *version
	deleted       bool
}

// store is an etcd. Whoever uses it holds its lock, and never waits meanwhile.
type store struct {
	sync.Mutex
	revision int
	objects  map[key]*version
	// history has the changes after the revision compacted.
	history   []change
	compacted int
	// changed has a channel for each resource, which is closed and removed at a change.
	changed map[string]chan struct{}
	// restores counts those so far. Each ends all watches.
	restores int
}

func newStore() *store {
	return &store{revision: 1, objects: map[key]*version{}, changed: map[string]chan struct{}{}}
}

func stamped(k key, obj *unstructured.Unstructured, revision int) *version {
	obj.SetResourceVersion(strconv.Itoa(revision))
	data, err := obj.MarshalJSON()
	utilruntime.Must(err)
	return &version{obj, k, revision, obj.GetLabels(), data}
}

// put takes over obj.
func (s *store) put(k key, obj *unstructured.Unstructured) *version {
	if s.revision++; obj.GetUID() == "" {
		obj.SetUID(types.UID(fmt.Sprint("uid-", s.restores, "-", s.revision)))
	}
	before := s.objects[k]
	s.objects[k] = stamped(k, obj, s.revision)
	s.record(change{before: before, after: s.objects[k]})
	return s.objects[k]
}

func (s *store) remove(k key) {
	if before := s.objects[k]; before != nil {
		s.revision++
		delete(s.objects, k)
		s.record(change{before: before, after: stamped(k, before.DeepCopy(), s.revision), deleted: true})
	}
}

func (s *store) record(c change) {
	s.history = append(s.history, c)
	s.wake(c.after.resource)
}

func (s *store) wake(resource string) {
	if waiting := s.changed[resource]; waiting != nil {
		close(waiting)
		delete(s.changed, resource)
	}
}

func (s *store) nextChange(resource string) <-chan struct{} {
	if s.changed[resource] == nil {
		s.changed[resource] = make(chan struct{})
	}
	return s.changed[resource]
}

func (s *store) since(revision int) []change {
	i, _ := slices.BinarySearchFunc(s.history, revision+1, func(c change, revision int) int { return c.after.revision - revision })
	return s.history[i:]
}

func (s *store) compact() { s.history, s.compacted = nil, s.revision }

// snapshot returns what restores it, with no bump of the revision.
func (s *store) snapshot() (restore func()) {
	objects, revision := maps.Clone(s.objects), s.revision
	// A cluster is busy with more than the ring, so that revisions do not soon repeat.
	s.revision += 100_000 * (s.restores + 1)
	return func() {
		s.objects, s.revision = objects, revision
		s.compact()
		s.restores++
		for resource := range s.changed {
			s.wake(resource)
		}
	}
}
