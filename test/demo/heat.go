package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/test/checksums"
	"github.com/ringshard/ringshard/test/testenv"
)

const hotSecrets = 12

// heat keeps changing some Secrets of one shard until cool is called, and returns once their load has been spread.
func (d *demo) heat(ctx context.Context, shard string, secrets int) error {
	var hot partition.Set
	heating, stop := context.WithCancel(ctx)
	d.cool = func() { stop(); d.heaters.Wait() }
	for i := 0; i < secrets && hot.Len() < hotSecrets; i++ {
		meta := metav1.ObjectMeta{Namespace: namespace, Name: checksums.SecretName(i)}
		if p := partition.KeyOf(schema.GroupKind{Kind: "Secret"}, namespace, meta.Name).Partition(partition.Max); d.shares[shard].Has(p) && !hot.Has(p) {
			hot.Add(p)
			d.heaters.Go(func() {
				wait.JitterUntil(func() {
					// A change that fails is only less load.
					_ = d.fleet.Cluster.Client.Patch(ctx, &corev1.Secret{ObjectMeta: meta, Data: checksums.Payload()}, client.Merge)
				}, 30*time.Millisecond, 1, true, heating.Done())
			})
		}
	}
	return testenv.Await(ctx, patience, func(ctx context.Context) error {
		shares, err := d.fleet.Idle(ctx)
		reports, listErr := d.fleet.Cluster.Reports(ctx, d.fleet.ID(), checksums.Namespace)
		if err = errors.Join(err, listErr); err == nil && hot.Minus(shares[shard]).Empty() {
			return fmt.Errorf("%s has all the busy partitions", shard)
		}
		for name, share := range shares {
			if reports[name].Load.Partitions != share {
				return fmt.Errorf("%s has yet to measure its new share", name)
			}
		}
		return err
	})
}
