package shard_test

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/pkg/shard"
	"github.com/ringshard/ringshard/test/testenv"
)

// mode is one way to run an operator.
type mode string

const (
	unsharded mode = "unsharded"
	inShare   mode = "Share"
	inWhole   mode = "Whole"
	besideNew mode = "shard.New"
)

func oneLine(s *shardSettings) { s.oneLine = true }
func noRing(s *shardSettings)  { s.Ring = "" }

// deployment is an operator of Secrets that control ConfigMaps, in a namespace of its own.
type deployment struct {
	*testRing
	mode mode
}

func deploy(m mode, more ...v1alpha1.RingResource) *deployment {
	GinkgoHelper()
	d := &deployment{newRing(append(more, resource(secrets, configMaps))...), m}
	if m == inWhole {
		d.spec.Cache = v1alpha1.CacheWhole
	}
	return d
}

// settings are those of one replica.
func (d *deployment) settings(s *shardSettings) {
	s.manager.Cache.DefaultNamespaces = map[string]cache.Config{d.name: {}}
	s.oneLine = d.mode == inShare || d.mode == inWhole
	if d.mode == unsharded {
		s.Ring = ""
	}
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

// compared runs a habit unsharded, where it must give want, and in each mode, where it must give the same.
func compared[T any](want T, habit func(*deployment) T, more ...mode) func() {
	return func() {
		for _, m := range append([]mode{unsharded, inShare, inWhole}, more...) {
			It(string(m), func() { Expect(habit(deploy(m))).To(Equal(want)) })
		}
	}
}

// onSecrets is an operator that knows nothing of Ringshard, unless it has to.
func (d *deployment) onSecrets(then behaviour) func(*testShard) error {
	return func(s *testShard) error {
		r := reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
			defer GinkgoRecover()
			defer s.ring.journal.begin(call{Shard: s.Name(), Object: idOf(&corev1.Secret{}, req.NamespacedName)})()
			if then == nil {
				return ctrl.Result{}, nil
			}
			return then(ctx, s, req)
		})
		options := controller.Options{MaxConcurrentReconciles: 16}
		if d.mode == besideNew {
			return shard.NewControllerManagedBy(s.Manager).For(&corev1.Secret{}).Owns(&corev1.ConfigMap{}).WithOptions(options).Complete(r)
		}
		return ctrl.NewControllerManagedBy(s.mgr).For(&corev1.Secret{}).Owns(&corev1.ConfigMap{}).WithOptions(options).Complete(r)
	}
}

// reconciledAll waits for a reconcile of each Secret, and for quiet.
func (d *deployment) reconciledAll(all []*corev1.Secret) {
	GinkgoHelper()
	for _, secret := range all {
		Eventually(d.journal.of).WithArguments(secret).ShouldNot(BeEmpty())
	}
	d.journal.awaitRest()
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
