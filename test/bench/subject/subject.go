package subject

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"net/http/pprof"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/healthz"

	"github.com/ringshard/ringshard/pkg/shard"
)

// Wait is the annotation that does for one Secret what --wait does for all.
const Wait = "bench.ringshard.dev/wait"

// Flags are the subject's. The benchmark starts itself with --subject to become one.
type Flags struct {
	Enabled    bool
	manager    ctrl.Options
	shard      shard.Options
	wait, work time.Duration
	workers    int
	appsIn     string
}

// Bind adds the flags to fs.
func (f *Flags) Bind(fs *flag.FlagSet) {
	fs.BoolVar(&f.Enabled, "subject", false, "Be the controller under measurement. The flags of a shard apply only then.")
	fs.StringVar(&f.manager.Metrics.BindAddress, "metrics-bind-address", "0", "With --subject.")
	fs.BoolVar(&f.manager.Metrics.SecureServing, "metrics-secure", false, "With --subject.")
	fs.StringVar(&f.manager.HealthProbeBindAddress, "health-probe-bind-address", "0", "With --subject.")
	fs.DurationVar(&f.wait, "wait", 0, "With --subject: each reconcile waits this long, and asks for another.")
	fs.DurationVar(&f.work, "work", 0, "With --subject: the reconcile of a change waits this long before it counts.")
	fs.StringVar(&f.shard.Pool, "pool", "", "With --subject: the selector of the shard's pool.")
	fs.IntVar(&f.workers, "workers", 5, "With --subject: how many reconciles run at once.")
	fs.StringVar(&f.appsIn, "apps-in", "", "With --subject: reconcile the Apps of this namespace, and no Secrets.")
	fs.BoolVar(&f.shard.Pack, "pack", false, "With --subject: pack the cache.")
	f.shard.BindFlags(fs)
}

// Run is the checksum controller with a stopwatch. With no ring it is a plain controller under leader election.
func Run(f *Flags) error {
	record := &recorder{}
	ctrl.SetLogger(record.logger(func(line string) { fmt.Println(line) }))
	f.manager.Metrics.ExtraHandlers = map[string]http.Handler{
		"/stats": record, "/debug/pprof/": http.HandlerFunc(pprof.Index), "/debug/pprof/profile": http.HandlerFunc(pprof.Profile),
	}
	f.manager.LeaderElection, f.manager.LeaderElectionReleaseOnCancel = true, true
	// The Leases differ, so that a shard and the plain controller can be measured side by side.
	f.manager.LeaderElectionID, f.manager.LeaderElectionNamespace = cmp.Or(f.shard.Ring, "unsharded"), corev1.NamespaceDefault
	if f.appsIn != "" {
		f.manager.Controller.CacheSyncTimeout = time.Hour
		f.manager.LeaderElection, f.manager.Cache.DefaultNamespaces = f.shard.Ring != "", map[string]cache.Config{f.appsIn: {}}
	}
	// A change that was sent before this process started may still be its to see first.
	record.since = time.Now().Add(-time.Minute)

	mgr, err := f.newManager()
	if err != nil {
		return err
	}
	if f.appsIn != "" {
		err = watchApps(mgr, record)
	} else {
		err = ctrl.NewControllerManagedBy(mgr).For(&corev1.Secret{}).Owns(&corev1.ConfigMap{}).
			WithOptions(controller.Options{MaxConcurrentReconciles: f.workers}).
			Complete(&reconciler{Client: mgr.GetClient(), record: record, wait: f.wait, work: f.work})
	}
	if err := errors.Join(err, mgr.AddReadyzCheck("ping", healthz.Ping)); err != nil {
		return err
	}
	return errors.Join(mgr.Start(ctrl.SetupSignalHandler()), record.printLastWords())
}

func (f *Flags) newManager() (ctrl.Manager, error) {
	if f.shard.Ring == "" && !f.shard.Pack {
		return ctrl.NewManager(ctrl.GetConfigOrDie(), f.manager)
	}
	return shard.NewManager(ctrl.GetConfigOrDie(), f.manager, f.shard)
}

type reconciler struct {
	client.Client
	record     *recorder
	wait, work time.Duration
}

// Checksums returns the data of a Secret's ConfigMap.
func Checksums(secret *corev1.Secret) map[string]string {
	sums := map[string]string{}
	for key, value := range secret.Data {
		sums[key] = fmt.Sprintf("%x", sha256.Sum256(value))
	}
	return sums
}

func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	secret := &corev1.Secret{}
	if err := r.Get(ctx, req.NamespacedName, secret); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	sent, _ := strconv.ParseInt(secret.Annotations[SentAt], 10, 64)
	if r.work > 0 && r.record.isNews(time.Unix(0, sent)) {
		time.Sleep(r.work)
	}
	r.record.reconciled(secret.Name, time.Unix(0, sent))

	child := &corev1.ConfigMap{}
	child.Namespace, child.Name = secret.Namespace, "checksums-"+secret.Name
	done, err := ctrl.CreateOrUpdate(ctx, r.Client, child, func() error {
		child.Data = Checksums(secret)
		return ctrl.SetControllerReference(secret, child, r.Scheme())
	})
	if done == controllerutil.OperationResultCreated {
		r.record.created()
	}
	wait, _ := time.ParseDuration(secret.Annotations[Wait])
	if wait = max(wait, r.wait); err != nil || wait == 0 {
		return ctrl.Result{}, err
	}
	time.Sleep(wait) // It stands for a call to a slow outside system.
	return ctrl.Result{RequeueAfter: time.Nanosecond}, nil
}
