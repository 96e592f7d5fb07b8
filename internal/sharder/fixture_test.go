package sharder_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shard/membership"
)

const (
	patience = 45 * time.Second
	poll     = 25 * time.Millisecond
	// short is the lease duration where a spec waits for an expiry. long outlasts patience, so what
	// happens with it has not waited for one.
	short = 3 * time.Second
	long  = 2 * time.Minute
)

// ring is a ControllerRing with a namespace of its own name, and the shards started for it.
type ring struct {
	name string
	spec v1alpha1.ControllerRingSpec

	// mu guards the workloads of all the ring's shards, so that an overlap cannot go unseen.
	mu       sync.Mutex
	shards   []*shard
	overlaps []string
}

var rings int

func planRing(partitions int32) *ring {
	rings++
	r := &ring{name: fmt.Sprintf("ring-%d", rings)}
	r.spec = v1alpha1.ControllerRingSpec{
		Cache:          v1alpha1.CacheShare,
		LeaseNamespace: r.name, Partitions: partitions, RebalanceDelay: &metav1.Duration{},
		Resources: []v1alpha1.RingResource{{GroupResource: v1alpha1.GroupResource{Resource: "secrets"}}},
	}
	create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.name}})
	DeferCleanup(func() {
		Expect(client.IgnoreNotFound(cluster.Client.Delete(context.Background(), r.object()))).To(Succeed())
		Expect(r.overlaps).To(BeEmpty())
	})
	return r
}

func newRing(partitions int32) *ring {
	r := planRing(partitions)
	create(r.object())
	return r
}

func create(obj client.Object) {
	GinkgoHelper()
	Expect(cluster.Client.Create(context.Background(), obj)).To(Succeed())
}

func remove(obj client.Object) {
	GinkgoHelper()
	Expect(cluster.Client.Delete(context.Background(), obj)).To(Succeed())
}

func fetch[T client.Object](obj T) (T, error) {
	return obj, cluster.Client.Get(context.Background(), client.ObjectKeyFromObject(obj), obj)
}

func (r *ring) object() *v1alpha1.ControllerRing {
	return &v1alpha1.ControllerRing{ObjectMeta: metav1.ObjectMeta{Name: r.name}, Spec: *r.spec.DeepCopy()}
}

func (r *ring) table() (*v1alpha1.RingAssignment, error) {
	return fetch(&v1alpha1.RingAssignment{ObjectMeta: metav1.ObjectMeta{Name: r.name}})
}

func (r *ring) lease(shard string) *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: r.spec.LeaseNamespace, Name: protocol.LeaseName(r.name, shard)}}
}

// status returns "<available>/<shards> <reason>: <message>".
func (r *ring) status() (string, error) {
	obj, err := fetch(r.object())
	balanced := meta.FindStatusCondition(obj.Status.Conditions, v1alpha1.ConditionBalanced)
	if balanced == nil {
		return "", err
	}
	return fmt.Sprintf("%d/%d %s: %s", obj.Status.AvailableShards, obj.Status.Shards, balanced.Reason, balanced.Message), err
}

func (r *ring) events() (notes []string, err error) {
	list := &eventsv1.EventList{}
	err = cluster.Client.List(context.Background(), list, client.MatchingFields{"regarding.name": r.name})
	for _, e := range list.Items {
		notes = append(notes, e.Reason+": "+e.Note)
	}
	return notes, err
}

// metrics returns the ring's gauges and counters, and the counts of its histograms.
func (r *ring) metrics() (map[string]float64, error) {
	families, err := metrics.Registry.Gather()
	values := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if labels := m.GetLabel(); len(labels) == 1 && labels[0].GetValue() == r.name {
				values[family.GetName()] = m.GetGauge().GetValue() + m.GetCounter().GetValue() + float64(m.GetHistogram().GetSampleCount())
			}
		}
	}
	return values, err
}

// expectShares waits until the shards have shares of these sizes, in any order.
func expectShares(shards []*shard, sizes ...int) {
	GinkgoHelper()
	Eventually(func() (got []int) {
		for _, s := range shards {
			got = append(got, s.count())
		}
		return got
	}).Should(ConsistOf(sizes))
}

// shard is a real Member, and its Workload.
type shard struct {
	*membership.Member
	*link
	ring *ring
	name string
	stop func()
	done chan error

	grant            membership.Grant
	running, aborted partition.Set
	gained           int
}

func (r *ring) start(name string, lease time.Duration) *shard {
	return r.startWith("shard", membership.Options{Name: name, LeaseDuration: lease, DrainTimeout: long})
}

func (r *ring) startWith(user string, opts membership.Options) *shard {
	opts.Ring = r.name
	s := &shard{link: newLink(), ring: r, name: opts.Name, done: make(chan error, 1)}
	var err error
	s.Member, err = membership.New(s.config(user), opts, workload{s}, GinkgoLogr)
	Expect(err).NotTo(HaveOccurred())
	r.locked(func() { r.shards = append(r.shards, s) })

	ctx, cancel := context.WithCancel(context.Background())
	s.stop = cancel
	var running sync.WaitGroup
	running.Go(func() { s.done <- s.Run(ctx) })
	DeferCleanup(func() {
		s.mend()
		s.work(partition.Set{})
		cancel()
		running.Wait()
	})
	return s
}

func (r *ring) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

// work sets the partitions in which the shard is reconciling.
func (s *shard) work(set partition.Set) {
	s.ring.locked(func() { s.running = set })
	s.Wake()
}

// open returns the partitions in which the shard may start work.
func (s *shard) open() (set partition.Set) {
	s.ring.locked(func() {
		if !s.grant.Fenced {
			set = s.grant.Partitions
		}
	})
	return set
}

func (s *shard) count() int { return s.open().Len() }

func (s *shard) gains() (n int) {
	s.ring.locked(func() { n = s.gained })
	return n
}

func (s *shard) cancelled() (set partition.Set) {
	s.ring.locked(func() { set = s.aborted })
	return set
}

func (s *shard) leave() {
	GinkgoHelper()
	s.stop()
	Eventually(s.done).Should(Receive(Succeed()))
}

type workload struct{ s *shard }

func (workload) Ready() error { return nil }

func (w workload) Progress() (progress membership.Progress) {
	w.s.ring.locked(func() {
		// No test starts work in a partition that is offered.
		progress.Yielded, progress.Quiet = w.s.grant.Offered.Minus(w.s.running), w.s.grant.Pinned.Minus(w.s.running)
		if !w.s.grant.Pinned.Empty() {
			progress.Pins = "1 has a loop from main.go:42.\r\n1 has a retry\n"
		}
	})
	return progress
}

func (w workload) Assign(grant membership.Grant) {
	s, r := w.s, w.s.ring
	r.locked(func() {
		gained := grant.Partitions.Minus(s.grant.Partitions)
		s.grant, s.gained = grant, s.gained+gained.Len()
		if !gained.Empty() && slices.ContainsFunc(r.shards, func(other *shard) bool {
			theirs := other.grant.Partitions.Union(other.running)
			return other != s && other.Writable() && !theirs.Empty() &&
				(other.grant.Ring.UID != grant.Ring.UID || !theirs.Intersect(gained).Empty())
		}) {
			r.overlaps = append(r.overlaps, fmt.Sprintf("%s gained %s while another shard was at work", s.name, gained))
		}
	})
}

func (w workload) Busy() (set partition.Set) {
	w.s.ring.locked(func() {
		if set = w.s.running; !w.s.grant.Fenced {
			set = set.Minus(w.s.grant.Partitions)
		}
	})
	return set
}

func (w workload) Abort(set partition.Set) {
	w.s.ring.locked(func() { w.s.aborted = w.s.aborted.Union(set.Intersect(w.s.running)) })
}
