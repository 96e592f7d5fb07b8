package sharder

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/kube/ringlookup"
	"github.com/ringshard/ringshard/internal/kube/ringqueue"
	"github.com/ringshard/ringshard/internal/ring/placement"
	"github.com/ringshard/ringshard/internal/sharder/decide"
)

// overlapPeriod is how soon a namespace's new labels are noticed.
const overlapPeriod = 30 * time.Second

// overlaps finds the rings of one program that select the same objects. It has one request, for all rings.
type overlaps struct {
	api    client.Reader
	lookup ringlookup.Lookup
	// found takes what was found for a ring, and changed has that published.
	found        func(ring string, overlaps []string) (news bool)
	due, changed ringqueue.Trigger

	mu    sync.Mutex
	rings map[string]ringAtWork
}

type ringAtWork struct {
	*v1alpha1.ControllerRing
	parts string
}

func (s *sharder) addOverlaps(mgr manager.Manager) error {
	discoverer, err := discovery.NewDiscoveryClientForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	s.overlaps = &overlaps{api: s.api, lookup: ringlookup.Lookup{Discovery: discoverer.RESTClient()}, rings: map[string]ringAtWork{}}
	s.overlaps.found = func(name string, overlaps []string) (news bool) {
		s.with(name, func(ring *decide.Ring, _ time.Time) { news = ring.SeeOverlaps(overlaps) })
		return news
	}
	return builder.ControllerManagedBy(mgr).Named("sharder-overlaps").WatchesRawSource(&s.overlaps.due).Complete(s.overlaps)
}

// set takes a ring, or nil if it is gone, and its Status.Parts.
func (o *overlaps) set(name string, ring *v1alpha1.ControllerRing, parts string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	before, known := o.rings[name]
	if o.rings[name] = (ringAtWork{ring, parts}); ring == nil {
		delete(o.rings, name)
	}
	if !known || ring == nil || ring.Generation != before.Generation || parts != before.parts {
		o.due.Add("all")
	}
}

// Reconcile reads nothing unless a program has several rings.
func (o *overlaps) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, overlapPeriod)
	defer cancel()
	o.mu.Lock()
	rings := maps.Clone(o.rings)
	o.mu.Unlock()

	resolved := map[string]*placement.Ring{}
	resolve := func(name string) (err error) {
		if resolved[name] == nil {
			resolved[name], err = o.lookup.Resolve(ctx, rings[name].ControllerRing)
		}
		if resolved[name] != nil {
			return nil // The Ready condition names what it leaves out.
		}
		return err
	}
	namespaces := &metav1.PartialObjectMetadataList{}
	namespaces.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("NamespaceList"))
	listNamespaces := sync.OnceValue(func() error { return o.api.List(ctx, namespaces) })

	names, found := slices.Sorted(maps.Keys(rings)), map[string][]string{}
	for i, a := range names {
		for _, b := range names[i+1:] {
			if !decide.SameProgram(rings[a].parts, rings[b].parts) {
				continue
			}
			if err := errors.Join(listNamespaces(), resolve(a), resolve(b)); err != nil {
				log.FromContext(ctx).Error(err, "Cannot tell whether two rings overlap", "rings", []string{a, b})
			} else if what := decide.Overlap(resolved[a], resolved[b], namespaces.Items); what != "" {
				found[a], found[b] = append(found[a], fmt.Sprintf("%s (%s)", b, what)), append(found[b], fmt.Sprintf("%s (%s)", a, what))
			}
		}
		if o.found(a, found[a]) {
			o.changed.Add(a)
		}
	}
	return reconcile.Result{RequeueAfter: overlapPeriod}, nil
}
