package stalls_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/go-logr/logr/funcr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/pkg/shard"
	"github.com/ringshard/ringshard/test/testenv"
)

type mode = v1alpha1.Cache

const (
	unsharded mode = ""
	share          = v1alpha1.CacheShare
	whole          = v1alpha1.CacheWhole
)

var (
	inARing    = []TableEntry{Entry("Share", share), Entry("Whole", whole)}
	everywhere = append([]TableEntry{Entry("unsharded", unsharded)}, inARing...)
	worlds     int
)

// world is a namespace, the replicas of an operator that works there and, unless it is unsharded, a ring.
type world struct {
	name     string
	mode     mode
	replicas []*replica

	mu sync.Mutex
	// seen has the value that the latest reconcile of each Secret read.
	seen map[string]string
}

// newWorld makes a ring of the resources, unless there are none.
func newWorld(m mode, resources ...v1alpha1.RingResource) *world {
	GinkgoHelper()
	worlds++
	w := &world{name: fmt.Sprint("world-", worlds), mode: m, seen: map[string]string{}}
	create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.name}})
	DeferCleanup(func() { Expect(client.IgnoreNotFound(api.Delete(ctx, w.ring()))).To(Succeed()) })
	if len(resources) > 0 {
		w.edit(resources...)
		w.awaitReady()
	}
	return w
}

func resource(main string, controlled ...string) v1alpha1.RingResource {
	parse := func(name string) v1alpha1.GroupResource {
		return v1alpha1.GroupResource(schema.ParseGroupResource(name))
	}
	r := v1alpha1.RingResource{GroupResource: parse(main)}
	for _, name := range controlled {
		r.ControlledResources = append(r.ControlledResources, parse(name))
	}
	return r
}

func (w *world) ring() *v1alpha1.ControllerRing {
	return &v1alpha1.ControllerRing{ObjectMeta: metav1.ObjectMeta{Name: w.name}}
}

func (w *world) edit(resources ...v1alpha1.RingResource) {
	GinkgoHelper()
	if w.mode == unsharded {
		return
	}
	Eventually(func() error {
		ring := w.ring()
		_, err := controllerutil.CreateOrUpdate(ctx, api, ring, func() error {
			ring.Spec = v1alpha1.ControllerRingSpec{
				LeaseNamespace: w.name, Resources: resources, Cache: w.mode, Partitions: 16, RebalanceDelay: &metav1.Duration{},
				NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: w.name}},
			}
			return nil
		})
		return err
	}).Should(Succeed())
}

func (w *world) ready() (bool, error) {
	ring := w.ring()
	err := api.Get(ctx, client.ObjectKeyFromObject(ring), ring)
	return protocol.Ready(ring), err
}

func (w *world) awaitReady() {
	GinkgoHelper()
	if w.mode != unsharded {
		Eventually(w.ready).Should(BeTrue())
	}
}

// settle waits until the running replicas have even shares.
func (w *world) settle() (shares testenv.Shares) {
	GinkgoHelper()
	if w.mode == unsharded {
		return nil
	}
	var names []string
	for _, r := range w.replicas {
		names = append(names, r.name)
	}
	Eventually(func() (err error) {
		shares, err = cluster.Settled(ctx, w.name, names...)
		return err
	}).Should(Succeed())
	return shares
}

func (w *world) partitionOf(secret string) int {
	return partition.KeyOf(schema.GroupKind{Kind: "Secret"}, w.name, secret).Partition(16)
}

func (w *world) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: w.name, Name: name}
}

func (w *world) secret(name string) *corev1.Secret { return &corev1.Secret{ObjectMeta: w.meta(name)} }

// secrets creates Secrets with the value "".
func (w *world) secrets(count int) (names []string) {
	GinkgoHelper()
	for i := range count {
		names = append(names, create(w.secret(fmt.Sprint("s", i))).Name)
	}
	return names
}

func valueOf(obj client.Object) string { return obj.GetAnnotations()["value"] }

func (w *world) set(value string, names ...string) {
	GinkgoHelper()
	for _, name := range names {
		patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{"value":%q}}}`, value))
		Expect(api.Patch(ctx, w.secret(name), patch)).To(Succeed())
	}
}

// gone is the value of a Secret that a reconcile did not find.
const gone = "gone"

func (w *world) note(name, value string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seen[name] = value
}

// await waits until the latest reconcile of each Secret has read the value.
func (w *world) await(value string, names ...string) {
	GinkgoHelper()
	Eventually(w.lacking).WithArguments(value, names).Should(BeEmpty(), "not reconciled with the value %q", value)
}

func (w *world) lacking(value string, names []string) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { got, ok := w.seen[name]; return ok && got == value })
}

// noting is a reconciler that notes each Secret's value.
func (w *world) noting(mgr ctrl.Manager) reconcile.Func {
	return func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
		secret := &corev1.Secret{}
		err := mgr.GetClient().Get(ctx, req.NamespacedName, secret)
		if err == nil {
			w.note(req.Name, valueOf(secret))
		} else if client.IgnoreNotFound(err) == nil {
			w.note(req.Name, gone)
		}
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
}

// plain is the simplest program.
func (w *world) plain(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).For(&corev1.Secret{}).Complete(w.noting(mgr))
}

// replica is one process of the operator.
type replica struct {
	name    string
	world   *world
	config  *rest.Config
	options ctrl.Options
	shard   shard.Options
	output  *gbytes.Buffer
	cancel  context.CancelFunc
	done    chan struct{}
	err     error
}

func (w *world) start(name string, program func(ctrl.Manager) error, adjust ...func(*replica)) *replica {
	GinkgoHelper()
	r := &replica{name: name, world: w, config: cluster.Config, output: gbytes.NewBuffer(), done: make(chan struct{})}
	r.shard = shard.Options{Ring: w.name, Name: name}
	r.options = ctrl.Options{
		Scheme: api.Scheme(), Metrics: server.Options{BindAddress: "0"}, HealthProbeBindAddress: must(testenv.FreeAddress()),
		Controller:     config.Controller{SkipNameValidation: new(true)},
		Cache:          cache.Options{DefaultNamespaces: map[string]cache.Config{w.name: {}}},
		LeaderElection: true, LeaderElectionID: "operator", LeaderElectionNamespace: w.name, LeaderElectionReleaseOnCancel: true,
		Logger: funcr.New(func(_, line string) { _, _ = fmt.Fprintln(io.MultiWriter(r.output, GinkgoWriter), line) }, funcr.Options{}),
	}
	for _, f := range adjust {
		f(r)
	}
	var mgr ctrl.Manager
	if w.mode == unsharded {
		mgr = must(ctrl.NewManager(r.config, r.options))
	} else {
		mgr = must(shard.NewManager(r.config, r.options, r.shard))
	}
	Expect(errors.Join(mgr.AddReadyzCheck("ping", healthz.Ping), program(mgr))).To(Succeed())
	var running context.Context
	running, r.cancel = context.WithCancel(ctx)
	go func() {
		defer close(r.done)
		r.err = mgr.Start(running)
	}()
	w.replicas = append(w.replicas, r)
	DeferCleanup(r.stop)
	return r
}

func (r *replica) stop() {
	GinkgoHelper()
	r.cancel()
	Eventually(r.done).Should(BeClosed())
	r.world.replicas = slices.DeleteFunc(r.world.replicas, func(other *replica) bool { return other == r })
}

func (r *replica) log() string { return string(r.output.Contents()) }

// ready is the readiness probe. An error has the shard's reason.
func (r *replica) ready() error {
	path := "/readyz"
	if r.world.mode != unsharded {
		path += "/shard-" + r.shard.Ring
	}
	resp, err := http.Get("http://" + r.options.HealthProbeBindAddress + path)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if text, _ := io.ReadAll(resp.Body); resp.StatusCode != http.StatusOK {
		return errors.New(string(text))
	}
	return nil
}

// through makes replicas reach the API server through an interceptor, for one resource.
func through(resource string, intercept testenv.Interceptor) func(*replica) {
	GinkgoHelper()
	proxy := must(testenv.NewProxy(cluster.Config))
	DeferCleanup(proxy.Close)
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		if strings.Contains(r.URL.Path, "/"+resource) {
			intercept(w, r, apiServer)
		} else {
			apiServer.ServeHTTP(w, r)
		}
	})
	return func(r *replica) { r.config = proxy.Config }
}

// valve holds up whatever passes while it is shut.
type valve struct{ sync.RWMutex }

func (v *valve) pass() {
	v.RLock()
	defer v.RUnlock()
}

func (v *valve) shut() (open func()) {
	v.Lock()
	open = sync.OnceFunc(v.Unlock)
	DeferCleanup(open)
	return open
}

// filtered is a response whose body goes through a function.
type filtered struct {
	http.ResponseWriter
	filter func([]byte) []byte
}

func (f filtered) Write(data []byte) (int, error) {
	_, err := f.ResponseWriter.Write(f.filter(data))
	return len(data), err
}

func (f filtered) Unwrap() http.ResponseWriter { return f.ResponseWriter }

func isWatch(r *http.Request) bool { return r.URL.Query().Has("watch") }

func (v *valve) intercept(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
	v.pass()
	apiServer.ServeHTTP(w, r)
}

// delaying returns a response that waits for the valve.
func (v *valve) delaying(w http.ResponseWriter) http.ResponseWriter {
	return filtered{w, func(data []byte) []byte { v.pass(); return data }}
}
