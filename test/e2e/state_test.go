//go:build e2e

package e2e

import (
	"context"
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
)

const partitions = 1024

// installed deploys the sharder and these apps, or puts back what the last spec changed of them.
func installed(ctx context.Context, shards ...app) {
	GinkgoHelper()
	for _, a := range append([]app{sharder}, shards...) {
		Expect(a.make(ctx, "deploy")).NotTo(ContainSubstring("Warning"))
	}
	sharder.pods(ctx)
	for _, a := range shards {
		a.settled(ctx)
	}
}

// uninstalled leaves nothing of Ringshard.
func uninstalled(ctx context.Context) {
	GinkgoHelper()
	for _, a := range append(examples, sharder) {
		a.make(ctx, "undeploy", "ignore-not-found=true")
	}
}

// leftovers lists the cluster-scoped objects of the apps.
func leftovers(ctx context.Context) (names []string) {
	GinkgoHelper()
	all := must(ctx, "kubectl", "get", "crds,clusterroles,clusterrolebindings,flowschemas,mutatingwebhookconfigurations,namespaces", "--output=name")
	for name := range strings.FieldsSeq(all) {
		if strings.Contains(name, "ringshard") || strings.Contains(name, "/checksum-") || strings.Contains(name, "/namespace-") {
			names = append(names, name)
		}
	}
	return names
}

func refusedNothing(ctx context.Context, apps ...app) {
	GinkgoHelper()
	for _, a := range apps {
		logs := a.kubectl(ctx, "logs", "--selector=control-plane", "--tail=-1")
		Expect(logs).NotTo(BeEmpty())
		Expect(strings.Split(logs, "\n")).NotTo(ContainElement(ContainSubstring("is forbidden")))
	}
}

// namespacesAreReconciled waits until each Namespace was reconciled by the shard that has it.
func namespacesAreReconciled(ctx context.Context) {
	GinkgoHelper()
	shares := namespaceController.settled(ctx)
	Eventually(func(g Gomega) {
		list := &corev1.NamespaceList{}
		g.Expect(cluster.Client.List(ctx, list)).To(Succeed())
		for _, ns := range list.Items {
			if ns.DeletionTimestamp == nil {
				holder := shares.Holder(partition.NamespaceKey(ns.Name).Partition(partitions))
				g.Expect(ns.Annotations).To(HaveKeyWithValue("ringshard.dev/reconciled-by", holder), ns.Name)
			}
		}
	}).Should(Succeed())
}

// admitted returns the labels that an object gets at admission. No labeller sees a dry run.
func admitted(ctx context.Context, obj client.Object) map[string]string {
	GinkgoHelper()
	Expect(cluster.Client.Create(ctx, obj, client.DryRunAll)).To(Succeed())
	return obj.GetLabels()
}

func probe() *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "probe"}}
}

func webhookWorks(ctx context.Context) {
	GinkgoHelper()
	key := partition.KeyOf(schema.GroupKind{Kind: "Secret"}, probe().Namespace, probe().Name)
	Eventually(func() map[string]string { return admitted(ctx, probe()) }).
		Should(HaveKeyWithValue(v1alpha1.PartitionLabel("checksum"), strconv.Itoa(key.Partition(partitions))))
}

func gone(ctx context.Context, name string, obj client.Object) {
	GinkgoHelper()
	Eventually(func() error { return cluster.Client.Get(ctx, client.ObjectKey{Name: name}, obj) }).
		Should(MatchError(apierrors.IsNotFound, "IsNotFound"))
}

func workers(ctx context.Context) []string {
	GinkgoHelper()
	return strings.Fields(must(ctx, "kubectl", "get", "nodes", "--selector=!node-role.kubernetes.io/control-plane", "--output=name"))
}
