package main

import (
	"context"
	"os"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	fillerNamespace = "filler"
	// fillers leaves a shard that has a sixth of them with more than it has workers.
	fillers    = 12 * workers
	fillerPoll = 100 * time.Millisecond
)

// filler keeps all workers busy while the file of this name exists. It says how long each reconcile takes.
type filler string

func (f filler) takes() time.Duration {
	text, _ := os.ReadFile(string(f))
	takes, _ := time.ParseDuration(string(text))
	return takes
}

// Start implements source.Source.
func (f filler) Start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
	var before time.Duration
	go wait.UntilWithContext(ctx, func(context.Context) {
		takes := f.takes()
		for i := 0; takes > 0 && takes != before && i < fillers; i++ {
			queue.Add(ctrl.Request{NamespacedName: client.ObjectKey{Namespace: fillerNamespace, Name: strconv.Itoa(i)}})
		}
		before = takes
	}, fillerPoll)
	return nil
}

func (f filler) reconcile(ctx context.Context) ctrl.Result {
	over := func(context.Context) (bool, error) { return f.takes() == 0, nil }
	if wait.PollUntilContextTimeout(ctx, fillerPoll, f.takes(), true, over) == nil {
		return ctrl.Result{}
	}
	return ctrl.Result{RequeueAfter: time.Millisecond}
}
