package pool

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/ringshard/ringshard/internal/ring/placement"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// Pool is one shard's view of its pool. That of an ordinary shard selects nothing, and needs nothing.
type Pool struct {
	selector labels.Selector
	changed  func()
	synced   atomic.Bool

	mu      sync.Mutex
	matches sets.Set[string]
	// seen is the latest version of any namespace, and version what that was when matches last changed.
	seen, version string
	// report is nil while it is out of date.
	report *protocol.Pool
}

// New takes a Canonical selector, and calls changed when Report or Waiting may have.
func New(selector string, changed func()) (*Pool, error) {
	parsed, err := labels.Parse(selector)
	return &Pool{selector: parsed, changed: changed, matches: sets.New[string]()}, err
}

// WatchesNamespaces is false for a selector on names alone, so that a shard needs no right for it.
func (p *Pool) WatchesNamespaces() bool { return placement.NeedsLabels(p.selector) }

// Waiting returns why the shard may not join, or nil.
func (p *Pool) Waiting(whole bool) error {
	switch {
	case p.selector.Empty():
		return nil
	case !whole:
		return errors.New(Variable + " needs a ring whose cache is Whole: set spec.cache, or remove the variable")
	case !p.synced.Load():
		return errors.New("the namespaces that " + Variable + " selects have not been listed yet")
	default:
		return nil
	}
}

// Run follows the namespaces until ctx ends. occupied returns those that have any of the ring's objects.
func (p *Pool) Run(ctx context.Context, namespaces cache.Informers, occupied func() sets.Set[string]) {
	switch requirements, _ := p.selector.Requirements(); {
	case p.selector.Empty():
	case p.WatchesNamespaces():
		_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
			return p.watch(ctx, namespaces) == nil, nil // Waiting says that it has not synced.
		})
	default:
		// A selector that only excludes names has as many matches as there are namespaces with work.
		if i := slices.IndexFunc(requirements, func(r labels.Requirement) bool {
			return r.Operator() == selection.In || r.Operator() == selection.Equals
		}); i >= 0 {
			occupied = func() sets.Set[string] { return sets.New(requirements[i].ValuesUnsorted()...) }
		}
		wait.UntilWithContext(ctx, func(context.Context) {
			names := occupied()
			p.mu.Lock()
			defer p.mu.Unlock()
			for name := range names.Union(p.matches) {
				p.seeLocked(name, names.Has(name) && p.selector.Matches(labels.Set{corev1.LabelMetadataName: name}))
			}
			p.setSynced()
		}, time.Second)
	}
}

func (p *Pool) watch(ctx context.Context, namespaces cache.Informers) error {
	informer, err := namespaces.GetInformer(ctx, &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}})
	if err != nil {
		return err
	}
	see := func(item any, exists bool) {
		if tombstone, ok := item.(toolscache.DeletedFinalStateUnknown); ok {
			item = tombstone.Obj
		}
		namespace := item.(metav1.Object)
		p.mu.Lock()
		defer p.mu.Unlock()
		if protocol.Newer(namespace.GetResourceVersion(), p.seen) {
			p.seen = namespace.GetResourceVersion()
		}
		p.seeLocked(namespace.GetName(), exists && p.selector.Matches(labels.Set(namespace.GetLabels())))
	}
	registration, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(item any) { see(item, true) }, UpdateFunc: func(_, item any) { see(item, true) }, DeleteFunc: func(item any) { see(item, false) },
	})
	if err == nil && toolscache.WaitForCacheSync(ctx.Done(), registration.HasSynced) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.version, p.report = p.seen, nil
		p.setSynced()
	}
	return err
}

func (p *Pool) setSynced() {
	if !p.synced.Swap(true) {
		p.changed()
	}
}

func (p *Pool) seeLocked(name string, matches bool) {
	if matches == p.matches.Has(name) {
		return
	}
	if p.matches.Delete(name); matches {
		p.matches.Insert(name)
	}
	p.version, p.report = p.seen, nil
	p.changed()
}

// Report is for the shard's Lease, but for the selector.
func (p *Pool) Report() protocol.Pool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.report == nil {
		names := sets.List(p.matches)
		n := min(len(names), protocol.MaxPooled)
		p.report = &protocol.Pool{Matches: protocol.NamesOf(names[:n]...), More: len(names) - n, Version: p.version}
	}
	return *p.report
}
