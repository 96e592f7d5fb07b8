package stalls_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/pkg/shard"
	"github.com/ringshard/ringshard/test/testenv"
)

var _ = Describe("A ring whose main resource is mistyped and corrected", func() {
	mistype := func(m mode) (*world, []string) {
		GinkgoHelper()
		w := newWorld(m, resource("secrets"))
		all := w.secrets(30)
		w.start("a", w.plain)
		w.start("b", w.plain)
		w.settle()
		w.await("", all...)
		w.edit(resource("secretz"))
		for _, r := range w.replicas {
			Eventually(r.log).Should(ContainSubstring("has left the ring"))
		}
		w.set("changed", all...)
		return w, all
	}

	DescribeTable("loses no change", func(m mode) {
		w, all := mistype(m)
		w.edit(resource("secrets"))
		w.await("changed", all...)
	}, inARing)

	DescribeTable("loses none when partitions move and a shard restarts meanwhile", func(m mode) {
		w, all := mistype(m)
		w.replicas[0].stop()
		w.settle()
		restarted := w.start("a", w.plain)
		Eventually(restarted.log).Should(ContainSubstring("secretz"))
		w.edit(resource("secrets"))
		w.await("changed", all...)

		Eventually(restarted.done).Should(BeClosed())
		Expect(restarted.err).To(MatchError(ContainSubstring("to be started again")))
		restarted.stop()
		w.start("a", w.plain)
		w.settle()
		w.set("again", all...)
		w.await("again", all...)
	}, inARing)
})

// parent is a program that gives a Secret a ConfigMap if a List shows none.
func (w *world) parent(made *atomic.Int64) func(ctrl.Manager) error {
	return func(mgr ctrl.Manager) error {
		// A reconcile for the new child could come before the cache has it, so there is no Owns.
		return ctrl.NewControllerManagedBy(mgr).For(&corev1.Secret{}).Complete(reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
			secret, children := &corev1.Secret{}, &corev1.ConfigMapList{}
			if err := errors.Join(
				mgr.GetClient().Get(ctx, req.NamespacedName, secret),
				mgr.GetClient().List(ctx, children, client.InNamespace(req.Namespace), client.MatchingLabels{"parent": req.Name}, shard.ThisShard),
			); err != nil {
				return ctrl.Result{}, err
			}
			if len(children.Items) == 0 {
				made.Add(1)
				if err := mgr.GetClient().Create(ctx, childOf(secret)); err != nil {
					return ctrl.Result{}, err
				}
			}
			w.note(req.Name, valueOf(secret))
			return ctrl.Result{}, nil
		}))
	}
}

func childOf(secret *corev1.Secret) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Namespace: secret.Namespace, GenerateName: secret.Name + "-", Labels: map[string]string{"parent": secret.Name},
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(secret, corev1.SchemeGroupVersion.WithKind("Secret"))},
	}}
}

// family creates Secrets that have a child each.
func (w *world) family(count int) (names []string) {
	GinkgoHelper()
	for i := range count {
		secret := create(w.secret(fmt.Sprint("s", i)))
		create(childOf(secret))
		names = append(names, secret.Name)
	}
	return names
}

var _ = Describe("An operator that makes a child if a List shows none", func() {
	var (
		w    *world
		all  []string
		made *atomic.Int64
	)
	begin := func(m mode, controlled ...string) {
		GinkgoHelper()
		w, made = newWorld(m, resource("secrets", controlled...)), &atomic.Int64{}
		all = w.family(60)
		w.start("a", w.parent(made))
		w.await("", all...)
		w.start("b", w.parent(made))
		w.settle()
	}
	expectNoMoreChildren := func(value string) {
		GinkgoHelper()
		w.set(value, all...)
		w.await(value, all...)
		Expect(made.Load()).To(BeZero())
	}
	restart := func() {
		GinkgoHelper()
		r := w.replicas[0]
		r.stop()
		w.start(r.name, w.parent(made))
		w.settle()
	}

	DescribeTable("makes no more when their resource is added, is slow to label, and a replica restarts", func(m mode) {
		begin(m)
		var labelling valve
		w.admit("configmaps", admissionv1.Update, func(context.Context, admission.Request) { labelling.pass() })
		open := labelling.shut()
		w.edit(resource("secrets", "configmaps"))
		restart()
		expectNoMoreChildren("during")
		if m == share {
			Expect(w.ready()).To(BeFalse())
		}
		open()
		w.awaitReady()
		expectNoMoreChildren("after")
	}, everywhere)

	DescribeTable("makes no more when their resource is mistyped, a replica restarts, and it is corrected", func(m mode) {
		begin(m, "configmaps")
		w.edit(resource("secrets", "configmapz"))
		restart()
		expectNoMoreChildren("during")
		w.edit(resource("secrets", "configmaps"))
		restart()
		expectNoMoreChildren("after")
	}, inARing)

	takeOut := func() {
		GinkgoHelper()
		w.edit(resource("secrets"))
		Eventually(func() ([]corev1.ConfigMap, error) {
			labelled := &corev1.ConfigMapList{}
			err := api.List(ctx, labelled, client.InNamespace(w.name), client.HasLabels{v1alpha1.PartitionLabel(w.name)})
			return labelled.Items, err
		}).Should(BeEmpty())
	}
	// deafen has shard a hear of no more edits, and takes its requests for ConfigMaps through an interceptor.
	deafen := func(configMaps testenv.Interceptor) {
		GinkgoHelper()
		var discovery valve
		w.replicas[0].stop()
		w.start("a", w.parent(made), through("", func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
			switch {
			case r.URL.Path == "/api/v1":
				discovery.intercept(w, r, apiServer)
			case strings.HasSuffix(r.URL.Path, "/configmaps"):
				configMaps(w, r, apiServer)
			default:
				apiServer.ServeHTTP(w, r)
			}
		}))
		w.settle()
		expectNoMoreChildren("before")
		discovery.shut()
	}

	It("makes no more when their resource is taken out, and a shard hears of that after they have lost the label", func() {
		begin(share, "configmaps")
		deafen(new(valve).intercept)
		takeOut()
		expectNoMoreChildren("after")
	})

	It("makes no more when they lose the label while a shard loads their partitions", func() {
		begin(share, "configmaps")
		var lists, watches valve
		var answered atomic.Int64
		deafen(func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
			if isWatch(r) {
				watches.intercept(w, r, apiServer)
				return
			}
			answer := httptest.NewRecorder()
			apiServer.ServeHTTP(answer, r)
			answered.Add(1)
			lists.pass()
			maps.Copy(w.Header(), answer.Header())
			w.WriteHeader(answer.Code)
			_, _ = answer.Body.WriteTo(w)
		})
		watches.shut()
		open, before := lists.shut(), answered.Load()
		w.replicas[0].stop()
		Eventually(answered.Load).Should(BeNumerically(">", before))
		takeOut()
		open()
		expectNoMoreChildren("after")
	})

	It("makes no more when their resource is taken out and put back, and is slow to label", func() {
		begin(share, "configmaps")
		takeOut()
		expectNoMoreChildren("out")
		var labelling valve
		w.admit("configmaps", admissionv1.Update, func(context.Context, admission.Request) { labelling.pass() })
		labelling.shut()
		w.edit(resource("secrets", "configmaps"))
		expectNoMoreChildren("back")
		expectNoMoreChildren("again")
	})
})

// Its steps follow from the seed, which -ginkgo.seed sets.
var _ = It("Any edits of a ring, among moves and restarts, lose no change and duplicate no child", func() {
	random := rand.New(rand.NewPCG(uint64(GinkgoRandomSeed()), 0))
	w, made := newWorld(share, resource("secrets", "configmaps")), &atomic.Int64{}
	all := w.family(20)
	brief := func(r *replica) { r.shard.LeaseDuration = 5 * time.Second }
	start := func(name string) { w.start(name, w.parent(made), brief) }
	// As Kubernetes would, when a controller has to change between sharded and singleton.
	revive := func() {
		for _, r := range slices.Clone(w.replicas) {
			select {
			case <-r.done:
				r.stop()
				start(r.name)
			default:
			}
		}
	}
	start("a")
	start("b")
	w.await("", all...)

	unselective := resource("secrets", "configmaps")
	unselective.ObjectSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"no": "such"}}
	edits := []v1alpha1.RingResource{
		resource("secrets", "configmaps"), resource("secretz", "configmaps"), resource("secrets", "configmapz"),
		resource("secrets"), resource("limitranges"), unselective,
	}
	for step := range 12 {
		edit := edits[random.IntN(len(edits))]
		w.mode = []mode{share, share, whole}[random.IntN(3)]
		By(fmt.Sprint("editing to ", w.mode, edit))
		w.edit(edit)
		w.set(fmt.Sprint(step), all...)
		if r := w.replicas[random.IntN(2)]; random.IntN(2) == 0 {
			By("restarting " + r.name)
			r.stop()
			start(r.name)
		}
		revive()
		Consistently(made.Load, time.Duration(random.IntN(500))*time.Millisecond).Should(BeZero())
	}
	w.set("last", all...)
	w.edit(edits[0])
	Eventually(func() []string { revive(); return w.lacking("last", all) }).Should(BeEmpty())
	Expect(made.Load()).To(BeZero())
})
