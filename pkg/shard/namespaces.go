package shard

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/ringshard/ringshard/internal/shard/namespacerun"
)

// RunPerNamespace calls run, on a goroutine of its own, for each namespace that this shard holds.
// The ring must have namespaces as a main resource. Unsharded, the leader runs it for all of them.
//
// run's context is cancelled when the namespace is gone (not while it is terminating), its partition
// is revoked, or the shard is fenced. No other shard starts on the namespace until run has returned.
// If run returns an error or panics before that, it is called again after a delay that grows from
// 100 ms to a minute. If it returns nil, it is not.
//
// name identifies the runner in logs and metrics, as a controller's name does.
func RunPerNamespace(mgr manager.Manager, name string, run func(ctx context.Context, namespace string) error) error {
	if run == nil {
		return errors.New("RunPerNamespace needs a function to run")
	}
	r := namespacerun.New(mgr, name, run)
	b := NewControllerManagedBy(mgr)
	if err := b.Named(name).For(&corev1.Namespace{}, builder.OnlyMetadata).WatchesRawSource(r).Complete(r); err != nil || b.sharded {
		return err
	}
	// Unsharded there is no drain to end the runs.
	return mgr.Add(manager.RunnableFunc(r.StopAtEnd))
}
