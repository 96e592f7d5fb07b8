// Package labeller puts right the partition labels that the webhook did not: those of objects older
// than their ring, named by the API server, written during an outage, or moved by a change elsewhere.
//
// Each ring has a Run. It watches the metadata of the ring's resources and keeps only the objects that
// need work, in a bounded backlog. An audit lists page by page whatever the watches cannot vouch for.
package labeller

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/api/v1alpha1"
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
	Clients
	events  events.EventRecorder
	patches *rate.Limiter
	pages   *semaphore.Weighted
}

// +kubebuilder:rbac:groups="",resources=namespaces,verbs=get;list;watch
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// New returns a Labeller.
func New(clients Clients, recorder events.EventRecorder, opts Options) *Labeller {
	limit := rate.Inf
	if opts.Rate > 0 {
		limit = rate.Limit(opts.Rate)
	}
	return &Labeller{
		Options: opts, Clients: clients, events: recorder,
		patches: rate.NewLimiter(limit, 1), pages: semaphore.NewWeighted(maxPages),
	}
}

// Status is how far a Run has come.
type Status struct {
	// Audited says that every object has been seen with the right label.
	Audited bool
	// Err says why some objects cannot be watched or labelled. The Run keeps trying.
	Err error
}

// Run labels the objects of one version of a ring.
type Run struct {
	*Labeller
	object  *v1alpha1.ControllerRing
	ring    *placement.Ring
	backlog *backlog
	owners  *owners
	flaws   *flaws
	// failures is replaced only by the work loop, while no worker runs.
	failures *failures

	cancel  context.CancelFunc
	running sync.WaitGroup
	notify  func()

	mu        sync.Mutex // Guards the fields below.
	audited   bool
	auditErr  error
	watchErrs map[schema.GroupVersionResource]error
}

// Start starts a Run that ends with ctx or Stop. It calls notify when its Status may have changed.
func (l *Labeller) Start(ctx context.Context, object *v1alpha1.ControllerRing, ring *placement.Ring, notify func()) *Run {
	r := &Run{
		Labeller: l, object: object, ring: ring, notify: notify,
		backlog: newBacklog(), failures: &failures{}, flaws: newFlaws(),
		watchErrs: map[schema.GroupVersionResource]error{},
	}
	r.owners = newOwners(ring, l.objects, r.backlog.moved)
	ctx, r.cancel = context.WithCancel(log.IntoContext(ctx, log.FromContext(ctx).WithName("labeller").WithValues("ring", ring.Name)))
	// An alert on a counter's increase needs the zero.
	missed.WithLabelValues(ring.Name)
	errorsTotal.WithLabelValues(ring.Name)
	for _, reason := range flawReasons {
		flawedChains.WithLabelValues(ring.Name, reason)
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

// Stop ends the Run, and returns once it patches no more.
func (r *Run) Stop() {
	r.cancel()
	r.running.Wait()
}

// Status returns how far the Run has come.
func (r *Run) Status() Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, resource := range r.watched() {
		if err := r.watchErrs[resource]; err != nil {
			return Status{Audited: r.audited, Err: err}
		}
	}
	return Status{Audited: r.audited, Err: r.auditErr}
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
