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

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shard/background"
	"github.com/ringshard/ringshard/internal/shard/layout"
	"github.com/ringshard/ringshard/internal/shard/plan"
)

const (
	// settleTime is how long a controller that is added to a running manager must go without a new
	// source. A builder adds its sources only after the controller.
	settleTime = 100 * time.Millisecond
	// unlistedGrace is how long a controller waits for its resource to come back into the ring.
	unlistedGrace = time.Minute
)

// runControllers runs every controller that is or will be added, until ctx ends.
func (s *Shard) runControllers(ctx context.Context) {
	if _, err := s.layouts.Wait(ctx); err != nil {
		return
	}
	var running sync.WaitGroup
	run := func(c *controller, sorted bool) {
		running.Go(func() {
			background.Manager.Apply() // A reconcile may have added it.
			if sorted || c.awaitSources(ctx) && s.replan(c) && s.sort(ctx, c) {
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
	s.obey(s.plan...)
	for _, c := range early {
		if sources, _, _ := c.watches(); c.late || sources == 0 {
			c.late = true
			run(c, false)
		} else if s.sort(ctx, c) {
			run(c, true)
		}
	}
	for _, part := range s.plan {
		if _, sorted := part.Added.(keyed); !sorted && part.Place == plan.Leader {
			s.listen(ctx, part)
		}
		s.logPart(part)
	}
	s.mu.Lock()
	names := sets.New[string]()
	for _, c := range s.unsharded {
		if !c.late && c.part.Place == plan.Leader {
			names.Insert(c.name)
		}
	}
	s.planText = s.plan.Report()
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

func (s *Shard) logPart(part *plan.Part) {
	s.log.Info("Planned", "part", part.Name, "runs", part.Place, "why", part.Reason())
}

// replan places a controller that has got its sources after the start. It returns false if that stops the shard.
func (s *Shard) replan(c *controller) bool {
	part, err := plan.PartOf(c.part.Added, s.mgr)
	if err == nil {
		err = s.settings.Apply(part)
	}
	if err != nil {
		s.fail(err)
		return false
	}
	s.obey(part)
	s.logPart(part)
	c.part = part
	return true
}

func (s *Shard) obey(parts ...*plan.Part) {
	toList := "List it in the ring."
	if s.identity.Embedded() {
		toList = "Add it with the other controllers, from which an embedded ring is made."
	}
	plan.Plan(parts).Obey(s.listed, toList)
}

func (s *Shard) listed(part *plan.Part) bool { return s.layouts.Current().Lists(s.resourceOf(part)) }

// sort reports whether the controller is sharded. If not, it gives it to the manager.
func (s *Shard) sort(ctx context.Context, c *controller) bool {
	_, watches, _ := c.watches() // The plan has seen the error.
	for _, w := range watches {
		if s.ownsCache(w) && !c.foreign {
			c.watched = append(c.watched, w.Type)
		}
	}
	if c.example, c.kind = c.part.Example, c.part.Kind; c.example != nil {
		c.resource, c.listed = s.resourceOf(c.part), s.listed(c.part)
	}
	if s.identity.Embedded() && c.part.Place == plan.Sharded && !c.listed {
		c.part.Place = plan.Leader // It came after the spec, which nobody can edit.
	}
	sharded := c.part.Place == plan.Sharded
	s.mu.Lock()
	if sharded {
		s.controllers = append(s.controllers, c)
	} else {
		s.unsharded = append(s.unsharded, c)
	}
	s.countServedLocked()
	s.mu.Unlock()
	if !sharded {
		for _, w := range watches {
			c.watchThrough(w)
		}
		s.listen(ctx, c.part)
		if err := s.addToLeader(c.Startable); err != nil {
			s.log.Info("A controller was added too late to run", "controller", c.name, "reason", err.Error())
		}
	}
	return sharded
}

// resourceOf guesses the resource of a kind that is not installed yet.
func (s *Shard) resourceOf(part *plan.Part) schema.GroupResource {
	if ring := s.layouts.Current(); ring != nil && ring.Kind(part.Kind) != nil {
		return ring.Kind(part.Kind).Resource.GroupResource()
	}
	resource, _ := meta.UnsafeGuessKindToResource(part.Kind.WithVersion(""))
	if mapping, err := s.mgr.GetRESTMapper().RESTMapping(part.Kind); err == nil {
		resource = mapping.Resource
	}
	return resource.GroupResource()
}

// checkSortingLocked stops the manager once the ring has changed so that a controller must run the
// other way. controller-runtime cannot start a controller twice.
func (s *Shard) checkSortingLocked(ring *layout.Layout) {
	for _, c := range s.unsharded {
		if c.example != nil && !c.listed && !c.part.Fixed && ring.Lists(c.resource) {
			s.fail(fmt.Errorf("ring %q now has %s as a main resource, %s with controller %q sharded", ring.Name, c.resource, restart, c.name))
		}
	}
	for _, c := range s.controllers {
		switch listed := c.part.Fixed || ring.Lists(c.resource); {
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
	for _, c := range s.unsharded {
		if c.part.Fixed {
			working[c.kind] = true
		}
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
