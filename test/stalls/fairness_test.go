package stalls_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/ringshard/ringshard/internal/shard/printring"
)

// printed returns the documents of --print-ring, by kind.
func (w *world) printed() map[string][]*unstructured.Unstructured {
	GinkgoHelper()
	var text bytes.Buffer
	ring := printring.Ring{Name: w.name, LeaseNamespace: w.name, Resources: map[schema.GroupResource][]schema.GroupResource{{Resource: "secrets"}: nil}}
	Expect(ring.Write(&text)).To(Succeed())
	byKind := map[string][]*unstructured.Unstructured{}
	for documents := utilyaml.NewYAMLToJSONDecoder(&text); ; {
		obj := &unstructured.Unstructured{}
		err := documents.Decode(obj)
		if errors.Is(err, io.EOF) {
			return byKind
		}
		Expect(err).NotTo(HaveOccurred())
		byKind[obj.GetKind()] = append(byKind[obj.GetKind()], obj)
	}
}

var _ = DescribeTable("A shard whose workers fill its API priority level with slow writes", func(withFlowSchema bool) {
	const lease = 3 * time.Second
	w := newWorld(share, resource("secrets"))
	if withFlowSchema {
		Expect(w.printed()).To(HaveKey("FlowSchema"))
		DeferCleanup(api.Delete, ctx, create(w.printed()["FlowSchema"][0]))
	}
	account := w.account()
	w.allow("ringshard.dev", "*", "list", "watch")
	w.allow("coordination.k8s.io", "leases", "get", "create", "update")
	w.allow("", "*", "get", "list", "watch", "create")
	var (
		writes   valve
		admitted atomic.Int64
	)
	w.admit("configmaps", admissionv1.Create, func(context.Context, admission.Request) { admitted.Add(1); writes.pass() })
	a := w.start("a", func(mgr ctrl.Manager) error {
		return ctrl.NewControllerManagedBy(mgr).For(&corev1.Secret{}).WithOptions(controller.Options{MaxConcurrentReconciles: 200}).
			Complete(reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
				return ctrl.Result{}, mgr.GetClient().Create(ctx, &corev1.ConfigMap{ObjectMeta: w.meta(req.Name)})
			}))
	}, account, func(r *replica) { r.shard.LeaseDuration = lease })
	Eventually(a.log).Should(ContainSubstring("Opened partitions"))

	writes.shut()
	w.secrets(60)
	if withFlowSchema {
		Consistently(a.log, 2*lease).ShouldNot(ContainSubstring("Fenced"))
		Expect(admitted.Load()).To(And(BeNumerically(">", 0), BeNumerically("<", 60)), "the level must be full")
	} else {
		Eventually(a.log).Should(MatchRegexp("Fenced.*FlowSchema"))
	}
},
	Entry("renews its Lease with the FlowSchema that it prints", true),
	Entry("is fenced without, and names the cure", false),
)
