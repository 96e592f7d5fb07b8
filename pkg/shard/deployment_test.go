package shard_test

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/test/testenv"
)

// mode is one way to run an operator.
type mode string

const (
	unsharded mode = "unsharded"
	inShare   mode = "Share"
	inWhole   mode = "Whole"
)

// inBothModes has the specs once for each mode of a ring.
func inBothModes(specs func(mode)) func() {
	return func() {
		for _, m := range []mode{inShare, inWhole} {
			Context("in "+string(m), func() { specs(m) })
		}
	}
}

// itInShare is It for a spec that depends on labels, or on the lists of a share.
func (m mode) itInShare(text string, spec func()) {
	if m == inShare {
		It(text, Offset(1), spec)
	}
}

func noRing(s *shardSettings) { s.Ring = "" }

// deployment is an operator of Secrets that control ConfigMaps, in a namespace of its own.
type deployment struct {
	*testRing
	mode mode
}

func deploy(m mode, more ...v1alpha1.RingResource) *deployment {
	GinkgoHelper()
	return &deployment{newRing(m, append(more, resource(secrets, configMaps))...), m}
}

// settings are those of one replica.
func (d *deployment) settings(s *shardSettings) {
	s.manager.Cache = cache.Options{DefaultNamespaces: map[string]cache.Config{d.name: {}}}
	s.plain = d.mode == unsharded
}

// run starts the one replica, or two shards and waits for their shares.
func (d *deployment) run(setup func(*testShard) error, adjust ...func(*shardSettings)) []*testShard {
	GinkgoHelper()
	adjust = append([]func(*shardSettings){d.settings}, adjust...)
	if d.mode == unsharded {
		return []*testShard{d.start("a", setup, adjust...)}
	}
	d.apply()
	replicas := []*testShard{d.start("a", setup, adjust...), d.start("b", setup, adjust...)}
	d.settle()
	return replicas
}

// alone starts one replica, and does not wait.
func (d *deployment) alone(setup func(*testShard) error, adjust ...func(*shardSettings)) *testShard {
	GinkgoHelper()
	if d.mode != unsharded {
		d.apply()
	}
	return d.start("a", setup, append([]func(*shardSettings){d.settings}, adjust...)...)
}

// everyWay runs a spec unsharded, as the control, and in each mode.
func everyWay(spec func(*deployment)) func() {
	return func() {
		for _, m := range []mode{unsharded, inShare, inWhole} {
			It(string(m), func() { spec(deploy(m)) })
		}
	}
}

// compared runs a habit unsharded, where it must give want, and in each mode, where it must give the same.
func compared[T any](want T, habit func(*deployment) T) func() {
	return everyWay(func(d *deployment) { Expect(habit(d)).To(Equal(want)) })
}

// onSecrets is an operator that knows nothing of Ringshard.
func (d *deployment) onSecrets(then behaviour) func(*testShard) error {
	return func(s *testShard) error {
		r := reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
			defer GinkgoRecover()
			defer s.ring().journal.begin(call{Shard: s.Name(), Object: idOf(&corev1.Secret{}, req.NamespacedName)})()
			if then == nil {
				return ctrl.Result{}, nil
			}
			return then(ctx, s, req)
		})
		options := controller.Options{MaxConcurrentReconciles: 16}
		return ctrl.NewControllerManagedBy(s.Manager).For(&corev1.Secret{}).Owns(&corev1.ConfigMap{}).WithOptions(options).Complete(r)
	}
}

// reconciledAll waits for a reconcile of each Secret, and for quiet.
func (d *deployment) reconciledAll(all []*corev1.Secret) {
	GinkgoHelper()
	for _, secret := range all {
		Eventually(d.journal.of).WithArguments(secret).Should(ContainElement(HaveField("Running", false)))
	}
	d.journal.awaitRest()
}

// reconciledEverywhere waits for each Secret to be reconciled, in a ring by its holder once the shares are even.
func (d *deployment) reconciledEverywhere(all []*corev1.Secret) {
	GinkgoHelper()
	if d.mode != unsharded {
		d.reconciledByHolders(all)
		return
	}
	for _, secret := range all {
		Eventually(d.journal.last).WithArguments(secret).Should(And(Not(BeZero()), HaveField("Running", false)))
	}
}

// reconcilesEach expects a reconcile of each Secret to follow the changes.
func (d *deployment) reconcilesEach(all []*corev1.Secret, change func(*corev1.Secret)) {
	GinkgoHelper()
	d.journal.awaitRest()
	since := d.journal.fromNow()
	for _, secret := range all {
		change(secret)
	}
	for _, secret := range all {
		Eventually(since).Should(ContainElement(HaveField("Object", callTo("", secret).Object)))
	}
}

// tally counts what is going on, by name.
type tally struct {
	mu   sync.Mutex
	open map[string]int
}

func newTally() *tally { return &tally{open: map[string]int{}} }

func (t *tally) enter(name string) (leave func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open[name]++
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.open[name]--; t.open[name] == 0 {
			delete(t.open, name)
		}
	}
}

func (t *tally) counts() map[string]int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.open)
}

func distinct[T cmp.Ordered](n *notes[T]) []T { return sets.List(sets.New(n.all()...)) }

// lateWriter delays each piece of a response.
type lateWriter struct {
	http.ResponseWriter
	wait func()
}

func (w lateWriter) Write(data []byte) (int, error) {
	w.wait()
	return w.ResponseWriter.Write(data)
}

func (w lateWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// lateWatches calls wait before each event of a watch of Secrets or ConfigMaps.
func lateWatches(wait func()) testenv.Interceptor {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Query().Has("watch") && (strings.HasSuffix(r.URL.Path, "/secrets") || strings.HasSuffix(r.URL.Path, "/configmaps")) {
			w = lateWriter{w, wait}
		}
		next.ServeHTTP(w, r)
	}
}
