package sharded

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/kube/ringlookup"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shard/embedded"
	"github.com/ringshard/ringshard/internal/shard/layout"
	"github.com/ringshard/ringshard/internal/shard/plan"
)

// embed gives the shard a ring whose spec is its own plan.
func (s *Shard) embed(lookup ringlookup.Lookup) (err error) {
	s.layouts = layout.NewSource(lookup, true, s.log)
	s.planner, err = embedded.New(s.identity, s.member, s.election.Holds)
	s.member.Store = func(ctx context.Context, seeRing func(*v1alpha1.ControllerRing, error), seeTable func(*protocol.Table, error)) {
		// The spec is made once, and so must have no guessed name in it.
		var ring *v1alpha1.ControllerRing
		if wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
			ring = protocol.EmbeddedRing(s.identity.EmbeddedIn, s.identity.Ring, s.plannedResources())
			_, err := lookup.Resolve(ctx, ring)
			if err != nil {
				seeRing(nil, fmt.Errorf("cannot look up the resources of the controllers, whose CRDs must be installed: %w", err))
			}
			return err == nil, nil
		}) != nil {
			return
		}
		// One plan would run on the leader what another divides, so only those with the same main resources share the lock.
		var mains []string
		for _, r := range ring.Spec.Resources {
			mains = append(mains, r.Group+"/"+r.Resource)
		}
		slices.Sort(mains)
		s.election.Embedded = fmt.Sprintf(":embedded-%.4x", sha256.Sum256([]byte(strings.Join(mains, ","))))
		s.planner.Run(logf.IntoContext(ctx, s.log), ring, seeRing, seeTable)
	}
	return err
}

// plannedResources returns the spec of an embedded ring. It is called
// after the start and before the controllers are sorted, and again while a resource cannot be looked up.
func (s *Shard) plannedResources() (resources []v1alpha1.RingResource) {
	for _, part := range s.plan {
		if part.Place != plan.Sharded || part.Example == nil {
			continue
		}
		main := v1alpha1.GroupResource(s.resourceOf(part))
		i := slices.IndexFunc(resources, func(r v1alpha1.RingResource) bool { return r.GroupResource == main })
		if i < 0 {
			i, resources = len(resources), append(resources, v1alpha1.RingResource{GroupResource: main})
		}
		// Children decide no partition. With them their caches are checked, and `ringshard where` finds their owner.
		owner, _ := apiutil.GVKForObject(part.Example, s.mgr.GetScheme())
		for _, obj := range part.Owns(owner) {
			kind, _ := apiutil.GVKForObject(obj, s.mgr.GetScheme())
			if mapping, err := s.mgr.GetRESTMapper().RESTMapping(kind.GroupKind()); err == nil {
				resources[i].ControlledResources = append(resources[i].ControlledResources, v1alpha1.GroupResource(mapping.Resource.GroupResource()))
			}
		}
	}
	return resources
}
