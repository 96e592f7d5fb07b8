// Package fullstack runs real shards, with their caches, gates and controllers, and the sharder's real
// controllers against a model of the API server, in virtual time. A seed decides the faults and the
// users' changes, but not the order in which goroutines run.
package fullstack

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/cli/ringstatus"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

const (
	ringName, namespace = "ring", "ns"
	partitions, objects = 8, 16
	tenants             = 4
	valueKey            = "value"

	lease   = 15 * time.Second
	maxWait = 20 * time.Second
	// longestSilence is for how long the ring may be green while a change waits. It may wait for a cache, a move
	// and a worker in turn, each for just less than what is reported, and a report takes time.
	longestSilence = 2*lease + maxWait + 15*time.Second
	tick           = time.Second

	waitedInSilence = "has waited in silence"
)

// world is one schedule. What is not guarded belongs to the goroutine that runs it.
type world struct {
	ctx   context.Context
	rand  *rand.Rand
	began time.Time
	api   *apiServer
	hides func([]byte) []byte

	// sharder is nil in a ring that is embedded.
	sharder  *process
	embedded bool
	// shards are nil where the Deployment wants none.
	shards [4]*process
	// pools has the selector of each shard that is in one.
	pools map[string]string
	// later are the ends of faults.
	later []event
	// quiet stops the users. looseChildren says that their changes of ConfigMaps are not judged.
	quiet, looseChildren bool
	serial               int
	restoring            bool
	// faultsEnd is when the last fault is over.
	faultsEnd  time.Time
	greenSince time.Time
	lastReason string
	// seen counts what has happened, to show that the schedules reach it.
	seen map[string]int

	mu sync.Mutex
	// values has the present value of each object, "" for none, and waiting when it first differed from what reconciles have found.
	values  map[key]string
	waiting map[key]time.Time
	working map[string]*process
	// onReconcile, if set, is told of each with the value of its Secret.
	onReconcile func(p *process, k key, value int)
	trace       []string
	violation   error
}

type event struct {
	at  time.Time
	run func()
}

func newWorld(ctx context.Context, seed uint64) *world {
	w := &world{
		ctx: ctx, rand: rand.New(rand.NewPCG(seed, 0)), began: time.Now(), api: &apiServer{system: newStore(), users: newStore()},
		seen: map[string]int{}, values: map[key]string{}, waiting: map[key]time.Time{}, working: map[string]*process{},
	}
	w.edit(func(spec *v1alpha1.ControllerRingSpec) {
		*spec = v1alpha1.ControllerRingSpec{
			LeaseNamespace: namespace, Partitions: partitions, PartitionBy: v1alpha1.PartitionByObject, Resources: rightResources,
			Cache: v1alpha1.CacheShare, MaxWait: &metav1.Duration{Duration: maxWait},
		}
	})
	for i := range objects {
		w.set(secrets, i)
		w.set(configMaps, i)
	}
	return w
}

func (w *world) start(shards int) {
	if !w.embedded {
		w.sharder = w.startSharder()
	}
	for i := range shards {
		w.shards[i] = w.startShard(shardName(i))
	}
}

func shardName(i int) string { return "shard-" + strconv.Itoa(i) }

func pick[T any](w *world, items ...T) T { return items[w.rand.IntN(len(items))] }

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.rand.Int64N(int64(d))) }

func (w *world) logf(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.trace = append(w.trace, fmt.Sprintf("%8.3fs  ", time.Since(w.began).Seconds())+fmt.Sprintf(format, args...))
}

func (w *world) logger(name string) logr.Logger {
	return funcr.New(func(_, line string) { w.logf("    %s: %.300s", name, line) }, funcr.Options{})
}

func (w *world) fail(format string, args ...any) {
	w.logf("VIOLATION: "+format, args...)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.violation == nil {
		w.violation = fmt.Errorf(format, args...)
	}
}

func (w *world) failed() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.violation
}

var ringKey = key{resource: rings, name: ringName}

func (w *world) ringLocked() *v1alpha1.ControllerRing {
	ring := &v1alpha1.ControllerRing{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "ControllerRing"}, ObjectMeta: metav1.ObjectMeta{Name: ringName},
	}
	if stored := w.api.system.objects[ringKey]; stored != nil {
		utilruntime.Must(json.Unmarshal(stored.json, ring))
	}
	return ring
}

func (w *world) ring() (_ *v1alpha1.ControllerRing, statusWrites int) {
	if w.embedded {
		ring, _, revision, _ := w.embeddedRing()
		return ring, revision
	}
	w.api.system.Lock()
	defer w.api.system.Unlock()
	return w.ringLocked(), w.api.statusWrites
}

// edit changes the ring. It also stands in for the labeller: objects always have their labels, so the ring is Ready at once.
func (w *world) edit(change func(*v1alpha1.ControllerRingSpec)) {
	w.api.system.Lock()
	defer w.api.system.Unlock()
	ring, obj := w.ringLocked(), &unstructured.Unstructured{}
	change(&ring.Spec)
	ring.Generation++
	meta.SetStatusCondition(&ring.Status.Conditions, metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, ObservedGeneration: ring.Generation})
	utilruntime.Must(obj.UnmarshalJSON(encode(ring)))
	w.api.system.put(ringKey, obj)
}

func objectKey(resource string, i int) key { return key{resource, tenant(i), "s" + strconv.Itoa(i)} }

func tenant(i int) string { return "t" + strconv.Itoa(i%tenants) }

// set creates or changes an object. ConfigMaps belong to the Secrets of their names.
func (w *world) set(resource string, i int) {
	w.serial++
	k, obj := objectKey(resource, i), &unstructured.Unstructured{}
	obj.SetAPIVersion("v1")
	obj.SetKind(resources[resource].kind)
	obj.SetNamespace(k.namespace)
	obj.SetName(k.name)
	obj.SetAnnotations(map[string]string{valueKey: strconv.Itoa(w.serial)})
	p := partition.KeyOf(schema.GroupKind{Kind: "Secret"}, k.namespace, k.name).Partition(partitions)
	obj.SetLabels(map[string]string{v1alpha1.PartitionLabel(ringName): strconv.Itoa(p)})
	w.changeObjects(func(s *store) {
		if old := s.objects[k]; old != nil {
			obj.SetUID(old.GetUID())
		}
		if resource == configMaps {
			obj.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "v1", Kind: "Secret", Name: k.name, UID: s.objects[objectKey(secrets, i)].GetUID(), Controller: new(true)}})
		}
		s.put(k, obj)
	})
}

// changeObjects takes note of what waits for a reconcile afterwards.
func (w *world) changeObjects(change func(*store)) {
	s := w.api.users
	s.Lock()
	defer s.Unlock()
	w.mu.Lock()
	defer w.mu.Unlock()
	before := s.restores
	change(s)
	for i := range 2 * objects {
		k, value := objectKey([]string{secrets, configMaps}[i%2], i/2), ""
		if v := s.objects[k]; v != nil {
			value = v.GetAnnotations()[valueKey]
		}
		if value == w.values[k] {
			continue
		}
		w.values[k] = value
		// A cache that was behind may have the restored value, and nobody is then told of a change.
		if _, behind := w.waiting[k]; behind && s.restores != before {
			delete(w.waiting, k)
		} else if !behind && (k.resource == secrets || !w.looseChildren) {
			w.waiting[k] = time.Now()
		}
	}
}

func (w *world) saw(p *process, k key, value string) {
	w.mu.Lock()
	if value == w.values[k] {
		delete(w.waiting, k)
	}
	tell := w.onReconcile
	w.mu.Unlock()
	if serial, _ := strconv.Atoi(value); tell != nil && k.resource == secrets {
		tell(p, k, serial)
	}
}

// begin is the first promise.
func (w *world) begin(p *process, name string) (end func()) {
	w.mu.Lock()
	other := w.working[name]
	w.working[name] = p
	w.mu.Unlock()
	if other != nil && !other.dead.Load() {
		w.fail("%s is reconciled by %s and %s at once", name, other.name, p.name)
	}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.working[name] == p {
			delete(w.working, name)
		}
	}
}

// oldestChange returns the change that has waited longest, if any waits.
func (w *world) oldestChange() (oldest key, waited time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for k, since := range w.waiting {
		if time.Since(since) >= waited {
			oldest, waited = k, time.Since(since)
		}
	}
	return oldest, waited
}

// serving returns the condition as `ringshard status` would show it.
func (w *world) serving() metav1.Condition {
	ring, _ := w.ring()
	c := meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionServing)
	if c == nil || !protocol.Ready(ring) || w.sharderDown() {
		return metav1.Condition{Status: metav1.ConditionUnknown, Reason: "SharderDown"}
	}
	return *c
}

func (w *world) sharderDown() bool {
	if !w.embedded {
		return w.sharder.dead.Load()
	}
	_, _, _, planner := w.embeddedRing()
	return planner == ringstatus.SharderDown
}

func (w *world) after(d time.Duration, run func()) {
	w.later = append(w.later, event{time.Now().Add(d), run})
	w.lasts(d)
}

func (w *world) lasts(d time.Duration) {
	if end := time.Now().Add(d); end.After(w.faultsEnd) {
		w.faultsEnd = end
	}
}

// runFor lets time pass, in which users change objects and the kubelet restarts shards.
func (w *world) runFor(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end) && w.failed() == nil; {
		sleep(w.ctx, min(tick, time.Until(end)))
		events := w.later
		w.later = nil
		for _, e := range events {
			if time.Now().Before(e.at) {
				w.later = append(w.later, e)
			} else {
				e.run()
			}
		}
		restarts := w.rand.IntN(4) == 0
		for i, p := range w.shards {
			if restarts && p != nil && p.dead.Load() {
				w.shards[i] = w.startShard(p.name)
			}
		}
		switch n, i := w.rand.IntN(12), w.rand.IntN(objects); {
		case w.quiet:
		case n < 3:
			w.set(secrets, i)
		case n == 3:
			w.set(configMaps, i)
		}
		w.checkHonest()
	}
}

// checkHonest is the rule that green means working.
func (w *world) checkHonest() {
	serving := w.serving()
	if w.seen["seconds as "+serving.Reason]++; serving.Reason != w.lastReason {
		w.lastReason = serving.Reason
		w.logf("Serving is %s, %s: %s", serving.Status, serving.Reason, serving.Message)
	}
	if serving.Status != metav1.ConditionTrue || w.greenSince.IsZero() {
		w.greenSince = time.Now()
	}
	if k, waited := w.oldestChange(); min(waited, time.Since(w.greenSince)) > longestSilence {
		w.fail("a change of %s %s %s for %s", k.resource, k.name, waitedInSilence, longestSilence)
	}
}
