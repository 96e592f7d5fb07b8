package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/test/chaos/checker"
)

// maxWait is a little more than the longest reconcile, behind which a change can wait.
func (o options) maxWait() time.Duration { return o.lease + time.Second }

// longestSilence is for how long the ring may be green while a change waits: the grace of a cache or a
// move, then maxWait, and the time that reports of both take.
func (o options) longestSilence() time.Duration { return o.lease*3/2 + o.maxWait() + 5*time.Second }

// observe journals how the ring looks to its users, until ctx ends.
func (w *world) observe(ctx context.Context) {
	for sleep(ctx, 200*time.Millisecond) {
		look := checker.Record{Op: checker.OpGreen}
		if err := w.green(ctx); err != nil {
			look = checker.Record{Op: checker.OpRed, Object: err.Error()}
		}
		w.journal.Append(look)
	}
}

// green returns why the ring is not. It gives up on a sharder sooner than the command does, or
// longestSilence would have to be as long as that takes.
func (w *world) green(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	obj, _, err := w.cluster.Ring(ctx, w.ringID())
	if err != nil {
		return fmt.Errorf("the ring cannot be read: %w", err)
	}
	leases, sharders := &coordinationv1.LeaseList{}, client.ListOption(client.MatchingFields{metav1.ObjectNameField: protocol.SharderLease})
	if w.embedded {
		sharders = client.HasLabels{protocol.LabelEmbedded}
	}
	if err := w.cluster.Client.List(ctx, leases, sharders); err != nil {
		return fmt.Errorf("the API server does not answer: %w", err)
	}
	if !slices.ContainsFunc(leases.Items, func(l coordinationv1.Lease) bool { return time.Since(l.Spec.RenewTime.Time) <= 2*time.Second }) {
		return errors.New("no sharder renews its Lease")
	}
	for _, kind := range []string{v1alpha1.ConditionServing, v1alpha1.ConditionReady} {
		if c := meta.FindStatusCondition(obj.Status.Conditions, kind); c == nil || c.ObservedGeneration != obj.Generation {
			return fmt.Errorf("%s is not known for the present spec", kind)
		} else if !meta.IsStatusConditionTrue(obj.Status.Conditions, kind) {
			return fmt.Errorf("%s: %s", c.Reason, c.Message)
		}
	}
	return nil
}
