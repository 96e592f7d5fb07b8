package main

import (
	"context"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/ring/partition"
)

const (
	hotNamespace = "hot"
	// The hot keys are in the first few partitions, which are mostly one shard's.
	hotKeys, hotPartitions = 12, 64
)

// heat is a filler whose file all shards read, so its work follows its partitions.
type heat struct{ filler }

// Start implements source.Source.
func (h heat) Start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
	var keys []client.ObjectKey
	for i := 0; len(keys) < hotKeys; i++ {
		if name := strconv.Itoa(i); partition.KeyOf(schema.GroupKind{Kind: "Secret"}, hotNamespace, name).Partition(partition.Max) < hotPartitions {
			keys = append(keys, client.ObjectKey{Namespace: hotNamespace, Name: name})
		}
	}
	go wait.UntilWithContext(ctx, func(context.Context) {
		for i := 0; i < len(keys) && h.takes() > 0; i++ {
			queue.Add(ctrl.Request{NamespacedName: keys[i]})
		}
	}, 500*time.Millisecond)
	return nil
}
