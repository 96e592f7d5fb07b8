// Package shardcache is a controller-runtime cache that holds some of a ring's partitions. It gains
// and drops partitions without listing again the ones that stay.
//
// Each type has one informer and one watch. Handlers hear of a gained object as they would at start-up,
// as an add from the initial list. They hear nothing of a dropped one: it has not been deleted.
package shardcache

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/kube/wakeup"
	"github.com/ringshard/ringshard/internal/ring/partition"
)

// Stays gives each held partition a number, and the others zero. A partition that is lost and
// gained again gets a higher one, so it is loaded afresh even by an informer that missed the gap.
type Stays [partition.Max]uint64

// Held returns the partitions that have a number.
func (t *Stays) Held() partition.Set { return t.same(t) }

// same returns the partitions that are held under the same number in both.
func (t *Stays) same(o *Stays) partition.Set {
	var s partition.Set
	for p, id := range t {
		if id != 0 && id == o[p] {
			s.Add(p)
		}
	}
	return s
}

// Owner is the shard that a Cache serves. Its methods are called under no lock of the cache.
type Owner interface {
	// Advanced says that Loaded may have grown.
	Advanced()
	// Step returns about how many partitions to list at a time, or 0 for all.
	Step() int
	// Place returns the partition of an object, or false if the cache is to ignore it.
	Place(schema.GroupKind, metav1.Object) (int, bool)
}

// Cache is a cache.Cache of the partitions last given to Want.
type Cache struct {
	cache.Cache
	ring  string
	owner Owner

	// mu guards the fields below and every informer's progress. No other lock is taken under it.
	mu        sync.Mutex
	want      *Stays
	informers map[*informer]*progress
	// byKind has the same informers. Its slices are replaced, and never changed.
	byKind map[schema.GroupKind][]*informer
}

type progress struct {
	// loaded is what the store has and the handlers have seen.
	loaded  Stays
	synced  bool
	lastErr error
}

// New returns a cache that holds nothing yet. opts must have HTTPClient, Scheme and Mapper.
func New(config *rest.Config, opts cache.Options, ring string, owner Owner) (*Cache, error) {
	if opts.NewInformer != nil {
		return nil, errors.New("a sharded cache brings its own informers: leave Options.Cache.NewInformer unset")
	}
	c := &Cache{ring: ring, owner: owner, want: &Stays{}, informers: map[*informer]*progress{}, byKind: map[schema.GroupKind][]*informer{}}

	httpClient := *opts.HTTPClient
	if httpClient.Transport == nil {
		httpClient.Transport = http.DefaultTransport
	}
	httpClient.Transport = narrowingTransport{httpClient.Transport}
	opts.HTTPClient = &httpClient
	opts.NewInformer = func(
		lw toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers,
	) toolscache.SharedIndexInformer {
		// The cache has looked the kind up already, so this cannot fail.
		key, _ := KeyOf(example, opts.Scheme)
		return newInformer(c, key, lw, example, resync, indexers)
	}
	var err error
	c.Cache, err = cache.New(config, opts)
	return c, err
}

func (c *Cache) label() string { return v1alpha1.PartitionLabel(c.ring) }

// Want sets the partitions to hold. It does not block. want must not be changed afterwards.
func (c *Cache) Want(want *Stays) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.want = want
	for i := range c.informers {
		wakeup.Send(i.wantChanged)
	}
}

// Loaded returns the wanted partitions that every informer has read consistently since they were
// gained, and whose objects every handler has been given. An informer that has not synced yet has no
// readers and does not count: it syncs only with all that is wanted then.
func (c *Cache) Loaded() partition.Set {
	c.mu.Lock()
	defer c.mu.Unlock()
	reached := c.want.Held()
	for _, p := range c.informers {
		if p.synced {
			reached = reached.Intersect(p.loaded.same(c.want))
		}
	}
	return reached
}

// Density returns how many objects, of all types, a partition has on average.
func (c *Cache) Density() (objects float64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range c.informers {
		if partitions := i.held.Load(); partitions > 0 {
			objects += float64(i.size.Load()) / float64(partitions)
		}
	}
	return objects
}

// Problem returns what keeps an informer from syncing or from loading a partition, or nil.
func (c *Cache) Problem() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var problem error
	for i, p := range c.informers {
		if p.lastErr == nil {
			continue
		}
		// The least one, so that the answer does not change from call to call.
		if err := fmt.Errorf("caching %s: %w", i.kind, p.lastErr); problem == nil || err.Error() < problem.Error() {
			problem = err
		}
	}
	return problem
}

func (c *Cache) register(i *informer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.informers[i] = &progress{}
	c.byKind[i.kind] = append(slices.Clip(c.byKind[i.kind]), i)
}

func (c *Cache) unregister(i *informer) {
	c.mu.Lock()
	delete(c.informers, i)
	c.byKind[i.kind] = slices.DeleteFunc(slices.Clone(c.byKind[i.kind]), func(other *informer) bool { return other == i })
	c.mu.Unlock()
	c.owner.Advanced()
}

func (c *Cache) wanted() *Stays {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.want
}

// markSynced makes Loaded wait for the informer from now on, if it has all that is wanted.
func (c *Cache) markSynced(i *informer, have *Stays) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.informers[i].synced = *have == *c.want
	return c.informers[i].synced
}

func (c *Cache) markLoaded(i *informer, have *Stays) {
	c.mu.Lock()
	if progress := c.informers[i]; progress != nil {
		for p, id := range have {
			progress.loaded[p] = max(progress.loaded[p], id)
		}
	}
	c.mu.Unlock()
	c.owner.Advanced()
}

// setProblem takes nil once the informer can read again.
func (c *Cache) setProblem(i *informer, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.informers[i].lastErr = err
}
