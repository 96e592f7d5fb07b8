package fullstack

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	ctrlevent "sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/internal/sharder"
	"github.com/ringshard/ringshard/internal/shardlease"
	"github.com/ringshard/ringshard/pkg/shard"
	"github.com/ringshard/ringshard/test/testenv"
)

const forGood = 1000 * time.Hour

var scheme = testenv.Scheme()

// process is a manager. One that is dead may still run, but cannot reach the API server and does not count.
type process struct {
	*link
	w    *world
	name string
	stop context.CancelFunc
	dead atomic.Bool
	api  client.Client
}

func (w *world) newProcess(name string) (*process, ctrl.Options) {
	w.logf("%s starts", name)
	return &process{link: newLink(w.api), w: w, name: name}, ctrl.Options{
		Scheme: scheme, Metrics: server.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: new(true)},
		Logger: w.logger(name),
	}
}

func (p *process) run(mgr ctrl.Manager) {
	var ctx context.Context
	ctx, p.stop = context.WithCancel(p.w.ctx)
	go func() {
		err := mgr.Start(ctx)
		p.w.logf("%s exits: %v", p.name, err)
		if err != nil && ctx.Err() == nil && !strings.Contains(err.Error(), "to be started again") && !strings.Contains(err.Error(), "leader election lost") &&
			!strings.Contains(err.Error(), "cache to be synced") {
			p.w.fail("%s exits: %v", p.name, err)
		}
		p.kill()
	}()
}

func (p *process) kill() {
	p.impair(cutOff, forGood)
	p.dead.Store(true)
	p.stop()
}

func (w *world) startSharder() *process {
	p, opts := w.newProcess("sharder")
	mgr, err := ctrl.NewManager(p.config(), opts)
	utilruntime.Must(err)
	live, err := client.New(p.config(), client.Options{Scheme: scheme, Mapper: mgr.GetRESTMapper()})
	utilruntime.Must(err)
	leases, err := shardlease.Add(mgr, live)
	utilruntime.Must(errors.Join(err, sharder.Add(mgr, live, leases)))
	p.run(mgr)
	return p
}

func (w *world) startShard(name string) *process {
	p, opts := w.newProcess(name)
	p.hides, opts.LeaderElectionNamespace = w.hides, namespace
	mgr, err := shard.NewManager(p.config(), opts, shard.Options{Ring: ringName, Name: name, LeaseDuration: lease, Embedded: w.embedded, Pool: w.pools[name]})
	utilruntime.Must(err)
	p.api = mgr.GetClient()
	slow := predicate.NewPredicateFuncs(func(client.Object) bool { return sleep(w.ctx, p.left(hungHandler)) })
	// The gate holds a mutex during a replay, and virtual time stands still while another handler waits for that.
	slow.CreateFunc = func(e ctrlevent.CreateEvent) bool { return e.IsInInitialList || sleep(w.ctx, p.left(hungHandler)) }
	// The plan reads what a reconciler can reach, and does not look into a closure. p leads to the whole world.
	opaque := reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) { return p.Reconcile(ctx, req) })
	utilruntime.Must(ctrl.NewControllerManagedBy(mgr).For(&corev1.Secret{}, builder.WithPredicates(slow)).Owns(&corev1.ConfigMap{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: 2}).Complete(opaque))
	p.run(mgr)
	return p
}

// Reconcile notes what it finds of a Secret and its ConfigMap.
func (p *process) Reconcile(ctx context.Context, req ctrl.Request) (result ctrl.Result, _ error) {
	if p.dead.Load() {
		return result, nil
	}
	defer p.w.begin(p, req.Name)()
	for resource, obj := range map[string]client.Object{secrets: &corev1.Secret{}, configMaps: &corev1.ConfigMap{}} {
		if err := p.api.Get(ctx, req.NamespacedName, obj); client.IgnoreNotFound(err) != nil {
			return result, err
		}
		p.w.saw(p, key{resource, req.Namespace, req.Name}, obj.GetAnnotations()[valueKey])
	}
	takes := rand.N(200 * time.Millisecond)
	if p.left(busyWorkers) > 0 {
		takes, result.RequeueAfter = time.Second, time.Millisecond
	}
	sleep(ctx, max(takes, p.left(hungWorkers)))
	return result, nil
}
