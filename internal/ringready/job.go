package ringready

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/labeller"
	"github.com/ringshard/ringshard/internal/ring/placement"
)

var unlabelBackoff = wait.Backoff{Duration: time.Second, Factor: 2, Steps: math.MaxInt, Cap: time.Minute}

// job is the background work for a ring, until a change of it alters labels.
type job struct {
	ring     *v1alpha1.ControllerRing
	resolved *placement.Ring
	run      *labeller.Run
	// startUnlabel removes the label from a resource that has left the ring, and tries until it has.
	startUnlabel func(resource string)
	stop         func()
	started      sets.Set[string]

	mu sync.Mutex // Guards unlabelled.
	// unlabelled has the outcome of the last attempt on each resource.
	unlabelled map[string]error
}

func (c *Controller) startJob(ctx context.Context, ring *v1alpha1.ControllerRing, resolved *placement.Ring, notify func()) *job {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	j := &job{
		ring: ring, resolved: resolved, run: c.Labeller.Start(ctx, ring, resolved, notify),
		started: sets.New[string](), unlabelled: map[string]error{},
	}
	j.stop = func() {
		cancel()
		j.run.Stop()
		running.Wait()
	}
	j.startUnlabel = func(resource string) {
		running.Go(func() {
			_ = unlabelBackoff.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
				err := c.unlabel(ctx, ring.Name, schema.ParseGroupResource(resource))
				j.mu.Lock()
				j.unlabelled[resource] = err
				j.mu.Unlock()
				notify()
				return err == nil, nil
			})
		})
	}
	return j
}

func (c *Controller) unlabel(ctx context.Context, ring string, resource schema.GroupResource) error {
	mapper, err := c.Lookup.Mapper(ctx, resource.Group)
	if err != nil {
		return err
	}
	served, err := mapper.ResourcesFor(resource.WithVersion(""))
	if meta.IsNoMatchError(err) {
		return nil // Its objects went with it.
	} else if err != nil {
		return err
	}
	return c.Labeller.Unlabel(ctx, ring, served[0])
}

// unlabel sees to it that the labelled resources that have left the ring lose the label. It returns
// those that may still carry it, whether a first attempt is under way, and why others have failed.
func (j *job) unlabel(labelled []string) (remaining []string, busy bool, err error) {
	j.mu.Lock()
	outcomes := maps.Clone(j.unlabelled)
	j.mu.Unlock()
	inRing := withResources(nil, j.resolved)
	for _, resource := range labelled {
		outcome, tried := outcomes[resource]
		if tried && outcome == nil {
			continue
		}
		remaining = append(remaining, resource)
		if slices.Contains(inRing, resource) {
			continue
		}
		if !j.started.Has(resource) {
			j.started.Insert(resource)
			j.startUnlabel(resource)
		}
		busy, err = busy || !tried, errors.Join(err, outcome)
	}
	return remaining, busy, err
}

// withResources returns the names, in order, together with those of the ring's resources.
func withResources(names []string, ring *placement.Ring) []string {
	all := sets.New(names...)
	for _, kind := range ring.Kinds {
		all.Insert(kind.Resource.GroupResource().String())
	}
	return sets.List(all)
}
