// Package shardcache is a controller-runtime cache that holds some of a ring's partitions. It gains
// and drops partitions without listing again the ones that stay.
//
// Each type has one informer and one watch. Handlers hear of a gained object as they would at start-up,
// as an add from the initial list. Only a DropHandler hears of a dropped one: it has not been deleted.
package shardcache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/kube/wakeup"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/shard/hidelabel"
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
	// Place returns the partition of an object, which may be Everywhere, or false if the cache is to ignore it.
	Place(schema.GroupKind, metav1.Object) (int, bool)
	// KeepsUnlabelled reports whether Place must also be shown the kind's objects that have no label.
	KeepsUnlabelled(schema.GroupKind) bool
}

// Options are what a Cache is made of.
type Options struct {
	Ring   string
	Owner  Owner
	Config *rest.Config
	// Cache must have HTTPClient, Scheme and Mapper, and no NewInformer.
	Cache cache.Options
	// NewCache is the program's, or nil.
	NewCache cache.NewCacheFunc
	// Hider takes the label off objects. If it is nil they keep it.
	Hider *hidelabel.Hider
}

// Cache is a cache.Cache of the partitions last given to Want.
type Cache struct {
	cache.Cache
	ring     string
	owner    Owner
	hider    *hidelabel.Hider
	metadata metadata.Interface
	// whole says that there is one partition, and every object is in it.
	whole bool

	// mu guards the fields below and every informer's progress. No other lock is taken under it.
	mu   sync.Mutex
	want *Stays
	// round counts the barriers of a whole cache. An informer syncs only with a list from the present round.
	round     int
	informers map[*informer]*progress
	// byKind has the same informers. Its slices are replaced, and never changed.
	byKind map[schema.GroupKind][]*informer
}

type progress struct {
	// loaded is what the store has and the handlers have seen.
	loaded Stays
	// synced is false from started until the first list has been taken in.
	synced  bool
	started time.Time
	lag     lag
	// lastErr is that of the lists which have failed since failingSince.
	lastErr      error
	failingSince time.Time
}

// New returns a cache that holds nothing yet.
func New(o Options) (*Cache, error) { return newCache(o, false) }

func newCache(o Options, whole bool) (_ *Cache, err error) {
	c := &Cache{
		ring: o.Ring, owner: o.Owner, hider: o.Hider, whole: whole,
		want: &Stays{}, informers: map[*informer]*progress{}, byKind: map[schema.GroupKind][]*informer{},
	}
	if c.metadata, err = metadata.NewForConfigAndClient(o.Config, o.Cache.HTTPClient); err != nil {
		return nil, err
	}
	opts, httpClient := o.Cache, *o.Cache.HTTPClient
	httpClient.Transport = narrowingTransport{cmp.Or(httpClient.Transport, http.DefaultTransport)}
	opts.HTTPClient = &httpClient
	var used atomic.Bool
	opts.NewInformer = func(
		lw toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers,
	) toolscache.SharedIndexInformer {
		used.Store(true)
		// The cache has looked the kind up already, so this cannot fail.
		key, _ := KeyOf(example, opts.Scheme)
		i := newInformer(c, key, lw, example, resync, indexers)
		if mapping, err := opts.Mapper.RESTMapping(key.GroupKind(), key.Version); err == nil {
			i.resource = mapping.Resource
		}
		return i
	}
	if o.NewCache == nil {
		c.Cache, err = cache.New(o.Config, opts)
		return c, err
	}
	if c.Cache, err = o.NewCache(o.Config, opts); err != nil {
		return nil, err
	}
	// An informer that is removed before the start sends no request.
	trial := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}}
	if _, err := c.GetInformer(context.Background(), trial, cache.BlockUntilSynced(false)); err != nil || !used.Load() {
		return nil, errors.Join(errors.New("the manager's NewCache cannot be honoured: it must pass the HTTPClient and NewInformer of its options to cache.New"), err)
	}
	return c, c.RemoveInformer(context.Background(), trial)
}

// Clear removes every informer.
func (c *Cache) Clear(ctx context.Context) (err error) {
	for _, i := range c.all() {
		err = errors.Join(err, c.RemoveInformer(ctx, i.example))
	}
	return err
}

func (c *Cache) all() []*informer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.informers))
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
	c.informers[i] = &progress{started: time.Now()}
	c.byKind[i.kind] = append(slices.Clip(c.byKind[i.kind]), i)
}

func (c *Cache) unregister(i *informer) {
	c.mu.Lock()
	delete(c.informers, i)
	c.byKind[i.kind] = slices.DeleteFunc(slices.Clone(c.byKind[i.kind]), func(other *informer) bool { return other == i })
	c.mu.Unlock()
	c.owner.Advanced()
}

func (c *Cache) wanted() (_ *Stays, round int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.want, c.round
}

// markSynced makes Loaded wait for the informer from now on, if it has all that is wanted.
func (c *Cache) markSynced(i *informer, have *Stays, round int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.informers[i].synced = *have == *c.want && round == c.round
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
	if progress := c.informers[i]; progress != nil { // A barrier can outlast an informer.
		if progress.lastErr == nil {
			progress.failingSince = time.Now()
		}
		progress.lastErr = err
	}
}
