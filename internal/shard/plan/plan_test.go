package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// program is a manager that only keeps what it is given. It never reaches its API server.
type program struct {
	manager.Manager
	tb    testing.TB
	added []manager.Runnable
}

func newProgram(tb testing.TB) *program {
	gone := httptest.NewServer(nil)
	gone.Close()
	mgr, err := manager.New(&rest.Config{Host: gone.URL}, manager.Options{Controller: config.Controller{SkipNameValidation: new(true)}})
	if err != nil {
		tb.Fatal(err)
	}
	return &program{Manager: mgr, tb: tb}
}

func (p *program) Add(r manager.Runnable) error {
	p.added = append(p.added, r)
	return nil
}

func (p *program) controller(name string, r reconcile.Reconciler, sources ...source.Source) {
	b := builder.ControllerManagedBy(p).Named(name).For(&corev1.Secret{})
	for _, s := range sources {
		b.WatchesRawSource(s)
	}
	if err := b.Complete(r); err != nil {
		p.tb.Fatal(err)
	}
}

func (p *program) plan(settings string) (Plan, error) {
	parsed, err := ParseSettings(settings)
	if err != nil {
		return nil, err
	}
	plan, err := Make(p.added, p, parsed)
	return plan, cmp.Or(err, parsed.Check(plan))
}

// holder is a reconciler, and a runnable, that has something.
type holder[T any] struct{ has T }

func (*holder[T]) Reconcile(context.Context, reconcile.Request) (reconcile.Result, error) {
	return reconcile.Result{}, nil
}
func (*holder[T]) Start(context.Context) error { return nil }

func holding[T any](value T) *holder[T] { return &holder[T]{value} }

// registry is a reconciler that others read from.
type registry struct {
	holder[struct{}]
	mu      sync.RWMutex
	entries map[string]string
}

func (r *registry) sweep(context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.entries)
	return nil
}

// accounts is a value that no part has as its own.
type accounts struct {
	mu      sync.Mutex
	entries map[string]string
}

func (a *accounts) Put(name, entry string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.entries[name] = entry
}

func (a *accounts) Get(name string) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.entries[name]
}

// withAccounts has two controllers that fill what two others read, and a context that gives three of them everything.
func withAccounts(p *program) {
	type getter interface{ Get(string) string }
	type everything struct {
		aside    *sync.Map
		accounts *accounts
	}
	type both struct {
		*everything
		getter
	}
	all := &everything{new(sync.Map), &accounts{}}
	p.controller("reader", holding[getter](all.accounts))
	p.controller("second", holding(all))
	p.controller("first", holding(all))
	p.controller("nosy", holding(both{all, all.accounts}))
}

type feeder struct {
	holder[chan event.GenericEvent]
	everywhere bool
}

func (f *feeder) NeedLeaderElection() bool { return !f.everywhere }

func channelOf(events chan event.GenericEvent) source.Source {
	return source.Channel(events, &handler.EnqueueRequestForObject{})
}

func both[T any](value func(*program) T) func(*program) {
	return func(p *program) {
		shared := value(p)
		p.controller("a", holding(shared))
		p.controller("b", holding(shared))
	}
}

func withRegistry(p *program) {
	r := &registry{}
	p.controller("keeper", r)
	p.controller("user", holding[reconcile.Reconciler](holding([]*registry{r})))
	p.controller("alone", &registry{})
}

func TestPlaces(t *testing.T) {
	type plumbed struct {
		client.Client
		mgr     manager.Manager
		log     logr.Logger
		limiter workqueue.TypedRateLimiter[reconcile.Request]
		rate    *rate.Limiter
		counter *prometheus.CounterVec
		elected <-chan struct{}
		once    *sync.Once
		calls   *atomic.Int64
		config  map[string]string
	}
	const apart, together = "a=sharded b=sharded", "a=leader b=leader"
	for name, c := range map[string]struct {
		setUp          func(*program)
		settings, want string
		says           []string
	}{
		"plumbing": {want: apart, setUp: both(func(p *program) *plumbed {
			return &plumbed{
				p.GetClient(), p, p.GetLogger(), workqueue.DefaultTypedControllerRateLimiter[reconcile.Request](), rate.NewLimiter(1, 1),
				prometheus.NewCounterVec(prometheus.CounterOpts{Name: "c"}, nil), p.Elected(), new(sync.Once), new(atomic.Int64), map[string]string{},
			}
		})},
		"a lock":      {want: together, setUp: both(func(*program) *sync.Mutex { return new(sync.Mutex) }), says: []string{"it shares plan.holder.has with b", "a=sharded, if none of them needs"}},
		"a sync.Map":  {want: together, setUp: both(func(*program) map[string]*sync.Map { return map[string]*sync.Map{"": {}} })},
		"a channel":   {want: together, setUp: both(func(*program) chan int { return make(chan int) })},
		"a pointer":   {want: together, setUp: both(func(*program) *atomic.Pointer[string] { return new(atomic.Pointer[string]) })},
		"a held lock": {want: together, setUp: both(func(*program) *registry { r := &registry{}; r.mu.Lock(); return r })},
		"a work queue": {want: together, setUp: both(func(p *program) *workqueue.Typed[int] {
			q := workqueue.NewTyped[int]()
			p.tb.Cleanup(q.ShutDown)
			return q
		})},
		"another's own": {setUp: withRegistry, want: "keeper=leader user=leader alone=sharded",
			says: []string{"it shares plan.registry.mu with keeper", "RINGSHARD_CONTROLLERS=keeper=everywhere"}},
		"what the plan suggests": {setUp: withRegistry, settings: " Keeper = Everywhere,\r\n", want: "keeper=everywhere user=sharded alone=sharded"},
		"one by name":            {setUp: withRegistry, settings: "user=sharded", want: "keeper=leader user=sharded alone=sharded"},
		"the rest":               {setUp: withRegistry, settings: "alone=leader,*=sharded", want: "keeper=sharded user=sharded alone=leader"},
		"what two fill for others": {setUp: withAccounts, want: "reader=leader second=leader first=leader nosy=leader", says: []string{
			"reader  leader  it shares plan.accounts.mu with first, second. To divide: RINGSHARD_CONTROLLERS=first=everywhere,second=everywhere, if",
			"first   leader  it shares plan.accounts.mu with nosy, reader. To divide: RINGSHARD_CONTROLLERS=first=everywhere,second=everywhere divides",
		}},
		"one of them everywhere": {setUp: withAccounts, settings: "first=everywhere", want: "reader=leader second=leader first=everywhere nosy=leader",
			says: []string{"RINGSHARD_CONTROLLERS=second=everywhere"}},
		"both of them everywhere": {setUp: withAccounts, settings: "first=everywhere,second=everywhere",
			want: "reader=sharded second=everywhere first=everywhere nosy=sharded"},
		"a runnable": {want: "a=leader holder=leader", setUp: func(p *program) {
			r := &registry{}
			p.controller("a", r)
			_ = p.Add(holding(r))
		}},
		"a runnable that is a method": {want: "a=leader registry.sweep=leader", says: []string{"registry.sweep=everywhere"}, setUp: func(p *program) {
			r := &registry{}
			p.controller("a", r)
			_ = p.Add(manager.RunnableFunc(r.sweep))
		}},
		"a channel that a closure may feed": {want: "a=leader b=sharded holder=leader", setUp: func(p *program) {
			p.controller("a", holding(0), channelOf(make(chan event.GenericEvent)))
			p.controller("b", holding(0))
			_ = p.Add(holding(0))
		}},
		"a channel that is fed everywhere": {want: "a=sharded feeder=everywhere holder=leader", setUp: func(p *program) {
			events := make(chan event.GenericEvent)
			p.controller("a", holding(0), channelOf(events))
			_ = errors.Join(p.Add(&feeder{*holding(events), true}), p.Add(holding(0)))
		}},
		"a channel that a controller feeds": {want: together, setUp: func(p *program) {
			events := make(chan event.GenericEvent)
			p.controller("a", holding(0), channelOf(events))
			p.controller("b", holding(events))
		}},
		"a controller that another gives watches": {want: together, setUp: func(p *program) {
			p.controller("a", holding(0))
			p.controller("b", holding(p.added[0].(controller.Controller)))
		}},
		"a cache": {want: "a=sharded multinamespacecache=everywhere", setUp: func(p *program) {
			c, _ := cache.New(p.GetConfig(), cache.Options{DefaultNamespaces: map[string]cache.Config{"one": {}}})
			p.controller("a", holding(c))
			_ = p.Add(c)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProgram(t)
			c.setUp(p)
			plan, err := p.plan(c.settings)
			if got := places(plan); err != nil || got != c.want {
				t.Fatalf("got %q, %v, want %q:\n%s", got, err, c.want, plan)
			}
			for _, text := range c.says {
				if !strings.Contains(plan.String(), text) {
					t.Errorf("%q is missing from:\n%s", text, plan)
				}
			}
		})
	}
}

func places(plan Plan) string {
	var all []string
	for _, part := range plan {
		all = append(all, part.Name+"="+string(part.Place))
	}
	return strings.Join(all, " ")
}

func TestRefusesSettings(t *testing.T) {
	for settings, want := range map[string]string{
		"keper=leader":                 "It has: alone, holder, keeper, user",
		"keeper":                       "NAME=sharded",
		"keeper=all":                   "NAME=sharded",
		"keeper=leader,keeper=shaRded": "twice",
		"holder=sharded":               "not a controller with a For",
	} {
		p := newProgram(t)
		withRegistry(p)
		_ = p.Add(holding(0))
		if _, err := p.plan(settings); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", settings, err, want)
		}
	}
}

func TestObeysARing(t *testing.T) {
	for _, c := range []struct {
		setUp  func(*program)
		listed bool
		want   string
	}{
		{both(func(*program) *sync.Mutex { return new(sync.Mutex) }), true, "a=sharded b=sharded"},
		{both(func(*program) int { return 0 }), false, "a=leader b=leader"},
		// The printed ring lists the resource, for the third.
		{withRegistry, true, "keeper=leader user=leader alone=sharded"},
	} {
		p := newProgram(t)
		c.setUp(p)
		plan, err := p.plan("")
		if plan.Obey(func(*Part) bool { return c.listed }, ""); err != nil || places(plan) != c.want {
			t.Errorf("got %q, %v, want %q", places(plan), err, c.want)
		}
	}
}

func large(tb testing.TB) *program {
	type shared struct {
		client.Client
		limiter workqueue.TypedRateLimiter[reconcile.Request]
		table   map[int]string
	}
	p := newProgram(tb)
	all := &shared{p.GetClient(), workqueue.DefaultTypedControllerRateLimiter[reconcile.Request](), maps.Collect(func(yield func(int, string) bool) {
		for i := 0; i < 100_000 && yield(i, ""); i++ {
		}
	})}
	for i := range 200 {
		p.controller(fmt.Sprint("c", i), holding([]any{all, &registry{}}))
	}
	return p
}

func TestDividesManyThatShareARateLimiter(t *testing.T) {
	plan, err := large(t).plan("")
	if got := strings.Count(places(plan), "=sharded"); err != nil || got != 200 || len(plan.Report()) > 4000 {
		t.Errorf("%d are sharded, in a report of %d bytes: %v", got, len(plan.Report()), err)
	}
}

func BenchmarkPlanOf200(b *testing.B) {
	p := large(b)
	for b.Loop() {
		if _, err := p.plan(""); err != nil {
			b.Fatal(err)
		}
	}
}

func TestReportsTheSameInAnyOrder(t *testing.T) {
	p := newProgram(t)
	withAccounts(p)
	p.controller("a", holding(0))
	p.controller("b", holding(0))
	forwards, err1 := p.plan("")
	slices.Reverse(p.added)
	backwards, err2 := p.plan("")
	if err := errors.Join(err1, err2); err != nil || forwards.Report() != backwards.Report() {
		t.Errorf("%v:\n%s\n\n%s", err, forwards.Report(), backwards.Report())
	}
}
