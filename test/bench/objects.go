package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/test/bench/subject"
	"github.com/ringshard/ringshard/test/checksums"
	"github.com/ringshard/ringshard/test/testenv"
)

const (
	ringName  = "bench"
	namespace = "bench"
	// workers is the labeller's default, so that a bare client can be compared with it.
	workers = 16
)

var ringLabel = v1alpha1.PartitionLabel(ringName)

func partitionOf(secret string) int {
	return partition.KeyOf(schema.GroupKind{Kind: "Secret"}, namespace, secret).Partition(partition.Max)
}

// each calls do for every number from first up to end, on several goroutines.
func (b *bench) each(first, end int, do func(ctx context.Context, i int) error) {
	group, ctx := errgroup.WithContext(b.ctx)
	group.SetLimit(workers)
	for i := first; i < end && ctx.Err() == nil; i++ {
		group.Go(func() error { return do(ctx, i) })
	}
	check(cmp.Or(group.Wait(), b.ctx.Err()))
}

func (b *bench) ensureNamespace(name string) {
	check(client.IgnoreAlreadyExists(b.cluster.Client.Create(b.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})))
}

// createPair makes a Secret of 1 KiB and its finished ConfigMap.
func (b *bench) createPair(ctx context.Context, namespace, name string, labels map[string]string) error {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: labels}, Data: checksums.Payload()}
	child := checksums.ConfigMapOf(namespace, name)
	child.Labels, child.Data = maps.Clone(labels), subject.Checksums(secret)
	if err := b.cluster.Client.Create(ctx, secret); err != nil {
		return err
	}
	if err := controllerutil.SetControllerReference(secret, child, b.cluster.Client.Scheme()); err != nil {
		return err
	}
	return b.cluster.Client.Create(ctx, child)
}

// seed adds Secrets until there are count. They come labelled, which spares the run a first labelling.
func (b *bench) seed(count int) {
	b.ensureNamespace(namespace)
	for b.secrets < count {
		next := min(count, b.secrets+10_000)
		b.progress("Creating Secrets %d to %d, with their ConfigMaps", b.secrets+1, next)
		b.each(b.secrets, next, func(ctx context.Context, i int) error {
			name := checksums.SecretName(i)
			return b.createPair(ctx, namespace, name, map[string]string{ringLabel: strconv.Itoa(partitionOf(name))})
		})
		b.secrets = next
	}
}

// newRing is the checksum controller's ring, for one namespace.
func newRing(name, namespace string) *v1alpha1.ControllerRing {
	return &v1alpha1.ControllerRing{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1alpha1.ControllerRingSpec{
			Cache:             v1alpha1.CacheShare,
			LeaseNamespace:    corev1.NamespaceDefault,
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}},
			Resources: []v1alpha1.RingResource{{
				GroupResource:       v1alpha1.GroupResource{Resource: "secrets"},
				ControlledResources: []v1alpha1.GroupResource{{Resource: "configmaps"}},
			}},
		},
	}
}

// awaitReady watches, since polling would take CPU from what is being timed.
func (b *bench) awaitReady(ring *v1alpha1.ControllerRing) {
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	watcher := must(b.cluster.Client.Watch(ctx, &v1alpha1.ControllerRingList{}, client.MatchingFields{metav1.ObjectNameField: ring.Name}))
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		if seen, ok := event.Object.(*v1alpha1.ControllerRing); ok && seen.UID == ring.UID {
			if *ring = *seen; meta.IsStatusConditionTrue(ring.Status.Conditions, v1alpha1.ConditionReady) {
				return
			}
		}
	}
	check(fmt.Errorf("ring %s is not ready: %v", ring.Name, ring.Status.Conditions))
}

// retire deletes every ring, and stops the sharder once it has cleaned up after them.
func (b *bench) retire(sharder *testenv.Manager) {
	check(b.cluster.Client.DeleteAllOf(b.ctx, &v1alpha1.ControllerRing{}))
	b.await(func(ctx context.Context) error {
		tables, webhooks := &v1alpha1.RingAssignmentList{}, &admissionv1.MutatingWebhookConfigurationList{}
		err := errors.Join(b.cluster.Client.List(ctx, tables), b.cluster.Client.List(ctx, webhooks))
		// The one that keeps the label from being copied belongs to no ring, and stays.
		webhooks.Items = slices.DeleteFunc(webhooks.Items, func(c admissionv1.MutatingWebhookConfiguration) bool { return c.Labels[v1alpha1.LabelRing] == "" })
		if left := len(tables.Items) + len(webhooks.Items); left > 0 {
			return fmt.Errorf("%d tables and webhook configurations are left", left)
		}
		return err
	})
	sharder.Terminate()
}

func (b *bench) patchSecret(ctx context.Context, i int, patch map[string]any) error {
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: checksums.SecretName(i)}}
	return b.cluster.Client.Patch(ctx, secret, client.RawPatch(types.MergePatchType, body))
}

// churn gives count Secrets new data, 200 a second, so that the machine is not saturated.
func (b *bench) churn(count int) {
	pace := time.Tick(5 * time.Millisecond)
	b.each(0, count, func(ctx context.Context, i int) error {
		<-pace
		return b.patchSecret(ctx, i%b.secrets, map[string]any{"data": checksums.Payload()})
	})
}

// probing changes 50 Secrets a second, stamping each with the time, while do runs. It returns how many.
func (b *bench) probing(do func()) (sent int) { return b.probingEvery(20*time.Millisecond, do) }

func (b *bench) probingEvery(gap time.Duration, do func()) (sent int) {
	ctx, stop := context.WithCancel(b.ctx)
	var probes errgroup.Group
	var pacing sync.WaitGroup
	order := rand.Perm(b.secrets)
	pacing.Go(func() {
		wait.NonSlidingUntilWithContext(ctx, func(context.Context) {
			i := order[sent%len(order)]
			sent++
			probes.Go(func() error {
				stamp := map[string]string{subject.SentAt: strconv.FormatInt(time.Now().UnixNano(), 10)}
				return b.patchSecret(b.ctx, i, map[string]any{"metadata": map[string]any{"annotations": stamp}})
			})
		}, gap)
	})
	defer pacing.Wait()
	defer stop()
	do()
	stop()
	pacing.Wait()
	check(probes.Wait())
	return sent
}

// annotate changes count Secrets in a way that their ConfigMaps need not follow.
func (b *bench) annotate(count int) {
	note := map[string]any{"metadata": map[string]any{"annotations": map[string]string{"note": time.Now().String()}}}
	b.each(0, count, func(ctx context.Context, i int) error { return b.patchSecret(ctx, i%b.secrets, note) })
}
