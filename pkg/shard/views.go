package shard

import (
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/ringshard/ringshard/internal/shard/insides"
	"github.com/ringshard/ringshard/internal/shard/plan"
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
		if kind == nil || key == nil {
			return errors.New("shard.For needs a kind and a key function")
		}
		if _, isController := r.(insides.Startable); !isController || !m.planned {
			return m.Add(r)
		}
		keyed, err := sharded.Keyed(plan.Hint{Runnable: r, Place: plan.Sharded, Example: kind}, key, false)
		if err != nil {
			return err
		}
		return m.Add(keyed)
	}}
}

// OnEveryReplica returns a manager whose controllers and runnables run on every shard, unsharded and
// with no leader election. It is for what feeds sharded controllers or adds them at run time. With no
// ring they run as they would have.
func OnEveryReplica(mgr manager.Manager) manager.Manager {
	if m, ok := mgr.(*Manager); !ok || !m.planned {
		return mgr
	}
	return view{mgr, func(r manager.Runnable) error { return mgr.Add(plan.Hint{Runnable: r, Place: plan.Everywhere}) }}
}
