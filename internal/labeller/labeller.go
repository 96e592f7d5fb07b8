// Package labeller puts right the partition labels that the webhook did not: those of objects older
// than their ring, named by the API server, written during an outage, or moved by a change elsewhere.
//
// Each ring has a Run. It watches the metadata of the ring's resources and keeps only the objects that
// need work, in a bounded backlog. An audit lists page by page whatever the watches cannot vouch for.
package labeller

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/kube/ringlookup"
	"github.com/ringshard/ringshard/internal/kube/undone"
	"github.com/ringshard/ringshard/internal/ring/placement"
)

// DefaultWorkers is the usual value of Options.Workers.
const DefaultWorkers = 16

// Options tune a Labeller.
type Options struct {
	// Workers is how many objects of one ring are patched at once. It must be positive.
	Workers int
	// Rate is the most patches a second, over all rings. Zero means no limit.
	Rate float64
	// SkippedNamespaces are those for which the webhook is not called.
	SkippedNamespaces []string
}

// Labeller holds what the rings' Runs share.
type Labeller struct {
	Options
	objects metadata.Interface
	lists   listClient
	lookup  ringlookup.Lookup
	events  events.EventRecorder
	patches *rate.Limiter
	// removed has the objects that lost a label lately. An audit replaces that of a main object in two patches.
	removed *lru.Cache
}

// +kubebuilder:rbac:groups="",resources=namespaces,verbs=get;list;watch
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// New returns a Labeller.
func New(config *rest.Config, recorder events.EventRecorder, opts Options) (*Labeller, error) {
	objects, objectsErr := metadata.NewForConfig(config)
	lists, listsErr := newListClient(config)
	served, discoveryErr := discovery.NewDiscoveryClientForConfig(config)
	if err := errors.Join(objectsErr, listsErr, discoveryErr); err != nil {
		return nil, err
	}
	limit := rate.Inf
	if opts.Rate > 0 {
		limit = rate.Limit(opts.Rate)
	}
	return &Labeller{
		Options: opts, objects: objects, lists: lists, lookup: ringlookup.Lookup{Discovery: served.RESTClient()},
		events: recorder, patches: rate.NewLimiter(limit, 1), removed: lru.New(maxRemoved),
	}, nil
}

// Status is how far a Run has come.
type Status struct {
	// Audited says that every object has been seen with the right label.
	Audited bool
	// Err says why some objects cannot be watched or labelled. The Run keeps trying.
	Err error
	// Refused has, by resource, why a child cannot be given a label. It holds nothing back, since a shard
	// also watches the children that have none.
	Refused map[string]error

	// Unlabelled are those of the resources that left the ring which have lost the label. Unlabelling
	// says that the first attempt on another is under way, and UnlabelErr why the rest have failed.
	Unlabelled  []string
	Unlabelling bool
	UnlabelErr  error
}

// Run labels the objects of one version of a ring.
type Run struct {
	*Labeller
	object  *v1alpha1.ControllerRing
	ring    *placement.Ring
	backlog *backlog
	owners  *owners
	flaws   *flaws
	writes  *undone.Writes
	// failures is replaced only by the work loop, while no worker runs.
	failures *failures

	cancel  context.CancelFunc
	running sync.WaitGroup
	notify  func()

	mu        sync.Mutex // Guards the fields below.
	audited   bool
	auditErr  error
	watchErrs map[schema.GroupVersionResource]error
	// left has the outcome of the last attempt on each resource that left the ring.
	left     map[string]error
	refusals map[string]refusal
}

// Start starts a Run that ends with ctx or Stop. It takes the label off the resources in left, which
// are no longer the ring's. It calls notify when its Status may have changed.
func (l *Labeller) Start(ctx context.Context, object *v1alpha1.ControllerRing, ring *placement.Ring, left []string, notify func()) *Run {
	r := &Run{
		Labeller: l, object: object, ring: ring, notify: notify,
		backlog: newBacklog(), failures: &failures{}, flaws: newFlaws(), writes: undone.New(clock.RealClock{}),
		watchErrs: map[schema.GroupVersionResource]error{}, left: map[string]error{}, refusals: map[string]refusal{},
	}
	r.owners = newOwners(ring, l.objects, r.backlog.moved)
	ctx, r.cancel = context.WithCancel(log.IntoContext(ctx, log.FromContext(ctx).WithName("labeller").WithValues("ring", ring.Name)))
	// An alert on a counter's increase needs the zero.
	missed.WithLabelValues(ring.Name)
	errorsTotal.WithLabelValues(ring.Name)
	for _, reason := range flawReasons {
		flawedChains.WithLabelValues(ring.Name, reason)
	}

	for _, resource := range left {
		r.left[resource] = errNotTried
	}
	for _, resource := range left {
		r.running.Go(func() { r.keepUnlabelling(ctx, resource) })
	}
	var watching sync.WaitGroup
	for _, resource := range r.watched() {
		watching.Add(1)
		r.running.Go(func() { r.watch(ctx, resource, sync.OnceFunc(watching.Done)) })
	}
	r.running.Go(func() { r.sift(ctx) })
	r.running.Go(func() {
		// An audit must begin after the watches do, or a change could fall between them.
		watching.Wait()
		r.work(ctx)
	})
	return r
}

// Ring returns what the Run was started with. Neither may be changed.
func (r *Run) Ring() (*v1alpha1.ControllerRing, *placement.Ring) { return r.object, r.ring }

// Stop ends the Run, and returns once it patches no more.
func (r *Run) Stop() {
	r.cancel()
	r.running.Wait()
}

// Status returns how far the Run has come.
func (r *Run) Status() Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	status := Status{Audited: r.audited, Err: r.auditErr, Refused: map[string]error{}}
	for resource, last := range r.refusals {
		status.Refused[resource] = last.err
	}
	for _, resource := range r.watched() {
		if err := r.watchErrs[resource]; err != nil {
			status.Err = err
			break
		}
	}
	for _, resource := range slices.Sorted(maps.Keys(r.left)) {
		switch err := r.left[resource]; {
		case err == nil:
			status.Unlabelled = append(status.Unlabelled, resource)
		case errors.Is(err, errNotTried):
			status.Unlabelling = true
		default:
			status.UnlabelErr = errors.Join(status.UnlabelErr, err)
		}
	}
	return status
}

func (r *Run) setWatchErr(resource schema.GroupVersionResource, err error) {
	r.mu.Lock()
	changed := err != nil || r.watchErrs[resource] != nil
	r.watchErrs[resource] = err
	r.mu.Unlock()
	if changed {
		r.notify()
	}
}

func (r *Run) setAuditResult(complete bool, err error) {
	r.mu.Lock()
	changed := err != nil || r.auditErr != nil || complete && !r.audited
	r.audited, r.auditErr = r.audited || complete, err
	r.mu.Unlock()
	if changed {
		r.notify()
	}
}
