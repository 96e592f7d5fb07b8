package fullstack

import (
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/ringshard/ringshard/api/v1alpha1"
)

// sides follows who reconciles in each namespace.
type sides struct {
	*world
	lock sync.Mutex
	// labels has each namespace's pool, and judged those whose reconciles must be on that side.
	labels map[string]string
	judged map[string]bool
	// latest has the last reconcile of each Secret.
	latest map[key]sighting
}

type sighting struct {
	by    *process
	value int
}

// withPools starts two ordinary shards and two of pools. The first tenant is never labelled.
func withPools(w *world, embedded bool, third, fourth string) *sides {
	s := &sides{world: w, labels: map[string]string{}, judged: map[string]bool{tenant(0): true}, latest: map[key]sighting{}}
	w.embedded, w.pools, w.onReconcile = embedded, map[string]string{shardName(2): third, shardName(3): fourth}, s.see
	w.edit(func(spec *v1alpha1.ControllerRingSpec) { spec.Cache = v1alpha1.CacheWhole })
	w.start(4)
	return s
}

func (s *sides) see(p *process, k key, value int) {
	s.lock.Lock()
	defer s.lock.Unlock()
	if before := s.latest[k]; value < before.value && !p.dead.Load() {
		s.fail("%s finds value %d of %s, after %s has found %d", p.name, value, k.name, before.by.name, before.value)
	}
	if s.latest[k] = (sighting{p, value}); s.judged[k.namespace] && s.pools[p.name] != s.labels[k.namespace] {
		s.fail("%s reconciles %s/%s, which is for the pool %q", p.name, k.namespace, k.name, s.labels[k.namespace])
	}
}

// label takes "a", "b" or "".
func (s *sides) label(name, pool string) {
	s.logf("** namespace %s is for the pool %q", name, pool)
	obj := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Namespace"}}
	obj.SetName(name)
	obj.SetLabels(map[string]string{"pool": pool})
	s.lock.Lock()
	if s.judged[name], s.labels[name] = false, ""; pool != "" {
		s.labels[name] = "pool=" + pool
	}
	s.lock.Unlock()
	s.api.system.Lock()
	defer s.api.system.Unlock()
	k := key{resource: "namespaces", name: name}
	if old := s.api.system.objects[k]; old != nil {
		obj.SetUID(old.GetUID())
	}
	s.api.system.put(k, obj)
}

// judge changes every object, and requires that the right side finds that. A pool that has no shard has no namespace.
func (s *sides) judge() {
	s.lock.Lock()
	for name, pool := range s.labels {
		if s.judged[name] = true; !slices.ContainsFunc(s.shards[:], func(p *process) bool { return p != nil && s.pools[p.name] == pool }) {
			s.labels[name] = ""
		}
	}
	s.lock.Unlock()
	for i := range objects {
		s.set(secrets, i)
	}
}

func TestPoolSchedules(t *testing.T) {
	for i := range uint64(*schedules) {
		t.Run(strconv.FormatUint(*firstSeed+i, 10), func(t *testing.T) {
			t.Parallel()
			inWorld(t, *firstSeed+i, func(w *world) {
				s := withPools(w, w.rand.IntN(2) == 0, "pool=a", pick(w, "pool=a", "pool=b"))
				relabel := func() { s.label(tenant(1+w.rand.IntN(tenants-1)), pick(w, "a", "a", "b", "")) }
				faults := embeddedFaults
				if !w.embedded {
					faults = slices.Concat(moves, moves, []fault{
						impairing(cutOff), impairing(staleTable), impairing(hungWatches), impairing(slowLists), impairing(hungWorkers), impairing(busyWorkers),
					})
				}
				// Each fault meets a namespace on its way, and others follow while it lasts.
				faults = slices.Clone(faults)
				for i, f := range faults {
					faults[i].inject = func(w *world, lasts time.Duration) {
						relabel()
						sleep(w.ctx, w.upTo(pick(w, 50*time.Millisecond, tick)))
						f.inject(w, lasts)
						w.after(w.upTo(lasts+1), relabel)
					}
				}
				relabel()
				w.inflict(faults)
				s.judge()
				w.comeToRest()
			}).mustPass(t)
		})
	}
}

func TestBusyNamespaceGoesInAndOutOfAPool(t *testing.T) {
	t.Parallel()
	inWorld(t, 1, func(w *world) {
		s := withPools(w, false, "pool=a", "pool=a")
		balanced := func() bool {
			ring, _ := w.ring()
			return meta.IsStatusConditionTrue(ring.Status.Conditions, v1alpha1.ConditionBalanced) &&
				!slices.ContainsFunc(w.shards[:], func(p *process) bool { return p.dead.Load() })
		}
		for i := 0; i < 100 && w.failed() == nil; i++ {
			s.label(tenant(1), []string{"a", ""}[i%2])
			if i%7 == 3 {
				sleep(w.ctx, w.upTo(50*time.Millisecond))
				w.shards[i%4].kill()
				w.runFor(lease)
			}
			for w.runFor(tick); !balanced() && w.failed() == nil && time.Since(w.began) < time.Hour; {
				w.runFor(tick)
			}
			s.judge()
			sleep(w.ctx, w.upTo(tick))
		}
		w.comeToRest()
	}).mustPass(t)
}
