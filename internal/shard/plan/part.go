package plan

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"runtime"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/internal/shard/insides"
)

// Place is where a part runs.
type Place string

// The places, as RINGSHARD_CONTROLLERS names them.
const (
	Sharded    Place = "sharded"
	Leader     Place = "leader"
	Everywhere Place = "everywhere"
)

// Hint is a runnable, with what the program's code says of it.
type Hint struct {
	manager.Runnable
	// Place may be empty, for the plan to choose.
	Place Place
	// Example is of the kind that a controller's requests are for, or nil.
	Example client.Object
}

func (h Hint) hint() Hint { return h }

func hintOf(r manager.Runnable) Hint {
	if hinted, ok := r.(interface{ hint() Hint }); ok {
		return hinted.hint()
	}
	return Hint{Runnable: r}
}

// Part is a controller or another runnable.
type Part struct {
	// Added is what the manager was given, and Runnable the same without its Hint.
	Added, Runnable manager.Runnable
	// Name is a controller's own, and otherwise that of the type or function.
	Name       string
	Controller bool
	// Example and Kind are set for a controller whose requests are known to be for one kind.
	Example client.Object
	Kind    schema.GroupKind

	Place Place
	// Fixed says that the program or the user has placed it, so that the ring has no say.
	Fixed bool
	// Why and Advice are for people. Advice says which setting would divide it.
	Why, Advice string

	// roots are its values, the first being the runnable or the reconciler.
	roots []reflect.Value
	// fills says that it runs everywhere to prepare memory. channels are those that it has as sources.
	fills    bool
	channels []reflect.Value
	// alone is the memory that it must have to itself, if the plan has divided it for that reason.
	alone reach
}

// PartOf places a runnable as if it were alone.
func PartOf(r manager.Runnable, mgr manager.Manager) (*Part, error) {
	h := hintOf(r)
	p := &Part{Added: r, Runnable: h.Runnable, Name: nameOf(h.Runnable), Example: h.Example, roots: []reflect.Value{reflect.ValueOf(h.Runnable)}}
	elected, says := h.Runnable.(manager.LeaderElectionRunnable)
	unelected := says && !elected.NeedLeaderElection()

	if c, ok := insides.Open(h.Runnable); ok {
		_, watches, err := c.Watches()
		if p.Example == nil && insides.Is[reconcile.Request](h.Runnable) && len(watches) > 0 && watches[0].EnqueuesItsObject() && watches[0].On(mgr.GetCache()) {
			p.Example = watches[0].Type
		}
		if p.Example != nil && err == nil {
			var gvk schema.GroupVersionKind
			gvk, err = apiutil.GVKForObject(p.Example, mgr.GetScheme())
			p.Kind = gvk.GroupKind()
		}
		if err != nil {
			return nil, fmt.Errorf("sharding controller %q: %w", c.Name, err)
		}
		p.Name, p.Controller, p.channels = c.Name, true, c.Channels()
		p.roots = append(c.Values(), p.roots[0])
		// A program in which no controller is elected has one replica, and means none to run on several.
		all := mgr.GetControllerOptions().NeedLeaderElection
		unelected = unelected && (all == nil || *all)
	}

	switch {
	case h.Place != "":
		p.Place, p.Fixed, p.Why = h.Place, true, "the program says so"
	case CacheOf(h.Runnable) != nil:
		p.Place, p.Fixed, p.Why, p.roots = Everywhere, true, "it is a cache", nil
	case unelected:
		p.Place, p.Why = Everywhere, "it needs no leader election"
	case !p.Controller:
		p.Place, p.Why = Leader, "it needs leader election"
	case p.Example == nil:
		p.Place, p.Why, p.Advice = Leader, "it has no For, so its requests may be for anything", "Give its kind with shard.For or QueueOptions.Kind."
	case p.Kind == definitions:
		p.Place, p.Why = Leader, "a controller of CustomResourceDefinitions often starts others, which then exist only where it runs"
		p.Advice = setting(Everywhere, p.Name) + ", if that is all that it does."
	default:
		p.Place, p.Why = Sharded, "it shares no memory that can be seen"
	}
	p.fills = p.Place == Everywhere && (p.Controller || p.Fixed)
	return p, nil
}

var definitions = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}

// CacheOf returns nil unless the runnable is a cache or a cluster.
func CacheOf(r manager.Runnable) cache.Cache {
	if cluster, ok := r.(interface{ GetCache() cache.Cache }); ok {
		return cluster.GetCache()
	}
	c, _ := r.(cache.Cache)
	return c
}

// qualifiers are what a setting should not have to spell: packages, type arguments and the marks of a method.
var qualifiers = regexp.MustCompile(`\[.*\]|^[^\[]*/|[()*]|-fm$`)

func nameOf(r manager.Runnable) string {
	name := fmt.Sprintf("%T", r)
	if v := reflect.ValueOf(r); v.Kind() == reflect.Func {
		name = runtime.FuncForPC(v.Pointer()).Name()
	}
	name = qualifiers.ReplaceAllString(name, "")
	_, short, _ := strings.Cut(name, ".")
	if strings.ContainsAny(name, " ,=") { // A type with no name.
		short = "runnable"
	}
	return strings.ToLower(cmp.Or(short, name))
}

// Owns returns an example of each type whose objects a controller follows to their owner, which is of this kind.
func (p *Part) Owns(owner schema.GroupVersionKind) (children []client.Object) {
	opened, _ := insides.Open(p.Runnable)
	_, watches, _ := opened.Watches()
	for _, w := range watches {
		if w.EnqueuesController(owner) {
			children = append(children, w.Type)
		}
	}
	return children
}
