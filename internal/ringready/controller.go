// Package ringready brings up a ring's webhook and labeller, and reports on them in the ring's Ready
// condition.
package ringready

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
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
	"github.com/ringshard/ringshard/internal/labeller"
	"github.com/ringshard/ringshard/internal/ring/placement"
	"github.com/ringshard/ringshard/internal/webhook"
)

const (
	// Nothing announces that a CRD or a role has appeared, so a ring that lacks one is tried again.
	brokenInterval = 2 * time.Second
	// wholeInterval bounds how long a right that was taken away can go unnoticed.
	wholeInterval    = 5 * time.Minute
	reconcileTimeout = 30 * time.Second
)

// Controller keeps each ring's webhook configuration, labeller and Ready condition.
type Controller struct {
	Lookup         ringlookup.Lookup
	Access         authorizationclient.SelfSubjectAccessReviewInterface
	Configurations *webhook.Configurations
	// BundleChanged says when the configurations need another CA bundle.
	BundleChanged <-chan struct{}
	Labeller      *labeller.Labeller

	client client.Client
	live   client.Reader
	// start is set before the first reconcile. What it starts outlives the reconcile.
	start func(*v1alpha1.ControllerRing, *placement.Ring) *job

	mu   sync.Mutex // Guards the map. A job belongs to the reconcile of its ring.
	jobs map[string]*job
}

// CacheByObject returns what the Controller needs in its manager's cache options.
func CacheByObject() map[client.Object]cache.ByObject {
	ours, err := labels.Parse(v1alpha1.LabelRing)
	utilruntime.Must(err)
	return map[client.Object]cache.ByObject{&admissionregistrationv1.MutatingWebhookConfiguration{}: {Label: ours}}
}

// +kubebuilder:rbac:groups=ringshard.dev,resources=controllerrings,verbs=get;list;watch
// +kubebuilder:rbac:groups=ringshard.dev,resources=controllerrings/status,verbs=patch

// AddTo adds the Controller to a manager.
func (c *Controller) AddTo(mgr manager.Manager) error {
	c.client, c.live, c.jobs = mgr.GetClient(), mgr.GetAPIReader(), map[string]*job{}
	return builder.ControllerManagedBy(mgr).Named("ringready").
		For(&v1alpha1.ControllerRing{}, builder.WithPredicates(predicate.Funcs{UpdateFunc: needsReconcile})).
		WatchesMetadata(&admissionregistrationv1.MutatingWebhookConfiguration{}, handler.EnqueueRequestsFromMapFunc(ringOfConfiguration)).
		WatchesRawSource(source.Func(c.connect)).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: 8,
			ReconciliationTimeout:   reconcileTimeout,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](10*time.Millisecond, 5*time.Second),
		}).
		Complete(c)
}

// needsReconcile leaves out the status that the sharder's other controller writes.
func needsReconcile(e event.UpdateEvent) bool {
	old, ring := e.ObjectOld.(*v1alpha1.ControllerRing), e.ObjectNew.(*v1alpha1.ControllerRing)
	return old.UID != ring.UID || old.Generation != ring.Generation || !equality.Semantic.DeepEqual(ownStatus(old), ownStatus(ring))
}

func ringOfConfiguration(_ context.Context, configuration client.Object) []reconcile.Request {
	if ring, ok := webhook.RingOf(configuration.GetName()); ok && configuration.GetLabels()[v1alpha1.LabelRing] == ring {
		return []reconcile.Request{requestFor(ring)}
	}
	return nil
}

func requestFor(ring string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Name: ring}}
}

// connect ties the jobs and the CA bundle to the controller's lifetime and queue.
func (c *Controller) connect(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	c.start = func(ring *v1alpha1.ControllerRing, resolved *placement.Ring) *job {
		return c.startJob(ctx, ring, resolved, func() { queue.Add(requestFor(ring.Name)) })
	}
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-c.BundleChanged:
			}
			var rings v1alpha1.ControllerRingList
			if err := c.client.List(ctx, &rings); err != nil {
				continue // The cache has not started, so every ring is yet to be reconciled.
			}
			for _, ring := range rings.Items {
				queue.Add(requestFor(ring.Name))
			}
		}
	}()
	return nil
}

// Reconcile brings up one ring, or takes down what a deleted ring left.
func (c *Controller) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	// The status is read back as a record of what was labelled, so a cached copy will not do.
	ring := &v1alpha1.ControllerRing{}
	err := c.live.Get(ctx, req.NamespacedName, ring)
	if apierrors.IsNotFound(err) || err == nil && ring.DeletionTimestamp != nil {
		c.replaceJob(req.Name, nil)
		labeller.ForgetRing(req.Name)
		return reconcile.Result{}, c.Configurations.Remove(ctx, req.Name)
	} else if err != nil {
		return reconcile.Result{}, err
	}

	found, err := c.bringUp(ctx, ring)
	if err == nil {
		err = c.writeStatus(ctx, ring, found.condition(ring), found.labelled)
	}
	switch {
	case apierrors.IsConflict(err):
		return reconcile.Result{RequeueAfter: 50 * time.Millisecond}, nil
	case err != nil:
		return reconcile.Result{}, client.IgnoreNotFound(err)
	case found.broken():
		return reconcile.Result{RequeueAfter: brokenInterval}, nil
	default:
		return reconcile.Result{RequeueAfter: wait.Jitter(wholeInterval, 0.2)}, nil
	}
}

// bringUp does as much for the ring as is safe, and says what it found.
func (c *Controller) bringUp(ctx context.Context, ring *v1alpha1.ControllerRing) (findings, error) {
	found := findings{labelled: ring.Status.LabelledResources}
	current := c.job(ring.Name)
	if current != nil && !sameLabels(current.ring, ring) {
		current = c.replaceJob(ring.Name, nil)
	}

	var resolved *placement.Ring
	resolved, found.resolveErr = c.Lookup.Resolve(ctx, ring)
	if errors.Is(found.resolveErr, ringlookup.ErrDiscovery) {
		if current != nil { // The CA bundle may have changed.
			found.webhookErr = c.Configurations.Ensure(ctx, ring, current.resolved)
		}
		return found, nil
	}
	var err error
	if found.missingRules, err = c.missingRules(ctx, resolved); err != nil {
		return found, err
	}

	// A resource goes on record before any of its objects can get the label.
	found.labelled = withResources(found.labelled, resolved)
	if !slices.Equal(found.labelled, ring.Status.LabelledResources) {
		if err := c.writeStatus(ctx, ring, found.condition(ring), found.labelled); err != nil {
			return found, err
		}
	}
	found.webhookErr = c.Configurations.Ensure(ctx, ring, resolved)
	if apierrors.IsConflict(found.webhookErr) {
		return found, found.webhookErr
	}

	// Without rights on one resource, a main object could be labelled ahead of its children.
	if len(found.missingRules) > 0 || errors.Is(found.resolveErr, placement.ErrInvalidSelector) {
		c.replaceJob(ring.Name, nil)
		return found, nil
	}
	if current == nil || !reflect.DeepEqual(current.resolved, resolved) {
		c.replaceJob(ring.Name, nil)
		current = c.replaceJob(ring.Name, c.start(ring.DeepCopy(), resolved))
	}
	found.labelling = current.run.Status()
	if found.resolveErr == nil {
		// In a ring with a typing error, a resource may only seem to have left.
		found.labelled, found.unlabelling, found.unlabelErr = current.unlabel(found.labelled)
	}
	return found, nil
}

// sameLabels reports whether two versions of a ring give every object the same label.
func sameLabels(a, b *v1alpha1.ControllerRing) bool {
	return a.UID == b.UID && a.Spec.Partitions == b.Spec.Partitions && a.Spec.PartitionBy == b.Spec.PartitionBy &&
		equality.Semantic.DeepEqual(a.Spec.Resources, b.Spec.Resources) &&
		equality.Semantic.DeepEqual(a.Spec.NamespaceSelector, b.Spec.NamespaceSelector)
}

func (c *Controller) job(ring string) *job {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.jobs[ring]
}

// replaceJob stops the ring's job, and returns next, which may be nil.
func (c *Controller) replaceJob(ring string, next *job) *job {
	if old := c.job(ring); old != nil {
		old.stop()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.jobs[ring] = next; next == nil {
		delete(c.jobs, ring)
	}
	return next
}
