// Package shardcache is the cache of a Share ring. It is the program's own, but for the informers of the
// ring's types. Each of those starts with the shard's partitions, which it gains and drops without listing
// again the ones that stay, and widens to all objects, for good, when something needs that.
//
// Handlers hear of a gained object as they would at start-up, as an add from the initial list. Only a
// DropHandler hears of a dropped one: it has not been deleted.
package shardcache

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/ringshard/ringshard/internal/kube/wakeup"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/shard/hidelabel"
	"github.com/ringshard/ringshard/internal/shard/holdings"
	"github.com/ringshard/ringshard/internal/shard/informers"
	"github.com/ringshard/ringshard/internal/shard/layout"
)

// Options are what a Cache is made of. Its functions are called under no lock of the cache.
type Options struct {
	// Layouts must have a layout.
	Layouts *layout.Source
	Scheme  *runtime.Scheme
	// Metadata reads from the API server.
	Metadata metadata.Interface
	Hider    *hidelabel.Hider
	Log      logr.Logger
	// Advanced says that Loaded may have grown.
	Advanced func()
	// StepObjects is set by tests.
	StepObjects float64
}

// Cache is a cache.Cache that has at least the partitions last given to Want.
type Cache struct {
	// Cache is the program's. It must be set before any use, send its requests through Narrowing, and make its informers by Replace.
	cache.Cache
	Options

	// mu guards the fields below and every informer's progress. No other lock is taken under it.
	mu   sync.Mutex
	want *holdings.Stays
	// byKind has the informers. Its slices are replaced, and never changed.
	byKind map[schema.GroupKind][]*informer
	// widened has the cause for each type that is held whole.
	widened map[informers.Key]string
}

type progress struct {
	// loaded is what the store has and the handlers have seen.
	loaded holdings.Stays
	// awaited says that partitions open only when the informer has loaded them: it has synced, and is partial.
	awaited bool
}

// New returns a cache that holds nothing yet.
func New(o Options) *Cache {
	return &Cache{Options: o, want: &holdings.Stays{}, byKind: map[schema.GroupKind][]*informer{}, widened: map[informers.Key]string{}}
}

// Replace returns the informer to use for one that the program's cache has made.
func (c *Cache) Replace(made *informers.Informer, example runtime.Object, resync time.Duration) toolscache.SharedIndexInformer {
	kind := made.Key.GroupKind()
	if ring := c.Layouts.Current(); ring.Kind(kind) == nil && !ring.Lists(made.Resource.GroupResource()) {
		return made.SharedIndexInformer
	}
	i := newInformer(c, made, example, resync)
	c.mu.Lock()
	defer c.mu.Unlock()
	i.wide.Store(c.widened[i.key] != "")
	c.byKind[kind] = append(slices.Clip(c.byKind[kind]), i)
	return i
}

func (c *Cache) unregister(i *informer) {
	c.mu.Lock()
	c.byKind[i.kind] = slices.DeleteFunc(slices.Clone(c.byKind[i.kind]), func(other *informer) bool { return other == i })
	c.mu.Unlock()
	c.Advanced()
}

func (c *Cache) allLocked() []*informer {
	return slices.Concat(slices.Collect(maps.Values(c.byKind))...)
}

func (c *Cache) all() []*informer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.allLocked()
}

// Widen makes the cache hold every object of a type. Its readers wait until it does.
func (c *Cache) Widen(key informers.Key, cause string) {
	c.mu.Lock()
	first := c.widened[key] == ""
	if first {
		c.widened[key] = cause
		for _, i := range c.byKind[key.GroupKind()] {
			if i.key == key {
				i.widenLocked()
			}
		}
	}
	c.mu.Unlock()
	if first && c.Layouts.Current().Kind(key.GroupKind()) != nil {
		c.Log.Info("This shard now caches every object of a type", "kind", key.GroupKind().String(), "cause", cause)
		c.Advanced()
	}
}

// Widened returns a value for protocol.Cached.Whole.
func (c *Cache) Widened() string {
	const longest = 1000
	c.mu.Lock()
	defer c.mu.Unlock()
	var lines []string
	for key, cause := range c.widened {
		if c.Layouts.Current().Kind(key.GroupKind()) != nil {
			lines = append(lines, fmt.Sprintf("%s: %s", key.GroupKind(), cause))
		}
	}
	slices.Sort(lines)
	for kept := len(lines); ; kept-- {
		if text := strings.Join(lines[:kept], "\n"); kept == len(lines) && len(text) <= longest {
			return text
		} else if len(text) <= longest {
			return fmt.Sprintf("%s\n%d more: see the shard's log", text, len(lines)-kept)
		}
	}
}

// Want sets the partitions to hold. It does not block. want must not be changed afterwards.
func (c *Cache) Want(want *holdings.Stays) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.want = want
	for _, i := range c.allLocked() {
		wakeup.Send(i.wantChanged)
	}
}

// Loaded returns those of the stays that every partial informer has read consistently since they began,
// and whose objects every handler has been given. An informer that has not synced yet has no
// readers and does not count: it syncs only with all that is wanted then.
func (c *Cache) Loaded(stays *holdings.Stays) partition.Set {
	c.mu.Lock()
	defer c.mu.Unlock()
	reached := c.want.Same(stays)
	for _, i := range c.allLocked() {
		if i.progress.awaited {
			reached = reached.Intersect(i.progress.loaded.Same(stays))
		}
	}
	return reached
}

// density returns how many objects a gain lists for each partition, on average.
func (c *Cache) density() (objects float64) {
	for _, i := range c.all() {
		if partitions := i.partitions.Load(); partitions > 0 && i.Partial() {
			objects += float64(i.size.Load()) / float64(partitions)
		}
	}
	return objects
}

// Objects returns how many objects each partition adds to the cache.
func (c *Cache) Objects() (objects [partition.Max]int) {
	for _, i := range slices.DeleteFunc(c.all(), func(i *informer) bool { return !i.Partial() }) {
		i.mu.Lock()
		for p, n := range &i.view.counts {
			objects[p] += int(n)
		}
		i.mu.Unlock()
	}
	return objects
}

// everyStay is what a wide informer wants.
var everyStay = func() (all holdings.Stays) {
	for p := range all {
		all[p] = 1
	}
	return all
}()

func (c *Cache) wanted(wide bool) *holdings.Stays {
	if wide {
		return &everyStay
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.want
}

// markSynced ends the wait of the informer's readers, if it has all that is wanted.
func (c *Cache) markSynced(i *informer, have *holdings.Stays, wide bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if wide != i.wide.Load() || wide && *have != everyStay || !wide && *have != *c.want {
		return false
	}
	i.progress.awaited = !wide
	i.synced.Load().release()
	return true
}

func (c *Cache) markLoaded(i *informer, have *holdings.Stays) {
	c.mu.Lock()
	for p, id := range have {
		i.progress.loaded[p] = max(i.progress.loaded[p], id)
	}
	c.mu.Unlock()
	c.Advanced()
}
