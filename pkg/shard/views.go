package shard

import (
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/ringshard/ringshard/internal/shard/insides"
	"github.com/ringshard/ringshard/internal/shard/printring"
	"github.com/ringshard/ringshard/internal/shard/sharded"
)

// view is a manager that has its own way with what is added to it.
type view struct {
	manager.Manager
	add func(manager.Runnable) error
}

func (v view) Add(r manager.Runnable) error { return v.add(r) }

// For shards a controller whose kind cannot be inferred: one with typed requests, or with no For. Make
// the controller with the manager that it returns. key says which object of kind, a main resource of the
// ring, a request is for. With typed requests, the first watch of kind must make one for each object.
//
// With no ring, or a manager that is not this package's, the controller is an ordinary one.
func For[Request comparable](mgr manager.Manager, kind client.Object, key func(Request) client.ObjectKey) manager.Manager {
	m, ok := mgr.(*Manager)
	if !ok {
		return mgr
	}
	return view{m, func(r manager.Runnable) error {
		_, isController := r.(insides.Startable)
		printer, printing := m.Manager.(*printring.Manager)
		switch {
		case kind == nil || key == nil:
			return errors.New("shard.For needs a kind and a key function")
		case isController && m.shard != nil:
			return sharded.Add(m.shard, r, kind, key)
		case printing:
			printer.AddKind(kind)
		}
		return m.Manager.Add(r)
	}}
}

// OnEveryReplica returns a manager whose controllers and runnables run on every shard, unsharded and
// with no leader election. It is for what feeds sharded controllers or adds them at run time. With no
// ring they run as they would have.
func OnEveryReplica(mgr manager.Manager) manager.Manager {
	m, ok := mgr.(*Manager)
	if !ok {
		return mgr
	}
	return view{m, func(r manager.Runnable) error {
		_, printing := m.Manager.(*printring.Manager)
		_, isCache := r.(interface{ GetCache() cache.Cache })
		if _, isWebhook := r.(webhook.Server); isCache || isWebhook || m.shard == nil && !printing {
			return m.Manager.Add(r)
		}
		return m.Manager.Add(unelected{r})
	}}
}

type unelected struct{ manager.Runnable }

func (unelected) NeedLeaderElection() bool { return false }
