// Package printring writes the ControllerRing and the RBAC that a program's controllers call for.
package printring

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/ringshard/ringshard/internal/shard/plan"
)

// Manager takes note of its controllers, and prints when it is started. It runs nothing.
type Manager struct {
	manager.Manager
	out      io.Writer
	settings plan.Settings
	ring     Ring
	mapper   *guessingMapper

	mu    sync.Mutex
	added []manager.Runnable
}

// NewManager returns a Manager that opens no port, and needs no API server.
func NewManager(config *rest.Config, opts manager.Options, name, leaseNamespace string, settings plan.Settings, out io.Writer) (_ *Manager, err error) {
	m := &Manager{out: out, settings: settings, ring: Ring{Name: name, LeaseNamespace: leaseNamespace, Namespaces: namespacesOf(opts.Cache)}}
	if err := m.ring.fromEnvironment(); err != nil {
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
	return m, err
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
	m.added = append(m.added, r)
	return nil
}

// Start prints, and returns at once.
func (m *Manager) Start(ctx context.Context) (err error) {
	added := func() []manager.Runnable {
		m.mu.Lock()
		defer m.mu.Unlock()
		return m.added
	}
	plan.Settle(ctx, added, false)
	m.ring.Plan, err = plan.Make(added(), m, m.settings)
	if err = cmp.Or(err, m.settings.Check(m.ring.Plan)); err != nil {
		return err
	}
	m.ring.Resources = map[schema.GroupResource][]schema.GroupResource{}
	for _, part := range m.ring.Plan {
		if part.Place == plan.Sharded {
			m.addResources(part)
		}
	}
	if m.ring.Cache == "" {
		m.ring.Cache, err = m.liveCache(ctx)
		m.ring.Unread = err != nil
	}
	var text bytes.Buffer
	if err := m.ring.Write(&text); err != nil {
		return err
	}
	if file := strings.TrimSpace(os.Getenv(fileVariable)); file != "" {
		return os.WriteFile(file, text.Bytes(), 0o644)
	}
	_, err = text.WriteTo(m.out)
	return err
}

// addResources takes a controller that is sharded.
func (m *Manager) addResources(part *plan.Part) {
	resourceOf := func(obj client.Object) (schema.GroupVersionKind, schema.GroupResource) {
		gvk, _ := apiutil.GVKForObject(obj, m.GetScheme()) // The plan or the builder has seen the error.
		resource, _ := meta.UnsafeGuessKindToResource(gvk)
		if mapping, err := m.mapper.RESTMapping(gvk.GroupKind(), gvk.Version); err == nil && !m.mapper.offline.Load() {
			return gvk, mapping.Resource.GroupResource()
		}
		m.ring.Guessed = append(m.ring.Guessed, resource.GroupResource())
		return gvk, resource.GroupResource()
	}
	kind, main := resourceOf(part.Example)
	controlled := m.ring.Resources[main]
	for _, obj := range part.Owns(kind) {
		_, child := resourceOf(obj)
		controlled = append(controlled, child)
	}
	m.ring.Resources[main] = controlled
}

// guessingMapper answers when there is no API server. A program that asks one which kinds it has gets the truth.
type guessingMapper struct {
	meta.RESTMapper
	offline atomic.Bool
}

func (m *guessingMapper) RESTMapping(kind schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	if !m.offline.Load() {
		mapping, err := m.RESTMapper.RESTMapping(kind, versions...)
		if err == nil || meta.IsNoMatchError(err) {
			return mapping, err
		}
		m.offline.Store(true)
	}
	gvk := kind.WithVersion(cmp.Or(versions...))
	resource, _ := meta.UnsafeGuessKindToResource(gvk)
	return &meta.RESTMapping{Resource: resource, GroupVersionKind: gvk, Scope: meta.RESTScopeNamespace}, nil
}
