package stalls_test

import (
	"context"
	"fmt"
	"os/exec"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/test/testenv"
)

var _ = It("A namespace that floods its shard is named, and its neighbours move away", func() {
	w := newWorld(whole)
	partitionOf := func(namespace string) int { return partition.NamespaceKey(namespace).Partition(16) }
	tenants := []string{w.name}
	for i := 0; len(tenants) < 9; i++ {
		if name := fmt.Sprint(w.name, "-quiet-", i); partitionOf(name) != partitionOf(w.name) {
			tenants = append(tenants, create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}).Name)
			create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: "quiet"}})
		}
	}
	ring := w.ring()
	ring.Spec = v1alpha1.ControllerRingSpec{
		LeaseNamespace: w.name, Resources: []v1alpha1.RingResource{resource("secrets")}, Cache: whole, Partitions: 16,
		PartitionBy: v1alpha1.PartitionByNamespace, RebalanceDelay: &metav1.Duration{}, MaxWait: &metav1.Duration{Duration: 2 * time.Second},
		NamespaceSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: tenants},
		}},
	}
	create(ring)
	program := func(mgr ctrl.Manager) error {
		return ctrl.NewControllerManagedBy(mgr).For(&corev1.Secret{}).Complete(reconcile.Func(func(_ context.Context, req ctrl.Request) (result ctrl.Result, _ error) {
			if req.Namespace == w.name {
				<-time.After(100 * time.Millisecond)
				result.RequeueAfter = time.Millisecond
			}
			return result, nil
		}))
	}
	for _, name := range []string{"a", "b", "c"} {
		w.start(name, program, func(r *replica) { r.shard.LeaseDuration, r.options.Cache.DefaultNamespaces = 5*time.Second, nil })
	}
	flooded := w.settle().Holder(partitionOf(w.name))
	neighbours := func() (found []string) {
		shares := w.settle()
		Expect(shares.Holder(partitionOf(w.name))).To(Equal(flooded))
		for _, name := range tenants[1:] {
			if shares.Holder(partitionOf(name)) == flooded {
				found = append(found, name)
			}
		}
		return found
	}
	Expect(neighbours()).NotTo(BeEmpty())

	w.secrets(40)
	top := func(args ...string) (string, error) {
		output, err := exec.Command(testenv.Binary("ringshard"), append(args, "top", w.name, "--kubeconfig", cluster.Kubeconfig)...).CombinedOutput()
		return string(output), err
	}
	Eventually(top).Should(And(
		MatchRegexp(`SHARDS\n%s +[01]\.\d\d +(39|40) +[1-9]\d*\.\ds +%s\n`, w.name, flooded),
		MatchRegexp(`SHARD\n%s +s\d+ +secret +0\.\d\d `, w.name),
	))
	GinkgoWriter.Println(top())
	Eventually(top).WithArguments("-o=json").Should(And(ContainSubstring(`"kind": "TopReport"`), ContainSubstring(`"namespace": %q`, w.name)))
	message := func(condition string) (string, error) {
		err := api.Get(ctx, client.ObjectKeyFromObject(ring), ring)
		return fmt.Sprint(meta.FindStatusCondition(ring.Status.Conditions, condition)), err
	}
	Eventually(message).WithArguments(v1alpha1.ConditionServing).Should(ContainSubstring("%s (controller secret, busy mostly in namespace %s)", flooded, w.name))
	Eventually(message).WithArguments(v1alpha1.ConditionBalanced).Should(ContainSubstring("than a shard should: namespace %s (on %s).", w.name, flooded))
	Eventually(neighbours).Should(BeEmpty())
})
