// Package printring writes the ControllerRing and the RBAC that a program's controllers call for.
package printring

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/internal/shard/insides"
)

// definitions are watched to start controllers or to learn kinds, which every replica must do for all of them.
var definitions = schema.GroupResource{Group: "apiextensions.k8s.io", Resource: "customresourcedefinitions"}

// Manager takes note of its controllers, and prints when it is started. It runs nothing.
type Manager struct {
	manager.Manager
	out    io.Writer
	ring   Ring
	mapper *guessingMapper

	mu          sync.Mutex
	controllers []manager.Runnable
	explicit    []client.Object
}

// NewManager returns a Manager that opens no port, and needs no API server.
func NewManager(config *rest.Config, opts manager.Options, name, leaseNamespace string, out io.Writer) (_ *Manager, err error) {
	m := &Manager{out: out, ring: Ring{Name: name, LeaseNamespace: leaseNamespace, Namespaces: namespacesOf(opts.Cache)}}
	if m.ring.Cache, err = askedCache(); err != nil {
		return nil, err
	}
	opts.LeaderElection, opts.HealthProbeBindAddress, opts.PprofBindAddress = false, "0", "0"
	opts.Metrics = server.Options{BindAddress: "0"}
	provide := opts.MapperProvider
	if provide == nil {
		provide = apiutil.NewDynamicRESTMapper
	}
	opts.MapperProvider = func(config *rest.Config, httpClient *http.Client) (meta.RESTMapper, error) {
		impatient := *httpClient
		impatient.Timeout = patience
		mapper, err := provide(config, &impatient)
		m.mapper = &guessingMapper{RESTMapper: mapper}
		return m.mapper, err
	}
	m.Manager, err = manager.New(config, opts)
	return m, errors.Join(err, insides.Check())
}

// namespacesOf returns nil unless the cache is confined to some.
func namespacesOf(opts cache.Options) []string {
	namespaces := sets.KeySet(opts.DefaultNamespaces)
	for _, byObject := range opts.ByObject {
		if byObject.Namespaces != nil && len(byObject.Namespaces) == 0 {
			return nil
		}
		namespaces = namespaces.Union(sets.KeySet(byObject.Namespaces))
	}
	if len(opts.DefaultNamespaces) == 0 || namespaces.Has(cache.AllNamespaces) {
		return nil
	}
	return sets.List(namespaces)
}

// Add implements manager.Manager.
func (m *Manager) Add(r manager.Runnable) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	elected, _ := r.(manager.LeaderElectionRunnable)
	if insides.Is[reconcile.Request](r) && (elected.NeedLeaderElection() || !ptr.Deref(m.GetControllerOptions().NeedLeaderElection, true)) {
		m.controllers = append(m.controllers, r)
	}
	return nil
}

// AddKind notes the kind of a controller that is sharded by an explicit call.
func (m *Manager) AddKind(example client.Object) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.explicit = append(m.explicit, example)
}

// Start prints, and returns at once.
func (m *Manager) Start(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	var errs []error
	resourceOf := func(obj client.Object) (schema.GroupVersionKind, schema.GroupResource) {
		gvk, err := apiutil.GVKForObject(obj, m.GetScheme())
		errs = append(errs, err)
		mapping, _ := m.mapper.RESTMapping(gvk.GroupKind(), gvk.Version) // It guesses rather than fail.
		if _, guessed := m.mapper.guessed.Load(gvk.GroupKind()); guessed {
			m.ring.Guessed = append(m.ring.Guessed, mapping.Resource.GroupResource())
		}
		return gvk, mapping.Resource.GroupResource()
	}
	m.ring.Resources = map[schema.GroupResource][]schema.GroupResource{}
	for _, example := range m.explicit {
		_, main := resourceOf(example)
		m.ring.Resources[main] = nil
	}
	for _, r := range m.controllers {
		opened, err := insides.ControllerOf[reconcile.Request](r)
		if err != nil {
			return err
		}
		_, watches, err := opened.Watches()
		if errs = append(errs, err); len(watches) == 0 || !watches[0].EnqueuesItsObject() || *watches[0].Cache != m.GetCache() {
			continue
		}
		kind, main := resourceOf(watches[0].Type)
		if main == definitions {
			m.ring.FollowsDefinitions = true
			continue
		}
		controlled := m.ring.Resources[main]
		for _, w := range watches[1:] {
			if w.EnqueuesController(kind) {
				_, child := resourceOf(w.Type)
				controlled = append(controlled, child)
			}
		}
		m.ring.Resources[main] = controlled
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	if m.ring.Cache == "" {
		var err error
		m.ring.Cache, err = m.liveCache(ctx)
		m.ring.Unread = err != nil
	}
	return m.ring.Write(m.out)
}

// guessingMapper answers for a kind that is not installed, or with no API server.
type guessingMapper struct {
	meta.RESTMapper
	offline atomic.Bool
	// guessed has kinds as its keys.
	guessed sync.Map
}

func (m *guessingMapper) RESTMapping(kind schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	if !m.offline.Load() {
		mapping, err := m.RESTMapper.RESTMapping(kind, versions...)
		if err == nil {
			return mapping, nil
		}
		m.offline.Store(!meta.IsNoMatchError(err))
	}
	m.guessed.Store(kind, true)
	gvk := kind.WithVersion(cmp.Or(versions...))
	resource, _ := meta.UnsafeGuessKindToResource(gvk)
	return &meta.RESTMapping{Resource: resource, GroupVersionKind: gvk, Scope: meta.RESTScopeNamespace}, nil
}
