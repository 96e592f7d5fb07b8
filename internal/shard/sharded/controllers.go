package sharded

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shard/background"
	"github.com/ringshard/ringshard/internal/shard/layout"
)

const (
	// settleTime is how long a controller that is added to a running manager must go without a new
	// source. A builder adds its sources only after the controller.
	settleTime = 100 * time.Millisecond
	// unlistedGrace is how long a controller waits for its resource to come back into the ring.
	unlistedGrace = time.Minute
)

func (s *Shard) markStarted() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.started = true
}

// runControllers runs every controller that is or will be added, until ctx ends.
func (s *Shard) runControllers(ctx context.Context) {
	s.markStarted()
	if _, err := s.layouts.Wait(ctx); err != nil {
		return
	}
	var running sync.WaitGroup
	run := func(c *controller, sorted bool) {
		running.Go(func() {
			background.Manager.Apply() // A reconcile may have added it.
			if sorted || c.awaitSources(ctx) && s.sort(c) {
				if err := c.run(ctx); err != nil && ctx.Err() == nil {
					s.fail(err)
				}
			}
		})
	}
	s.mu.Lock()
	early := s.added
	s.added, s.launch = nil, func(c *controller) { run(c, false) }
	s.mu.Unlock()
	for _, c := range early {
		if sources, _, _ := c.watches(); c.late || sources == 0 {
			c.late = true
			run(c, false)
		} else if s.sort(c) {
			run(c, true)
		}
	}
	s.mu.Lock()
	names := sets.New[string]()
	for _, c := range s.singletons {
		if !c.late {
			names.Insert(c.name)
		}
	}
	s.mu.Unlock()
	s.election.Begin(names)
	close(s.sorted)
	s.member.Wake()

	<-ctx.Done()
	s.mu.Lock()
	s.launch = func(*controller) {}
	s.mu.Unlock()
	running.Wait()
}

// awaitSources returns false if ctx ends first. A controller with no source has nothing to do meanwhile.
func (c *controller) awaitSources(ctx context.Context) bool {
	before := 0
	return wait.PollUntilContextCancel(ctx, settleTime, true, func(context.Context) (bool, error) {
		sources, _, err := c.watches()
		settled := sources > 0 && sources == before
		before = sources
		return settled || err != nil, nil
	}) == nil
}

// sort reports whether the controller is sharded. If not, it gives it to the manager.
func (s *Shard) sort(c *controller) bool {
	_, watches, err := c.watches()
	if c.example == nil && len(watches) > 0 && watches[0].EnqueuesItsObject() && s.ownsCache(watches[0]) {
		c.example = watches[0].Type
	}
	for _, w := range watches {
		if s.ownsCache(w) {
			c.watched = append(c.watched, w.Type)
		}
	}
	if c.example != nil && err == nil {
		c.kind, c.resource, err = s.identify(c.example)
	}
	if err != nil {
		s.fail(fmt.Errorf("sharding controller %q: %w", c.name, err))
		return false
	}
	s.mu.Lock()
	sharded := !c.inferred && !s.identity.Embedded() || c.example != nil && s.layouts.Current().Lists(c.resource)
	if sharded {
		s.controllers = append(s.controllers, c)
		s.countServedLocked()
	} else {
		s.singletons = append(s.singletons, c)
	}
	s.mu.Unlock()
	if !sharded {
		s.log.Info("A controller is not for a main resource of the ring, so it is not sharded", "controller", c.name)
		for _, w := range watches {
			c.watchThrough(w)
		}
		if err := s.addUnsharded(c.Startable); err != nil {
			s.log.Info("A controller was added too late to run", "controller", c.name, "reason", err.Error())
		}
	}
	return sharded
}

// identify guesses the resource of a kind that is not installed yet.
func (s *Shard) identify(obj client.Object) (schema.GroupKind, schema.GroupResource, error) {
	gvk, err := apiutil.GVKForObject(obj, s.mgr.GetScheme())
	if err != nil {
		return schema.GroupKind{}, schema.GroupResource{}, err
	}
	if kind := s.layouts.Current().Kind(gvk.GroupKind()); kind != nil {
		return kind.GroupKind, kind.Resource.GroupResource(), nil
	}
	resource, _ := meta.UnsafeGuessKindToResource(gvk)
	if mapping, err := s.mgr.GetRESTMapper().RESTMapping(gvk.GroupKind(), gvk.Version); err == nil {
		resource = mapping.Resource
	}
	return gvk.GroupKind(), resource.GroupResource(), nil
}

// checkSortingLocked stops the manager once the ring has changed so that a controller must run the
// other way. controller-runtime cannot start a controller twice.
func (s *Shard) checkSortingLocked(ring *layout.Layout) {
	for _, c := range s.singletons {
		if c.example != nil && ring.Lists(c.resource) {
			s.fail(fmt.Errorf("ring %q now has %s as a main resource, %s with controller %q sharded", ring.Name, c.resource, restart, c.name))
		}
	}
	for _, c := range s.controllers {
		switch listed := !c.inferred || ring.Lists(c.resource); {
		case listed && c.unlisted != nil:
			c.unlisted.Stop()
			c.unlisted = nil
		case !listed && c.unlisted == nil:
			s.log.Info("A controller's resource has left the ring, and is not reconciled. Unless it comes back, this process restarts to run the controller on the leader",
				"controller", c.name, "resource", c.resource.String(), "restartIn", unlistedGrace.String())
			c.unlisted = time.AfterFunc(unlistedGrace, func() {
				s.fail(fmt.Errorf("ring %q no longer has %s as a main resource, %s with controller %q on the leader", ring.Name, c.resource, restart, c.name))
			})
		}
	}
}

// gated returns the controllers that have their gate.
func (s *Shard) gated() []*controller {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.controllers), func(c *controller) bool { return c.gate == nil })
}

// unsynced returns the types that are watched by controllers which have not synced.
func (s *Shard) unsynced() (types []client.Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.controllers {
		if !c.synced && !c.late {
			types = append(types, c.watched...)
		}
	}
	return types
}

// countServedLocked works out what to report.
func (s *Shard) countServedLocked() {
	if s.inUse == nil {
		return
	}
	working := map[schema.GroupKind]bool{}
	for _, c := range s.controllers {
		working[c.kind] = working[c.kind] || c.synced
	}
	var served, missing, idle []string
	found := map[schema.GroupResource]bool{}
	for _, kind := range s.inUse.Kinds {
		found[kind.Resource.GroupResource()] = true
		works, added := working[kind.GroupKind]
		switch resource := kind.Resource.GroupResource().String(); {
		case !kind.Main:
		case works:
			served = append(served, resource)
		case kind.Implied && !added:
			idle = append(idle, resource)
		default:
			missing = append(missing, resource)
		}
	}
	// A name that cannot be looked up may be a slip for a resource that is then not reconciled.
	for _, listed := range s.inUse.Source.Spec.Resources {
		if resource := (schema.GroupResource(listed.GroupResource)); listed.Resource != v1alpha1.AllResources && !found[resource] {
			missing = append(missing, resource.String())
		}
	}
	s.serves = protocol.NewServes(s.inUse.Source.Generation, served, missing)
	s.serves.Idle = protocol.NameSome(idle)
}
