//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/test/checksums"
)

const (
	workload   = "e2e"
	partitions = 1024
	tenants    = 20
)

var _ = Describe("Ringshard", Ordered, func() {
	secrets := 100

	secret := func(name string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: workload, Name: name}}
	}
	tenant := func(i int) *corev1.Namespace {
		return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("e2e-tenant-", i)}}
	}
	changeSecrets := func(ctx context.Context) {
		GinkgoHelper()
		list := &corev1.SecretList{}
		Expect(cluster.Client.List(ctx, list, client.InNamespace(workload))).To(Succeed())
		for _, s := range list.Items {
			patch := client.MergeFrom(s.DeepCopy())
			s.Data = checksums.Payload()
			Expect(cluster.Client.Patch(ctx, &s, patch)).To(Succeed())
		}
	}
	checksumsAreRight := func(ctx context.Context) {
		GinkgoHelper()
		Eventually(func() error { return checksums.Verify(ctx, cluster.Client, workload, secrets) }).Should(Succeed())
	}
	// working waits until both rings are balanced, and each object was reconciled by its shard.
	working := func(ctx context.Context) {
		GinkgoHelper()
		checksumController.settled(ctx)
		checksumsAreRight(ctx)
		shares := namespaceController.settled(ctx)
		Eventually(func(g Gomega) {
			list := &corev1.NamespaceList{}
			g.Expect(cluster.Client.List(ctx, list)).To(Succeed())
			for _, ns := range list.Items {
				holder := shares.Holder(partition.NamespaceKey(ns.Name).Partition(partitions))
				g.Expect(ns.Annotations).To(HaveKeyWithValue("ringshard.dev/reconciled-by", holder), ns.Name)
			}
		}).Should(Succeed())
	}
	// admitted returns the labels that an object gets at admission. No labeller sees a dry run.
	admitted := func(ctx context.Context, obj client.Object) map[string]string {
		GinkgoHelper()
		Expect(cluster.Client.Create(ctx, obj, client.DryRunAll)).To(Succeed())
		return obj.GetLabels()
	}
	webhookWorks := func(ctx context.Context) {
		GinkgoHelper()
		label := func(key partition.Key) string { return strconv.Itoa(key.Partition(partitions)) }
		Eventually(func() map[string]string { return admitted(ctx, secret("probe")) }).Should(HaveKeyWithValue(
			v1alpha1.PartitionLabel("checksum"), label(partition.KeyOf(schema.GroupKind{Kind: "Secret"}, workload, "probe"))))
		Eventually(func() map[string]string { return admitted(ctx, tenant(tenants)) }).Should(HaveKeyWithValue(
			v1alpha1.PartitionLabel("namespace"), label(partition.NamespaceKey(tenant(tenants).Name))))
	}
	versions := func(ctx context.Context) string {
		return must(ctx, "kubectl", "get", "secrets,configmaps", "--namespace", workload, "--output=jsonpath={.items[*].metadata.resourceVersion}")
	}
	gone := func(ctx context.Context, name string, obj client.Object) {
		GinkgoHelper()
		Eventually(func() error { return cluster.Client.Get(ctx, client.ObjectKey{Name: name}, obj) }).
			Should(MatchError(apierrors.IsNotFound, "IsNotFound"))
	}

	It("installs with `make deploy`, and takes on the objects that were there", func(ctx SpecContext) {
		Expect(must(ctx, "kubectl", "get", "crds", "--output=name")).NotTo(ContainSubstring("ringshard.dev"),
			"this suite ends by uninstalling Ringshard, so it needs a cluster without it")
		Expect(checksums.Create(ctx, cluster.Client, workload, secrets)).To(Succeed())
		for _, a := range apps {
			Expect(a.make(ctx, "deploy")).NotTo(ContainSubstring("Warning"))
		}
		Expect(sharder.pods(ctx)).To(HaveLen(2))
		working(ctx)
	})

	It("labels new objects through the Service", func(ctx SpecContext) {
		webhookWorks(ctx)
		configuration := &admissionregistrationv1.MutatingWebhookConfiguration{}
		Expect(cluster.Client.Get(ctx, client.ObjectKey{Name: "ringshard-checksum"}, configuration)).To(Succeed())
		Expect(configuration.Webhooks).To(HaveEach(HaveField("ClientConfig.Service.Name", "ringshard-webhook")))

		for i := range tenants {
			Expect(cluster.Client.Create(ctx, tenant(i))).To(Succeed())
		}
		Expect(cluster.Client.Create(ctx, secret("new"))).To(Succeed())
		secrets++
		working(ctx)
	})

	It("scales out without writing an object", func(ctx SpecContext) {
		before, shares := versions(ctx), checksumController.settled(ctx)
		for _, a := range examples {
			a.scale(ctx, 4)
		}
		working(ctx)
		Expect(checksumController.settled(ctx).MovedSince(shares).Len()).To(Equal(partitions / 4))
		Expect(versions(ctx)).To(Equal(before))
	})

	It("scales in", func(ctx SpecContext) {
		for _, a := range examples {
			a.scale(ctx, 2)
		}
		changeSecrets(ctx)
		working(ctx)
	})

	It("hands over cleanly in a `kubectl rollout restart`", func(ctx SpecContext) {
		old := checksumController.pods(ctx)
		for _, a := range examples {
			a.kubectl(ctx, "rollout", "restart", "deployment", a.deployment)
		}
		changeSecrets(ctx)
		working(ctx)
		Expect(checksumController.pods(ctx)).NotTo(ContainElement(BeElementOf(old)))

		reasons := func() string {
			return must(ctx, "kubectl", "get", "events", "--all-namespaces",
				"--field-selector=involvedObject.kind=ControllerRing", "--output=jsonpath={.items[*].reason}")
		}
		Eventually(reasons).Should(And(ContainSubstring("ShardJoined"), ContainSubstring("ShardLeft")))
		Expect(reasons()).NotTo(ContainSubstring("ShardDied"))
	})

	It("replaces a force-deleted pod", func(ctx SpecContext) {
		for _, a := range examples {
			a.kubectl(ctx, "delete", "pod", a.pods(ctx)[0], "--force", "--grace-period=0")
		}
		changeSecrets(ctx)
		working(ctx)
	})

	It("restarts the sharder without missing an admission or moving a partition", func(ctx SpecContext) {
		shares, old := checksumController.settled(ctx), sharder.pods(ctx)
		sharder.kubectl(ctx, "rollout", "restart", "deployment", sharder.deployment)
		Eventually(func() (remaining []string) {
			Expect(admitted(ctx, secret("probe"))).To(HaveKey(v1alpha1.PartitionLabel("checksum")))
			pods := &corev1.PodList{}
			Expect(cluster.Client.List(ctx, pods, client.InNamespace(sharder.namespace))).To(Succeed())
			for _, pod := range pods.Items {
				remaining = append(remaining, pod.Name)
			}
			return remaining
		}).WithPolling(100 * time.Millisecond).ShouldNot(ContainElement(BeElementOf(old)))
		sharder.pods(ctx)
		working(ctx)
		Expect(checksumController.settled(ctx)).To(Equal(shares))
	})

	It("keeps working with no sharder, and catches up when it is back", func(ctx SpecContext) {
		sharder.scale(ctx, 0)
		Expect(sharder.pods(ctx)).To(BeEmpty())
		changeSecrets(ctx)
		checksumsAreRight(ctx)

		missed := secret("missed")
		Expect(cluster.Client.Create(ctx, missed)).To(Succeed())
		Expect(missed.Labels).To(BeEmpty())
		secrets++
		sharder.scale(ctx, 2)
		sharder.pods(ctx)
		working(ctx)
		webhookWorks(ctx)
	})

	It("was refused nothing under the shipped RBAC", func(ctx SpecContext) {
		for _, a := range apps {
			logs := a.kubectl(ctx, "logs", "--selector=control-plane", "--tail=-1")
			Expect(logs).NotTo(BeEmpty())
			Expect(strings.Split(logs, "\n")).NotTo(ContainElement(ContainSubstring("is forbidden")))
		}
	})

	It("removes the webhook and the table of a deleted ring", func(ctx SpecContext) {
		namespaceController.make(ctx, "undeploy")
		gone(ctx, "ringshard-namespace", &admissionregistrationv1.MutatingWebhookConfiguration{})
		gone(ctx, "namespace", &v1alpha1.RingAssignment{})
		changeSecrets(ctx)
		checksumsAreRight(ctx)
	})

	It("uninstalls, even with a ring left, and leaves users' objects working", func(ctx SpecContext) {
		before := versions(ctx)
		sharder.make(ctx, "undeploy")
		gone(ctx, "ringshard-checksum", &admissionregistrationv1.MutatingWebhookConfiguration{})
		checksumController.make(ctx, "undeploy")
		Expect(must(ctx, "kubectl", "get", "crds,clusterroles,clusterrolebindings,mutatingwebhookconfigurations,namespaces", "--output=name")).
			NotTo(MatchRegexp(`ringshard|/checksum-|/namespace-`))

		Expect(versions(ctx)).To(Equal(before))
		changeSecrets(ctx)
		Expect(admitted(ctx, secret("probe"))).To(BeEmpty())
		Expect(cluster.Client.Delete(ctx, secret("new"))).To(Succeed())

		for i := range tenants {
			Expect(cluster.Client.Delete(ctx, tenant(i))).To(Succeed())
		}
		must(ctx, "kubectl", "delete", "namespace", workload)
	})
})
