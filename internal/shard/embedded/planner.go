// Package embedded is the sharder of a ring that has none. Every shard runs the sharder's decisions, so that its
// clocks and memory are warm, and one carries out their writes. Those are by compare-and-swap, so two may.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/kube/wakeup"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shard/membership"
	"github.com/ringshard/ringshard/internal/sharder/decide"
	"github.com/ringshard/ringshard/internal/sharder/ringmetrics"
	"github.com/ringshard/ringshard/internal/shardlease/leaseio"
	"github.com/ringshard/ringshard/internal/shardlease/liveness"
)

var (
	errUnlisted = errors.New("the shard has not read the other shards' Leases yet")
	errFull     = fmt.Errorf("an embedded ring has at most %d shards, and this one is full: run fewer replicas, counting a rollout's surge, or install the sharder", protocol.MaxEmbedded)

	planningGauge = prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "ringshard_shard_planning",
		Help: "1 if this shard writes the table of its embedded ring, and 0 if it does not. A shard of an installed ring has no series.",
	}, []string{"ring"})
)

func init() { metrics.Registry.MustRegister(planningGauge) }

// Planner is one shard's part in keeping the table.
type Planner struct {
	identity membership.Options
	member   *membership.Member
	// locked reports whether the ring holds the leader lock. Without it, the table may be another plan's.
	locked func() bool
	// The clients use the membership's connection, so a shard plans while its workload is fenced.
	api     client.Client
	leases  *coordinationclient.CoordinationV1Client
	core    *coreclient.CoreV1Client
	wake    chan struct{}
	waiting atomic.Pointer[error]

	// mu guards the rest. It is never held across I/O, so a renewal is timed as it arrives.
	mu      sync.Mutex
	tracker liveness.Tracker
	decider *decide.Ring
	// stored is the latest table Lease that was seen. ring has this shard's spec, and the rest from that
	// Lease. Both outlive it, so that its successor has the drains, and waits for the shards of a lost table.
	stored   *coordinationv1.Lease
	table    *protocol.Table
	ring     *v1alpha1.ControllerRing
	pods     leaseio.PodWatches
	planning bool
	// nextStatus is the earliest time for another write of the status.
	nextStatus time.Time
}

// New does no I/O.
func New(identity membership.Options, member *membership.Member, locked func() bool) (*Planner, error) {
	p := &Planner{identity: identity, member: member, locked: locked, wake: make(chan struct{}, 1)}
	p.decider = decide.New(&p.tracker)
	p.waiting.Store(&errUnlisted)
	planningGauge.WithLabelValues(identity.Ring).Add(0)
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(coordinationv1.SchemeGroupVersion.WithKind("Lease"), meta.RESTScopeNamespace)
	config, connection := member.Connection()
	var errs [3]error
	p.api, errs[0] = client.New(config, client.Options{HTTPClient: connection, Mapper: mapper})
	p.leases, errs[1] = coordinationclient.NewForConfigAndClient(config, connection)
	p.core, errs[2] = coreclient.NewForConfigAndClient(config, connection)
	return p, errors.Join(errs[:]...)
}

// Waiting returns why the shard may not join, or nil. p is nil for an installed ring.
func (p *Planner) Waiting() error {
	if p == nil {
		return nil
	}
	return *p.waiting.Load()
}

// Run is a membership.Store, given the ring.
func (p *Planner) Run(ctx context.Context, ring *v1alpha1.ControllerRing, seeRing func(*v1alpha1.ControllerRing, error), seeTable func(*protocol.Table, error)) {
	p.ring = ring
	p.decider.SeeRing(ring)
	seeRing(ring, nil)
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { p.watchTable(ctx, seeRing, seeTable) })
	watching.Go(func() { p.watchShards(ctx, protocol.ShardLabel(ring)) })

	for ctx.Err() == nil {
		p.mu.Lock()
		send, alarm := p.decideLocked(ctx, time.Now())
		p.mu.Unlock()
		if send != nil {
			send()
			continue
		}
		var due <-chan time.Time
		if !alarm.IsZero() {
			due = time.After(time.Until(alarm.Time))
		}
		select {
		case <-ctx.Done():
		case <-p.wake:
		case <-due:
		}
	}
	p.setPlanning(ctx, false)
}

// with calls f under the lock, and asks for a decision if it returns true.
func (p *Planner) with(f func(now time.Time) (due bool)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if f(time.Now()) || p.tracker.Due() {
		wakeup.Send(p.wake)
	}
}

// decideLocked returns the request to send, or else when to decide again.
func (p *Planner) decideLocked(ctx context.Context, now time.Time) (send func(), alarm liveness.Alarm) {
	p.chooseLocked(ctx, now, &alarm)
	req, wake := p.tracker.Decide(now)
	if alarm.Set(wake); req != nil {
		label := protocol.ShardLabel(p.ring)
		return func() {
			leases, outcome := leaseio.Send(ctx, p.api, label, req)
			p.with(func(now time.Time) bool { p.tracker.Done(now, outcome, leases); return false })
		}, alarm
	}
	p.admitLocked()

	d := p.decider.Decide(now)
	if alarm.Set(d.Wake); p.planning {
		for _, event := range d.Events {
			go p.record(ctx, p.stored, event)
		}
	}
	switch {
	case d.Request != nil && (p.planning || d.Request.Verb == decide.Read):
		return p.senderLocked(ctx, d.Request, p.ring, 1), alarm
	case d.Status == nil || !p.planning:
		return nil, alarm
	}
	ringmetrics.Rings.Set(p.ring.Name, &d)
	next := p.ring.DeepCopy()
	if changed, _ := d.Status.WriteTo(&next.Status); !changed || !p.table.Serves(next) || !alarm.Reached(now, p.nextStatus) {
		return nil, alarm
	}
	p.nextStatus = now.Add(decide.StatusGap)
	return p.senderLocked(ctx, &decide.Request{Verb: decide.UpdateTable, Table: p.table}, next, 0), alarm
}

// chooseLocked decides whether this shard plans. While no member can, all do: one may wait for its own name's Lease to go.
func (p *Planner) chooseLocked(ctx context.Context, now time.Time, alarm *liveness.Alarm) {
	planner, locked := p.tracker.Planner(now), p.locked()
	if !locked {
		alarm.Set(now.Add(p.identity.LeaseDuration / 10)) // As often as the lock is read.
	}
	p.setPlanning(ctx, locked && (planner == nil || planner.Lease().Holder == p.member.Holder()))
	p.tracker.Passive = !p.planning

	// The others need to learn only of the planner's end.
	witnesses := slices.DeleteFunc(p.tracker.Witnesses(), func(w liveness.Witness) bool {
		return !p.planning && (planner == nil || w.Lease != planner.Lease().UID)
	})
	p.pods = p.pods.Follow(ctx, p.core, witnesses, func(lease types.UID, pod *corev1.Pod) {
		p.with(func(now time.Time) bool { p.tracker.SeePod(now, lease, pod); return false })
	})
}

func (p *Planner) setPlanning(ctx context.Context, planning bool) {
	if planning == p.planning {
		return
	}
	if p.planning = planning; planning {
		log.FromContext(ctx).Info("This shard now writes the ring's table")
		planningGauge.WithLabelValues(p.identity.Ring).Inc()
	} else {
		planningGauge.WithLabelValues(p.identity.Ring).Dec()
		ringmetrics.Rings.Forget(p.identity.Ring)
	}
}

// admitLocked keeps the limit. Shards that join in the same instant can exceed it, which does no harm.
func (p *Planner) admitLocked() {
	others := 0
	for _, m := range p.tracker.Members() {
		if m.State != liveness.Ended && m.Lease().Shard != p.identity.Name {
			others++
		}
	}
	verdict := new(error)
	if others >= protocol.MaxEmbedded {
		verdict = &errFull
	}
	if p.tracker.Listed() && !errors.Is(*p.waiting.Swap(verdict), *verdict) {
		p.member.Wake()
	}
}

// record makes an Event of the core group, which is all that a role for leader election allows.
func (p *Planner) record(ctx context.Context, table *coordinationv1.Lease, event decide.Event) {
	log.FromContext(ctx).Info("Membership changed", "reason", event.Reason, "member", event.Shard)
	_, err := p.core.Events(table.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: p.identity.Ring + "-"},
		InvolvedObject: corev1.ObjectReference{APIVersion: coordinationv1.SchemeGroupVersion.String(), Kind: "Lease", Namespace: table.Namespace, Name: table.Name, UID: table.UID},
		Type:           event.Type(), Reason: string(event.Reason), Message: event.Message(),
		Source: corev1.EventSource{Component: p.identity.Name}, Count: 1, FirstTimestamp: metav1.Now(), LastTimestamp: metav1.Now(),
	}, metav1.CreateOptions{})
	if err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Info("Cannot record an Event", "cause", err.Error())
	}
}
