package webhook

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/kube/ringlookup"
	"github.com/ringshard/ringshard/internal/kube/ringqueue"
	"github.com/ringshard/ringshard/internal/kube/undone"
	"github.com/ringshard/ringshard/internal/labeller"
	"github.com/ringshard/ringshard/internal/ring/placement"
	"github.com/ringshard/ringshard/internal/webhook/certificate"
)

const (
	// Nothing announces that a CRD, a role or a namespace has appeared, so a ring that lacks one is tried again.
	brokenInterval = 2 * time.Second
	// groupInterval is how soon a ring that takes a whole API group notices a new CRD.
	groupInterval = 3 * time.Second
	// soundInterval bounds how long a right that was taken away can go unnoticed.
	soundInterval    = 5 * time.Minute
	reconcileTimeout = 30 * time.Second
)

// reconciler keeps each ring's webhook configuration, labeller and Ready condition.
type reconciler struct {
	client       client.Client
	live         client.Reader
	lookup       ringlookup.Lookup
	certificates *certificate.Keeper
	labeller     *labeller.Labeller
	writes       *undone.Writes
	// namespace and url are those of Options.
	namespace, url string
	// start is set before the first reconcile. What it starts outlives the reconcile.
	start func(ring *v1alpha1.ControllerRing, resolved *placement.Ring, left []string) *labeller.Run

	// copies lets one reconcile at a time write the configuration that all rings share.
	copies sync.Mutex

	mu   sync.Mutex // Guards the map. An entry belongs to the reconcile of its ring.
	runs map[string]*labelling
}

// labelling is a ring's labeller.
type labelling struct {
	*labeller.Run
	// reviewed is when the sharder last had all the rights that it needs.
	reviewed time.Time
}

// +kubebuilder:rbac:groups=ringshard.dev,resources=controllerrings,verbs=get;list;watch
// +kubebuilder:rbac:groups=ringshard.dev,resources=controllerrings/status,verbs=patch

func (c *reconciler) addTo(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).Named("webhook").
		For(&v1alpha1.ControllerRing{}, builder.WithPredicates(predicate.Funcs{UpdateFunc: needsReconcile})).
		WatchesMetadata(&admissionregistrationv1.MutatingWebhookConfiguration{}, handler.EnqueueRequestsFromMapFunc(ringOfConfiguration)).
		Watches(&v1alpha1.RingAssignment{}, &handler.EnqueueRequestForObject{}, builder.WithPredicates(predicate.Funcs{UpdateFunc: tableMatters})).
		WatchesRawSource(source.Func(c.connect)).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: 8,
			ReconciliationTimeout:   reconcileTimeout,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](10*time.Millisecond, 5*time.Second),
		}).
		Complete(c)
}

// needsReconcile leaves out the status that the sharder controller writes.
func needsReconcile(e event.UpdateEvent) bool {
	old, ring := e.ObjectOld.(*v1alpha1.ControllerRing), e.ObjectNew.(*v1alpha1.ControllerRing)
	return old.UID != ring.UID || old.Generation != ring.Generation || !equality.Semantic.DeepEqual(ownStatus(old), ownStatus(ring))
}

func ringOfConfiguration(_ context.Context, configuration client.Object) []reconcile.Request {
	if configuration.GetName() == copiesConfiguration {
		return []reconcile.Request{copiesRequest}
	}
	if ring := configuration.GetLabels()[v1alpha1.LabelRing]; configuration.GetName() == ConfigurationName(ring) {
		return []reconcile.Request{ringqueue.Request(ring)}
	}
	return nil
}

// connect ties the labellers and the CA bundle to the controller's lifetime and queue.
func (c *reconciler) connect(ctx context.Context, queue ringqueue.Queue) error {
	c.start = func(ring *v1alpha1.ControllerRing, resolved *placement.Ring, left []string) *labeller.Run {
		return c.labeller.Start(ctx, ring, resolved, left, func() { queue.Add(ringqueue.Request(ring.Name)) })
	}
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-c.certificates.Changed():
			}
			queue.Add(copiesRequest)
			var rings v1alpha1.ControllerRingList
			if err := c.client.List(ctx, &rings); err != nil {
				continue // The cache has not started, so every ring is yet to be reconciled.
			}
			for _, ring := range rings.Items {
				queue.Add(ringqueue.Request(ring.Name))
			}
		}
	}()
	return nil
}

// Reconcile brings up one ring, or takes down what a deleted ring left.
func (c *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	if req == copiesRequest {
		return reconcile.Result{}, c.reconcileCopies(ctx)
	}
	// The status is read back as a record of what was labelled, so a cached copy will not do.
	ring := &v1alpha1.ControllerRing{}
	err := c.live.Get(ctx, req.NamespacedName, ring)
	if apierrors.IsNotFound(err) || err == nil && ring.DeletionTimestamp != nil {
		return reconcile.Result{}, c.takeDown(ctx, req.Name)
	} else if err != nil {
		return reconcile.Result{}, err
	}

	found, err := c.bringUp(ctx, ring)
	if err == nil {
		err = c.writeStatus(ctx, ring, found)
	}
	switch {
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		return reconcile.Result{RequeueAfter: 50 * time.Millisecond}, nil
	case err != nil:
		return reconcile.Result{}, client.IgnoreNotFound(err)
	case found.broken():
		return reconcile.Result{RequeueAfter: brokenInterval}, nil
	case slices.ContainsFunc(ring.Spec.Resources, func(r v1alpha1.RingResource) bool { return r.Resource == v1alpha1.AllResources }):
		return reconcile.Result{RequeueAfter: groupInterval}, nil
	default:
		return reconcile.Result{RequeueAfter: wait.Jitter(soundInterval, 0.2)}, nil
	}
}

// takeDown undoes bringUp, but leaves the labels on the objects.
func (c *reconciler) takeDown(ctx context.Context, ring string) error {
	c.setRun(ring, nil)
	labeller.ForgetRing(ring)
	return c.unconfigure(ctx, ring)
}

// bringUp does as much for the ring as is safe, and says what it found. All labelling starts here:
// without it a ring has no webhook and no labeller, and needs no rights on its resources.
func (c *reconciler) bringUp(ctx context.Context, ring *v1alpha1.ControllerRing) (findings, error) {
	found := findings{labelled: ring.Status.LabelledResources}
	if err := errors.Join(c.findMode(ctx, ring, &found), c.findLeaseNamespace(ctx, ring, &found)); err != nil {
		return found, err
	} else if found.whole {
		return c.bringUpWhole(ctx, ring, found), nil
	}
	// running is what the ring's labeller works with, if it has one that may go on.
	var running *placement.Ring
	if run := c.run(ring.Name); run != nil {
		if started, resolved := run.Ring(); !resolved.Whole && sameLabels(started, ring) {
			running = resolved
		} else {
			c.setRun(ring.Name, nil)
		}
	}

	var resolved *placement.Ring
	resolved, found.resolveErr = c.lookup.Resolve(ctx, ring)
	if errors.Is(found.resolveErr, ringlookup.ErrDiscovery) {
		if running != nil { // The CA bundle may have changed.
			found.webhookErr = c.configure(ctx, ring, running)
		}
		return found, nil
	}
	resolved = resolved.InMode(false)
	found.emptyGroups = resolved.EmptyGroups
	// A large ring takes thousands of reviews, so they are not made again while all goes well.
	run, unchanged := c.run(ring.Name), reflect.DeepEqual(running, resolved)
	if !unchanged || run.Status().Err != nil || time.Since(run.reviewed) > soundInterval {
		var err error
		if found.missingRules, err = c.missingRules(ctx, resolved); err != nil {
			return found, err
		}
		if unchanged {
			run.reviewed = time.Now()
		}
	}

	// A resource goes on record before any of its objects can get the label.
	inRing := sets.New[string]()
	for _, kind := range resolved.Kinds {
		inRing.Insert(kind.Resource.GroupResource().String())
	}
	labelled := inRing.Union(sets.New(found.labelled...))
	found.labelled = sets.List(labelled)
	if !slices.Equal(found.labelled, ring.Status.LabelledResources) {
		if err := c.writeStatus(ctx, ring, found); err != nil {
			return found, err
		}
	}
	found.webhookErr = c.configure(ctx, ring, resolved)
	if apierrors.IsConflict(found.webhookErr) || apierrors.IsAlreadyExists(found.webhookErr) {
		return found, found.webhookErr
	}

	// Without rights on one resource, a main object could be labelled ahead of its children.
	if len(found.missingRules) > 0 || errors.Is(found.resolveErr, placement.ErrInvalidSelector) {
		c.setRun(ring.Name, nil)
		return found, nil
	}
	if !unchanged {
		var left []string
		if found.resolveErr == nil { // In a ring with a typing error, a resource may only seem to have left.
			left = slices.DeleteFunc(sets.List(labelled.Difference(inRing)), func(resource string) bool {
				// So may a whole API group, while an API server starts.
				return slices.Contains(resolved.EmptyGroups, schema.ParseGroupResource(resource).Group)
			})
		}
		c.setRun(ring.Name, nil)
		c.setRun(ring.Name, &labelling{c.start(ring.DeepCopy(), resolved, left), time.Now()})
	}
	found.labelling = c.run(ring.Name).Status()
	found.labelled = sets.List(labelled.Delete(found.labelling.Unlabelled...))
	return found, nil
}

// findLeaseNamespace sets found.namespaceErr.
func (c *reconciler) findLeaseNamespace(ctx context.Context, ring *v1alpha1.ControllerRing, found *findings) error {
	name, namespace := ring.Spec.LeaseNamespace, &corev1.Namespace{}
	switch err := c.live.Get(ctx, client.ObjectKey{Name: name}, namespace); {
	case apierrors.IsNotFound(err):
		found.namespaceErr = fmt.Errorf("spec.leaseNamespace: namespace %s does not exist, so no shard can join", name)
	case err != nil:
		return fmt.Errorf("reading the leaseNamespace: %w", err)
	case namespace.DeletionTimestamp != nil:
		found.namespaceErr = fmt.Errorf("spec.leaseNamespace: namespace %s is being deleted, so no shard can join", name)
	}
	return nil
}

// sameLabels reports whether two versions of a ring give every object the same label.
func sameLabels(a, b *v1alpha1.ControllerRing) bool {
	return a.UID == b.UID && a.Spec.Partitions == b.Spec.Partitions && a.Spec.PartitionBy == b.Spec.PartitionBy &&
		equality.Semantic.DeepEqual(a.Spec.Resources, b.Spec.Resources) &&
		equality.Semantic.DeepEqual(a.Spec.NamespaceSelector, b.Spec.NamespaceSelector)
}

func (c *reconciler) run(ring string) *labelling {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.runs[ring]
}

// setRun stops the ring's labeller, and puts next in its place, which may be nil.
func (c *reconciler) setRun(ring string, next *labelling) {
	if old := c.run(ring); old != nil {
		old.Stop()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.runs[ring] = next; next == nil {
		delete(c.runs, ring)
	}
}
