package install

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

var _ = It("A sharder with the component whole-only writes no webhook configuration, and serves a Whole ring", func(ctx SpecContext) {
	sharder := ofKind[appsv1.Deployment](render("config/default"), "Deployment")[0]
	const configurations = "mutatingwebhookconfigurations.admissionregistration.k8s.io"
	Expect(cluster.Install("sharder")).Error().NotTo(HaveOccurred())
	Eventually(may(ctx, sharder, "create", configurations, "")).Should(BeTrue())
	kubeconfig, err := cluster.InstallFrom(inRepo("test/install/testdata/whole-only"))
	Expect(err).NotTo(HaveOccurred())
	for _, verb := range []string{"create", "update", "patch", "delete"} {
		Eventually(may(ctx, sharder, verb, configurations, "")).Should(BeFalse())
	}

	process, err := cluster.RunSharder(ctx, kubeconfig, "--leader-elect=false")
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(process.Kill)
	ring := &v1alpha1.ControllerRing{ObjectMeta: metav1.ObjectMeta{Name: "whole-only"}, Spec: v1alpha1.ControllerRingSpec{
		LeaseNamespace: "default", Resources: []v1alpha1.RingResource{{GroupResource: v1alpha1.GroupResource{Resource: "secrets"}}},
	}}
	Expect(cluster.Client.Create(ctx, ring)).To(Succeed())
	Eventually(func() (bool, error) {
		err := cluster.Client.Get(ctx, client.ObjectKeyFromObject(ring), ring)
		return protocol.Ready(ring) && ring.Status.LastHeartbeatTime != nil, err
	}).Should(BeTrue())
	Expect(cluster.Client.Delete(ctx, ring)).To(Succeed())
})

var _ = It("The ServiceMonitor reads no file, and has the token of an account that may read metrics", func() {
	objects := render("config/monitoring")
	endpoint := ofKind[struct {
		Spec struct {
			Endpoints []struct {
				BearerTokenFile string `json:"bearerTokenFile"`
				Authorization   struct {
					Credentials corev1.SecretKeySelector `json:"credentials"`
				} `json:"authorization"`
			} `json:"endpoints"`
		} `json:"spec"`
	}](objects, "ServiceMonitor")[0].Spec.Endpoints[0]
	account, secret := ofKind[corev1.ServiceAccount](objects, "ServiceAccount")[0], ofKind[corev1.Secret](objects, "Secret")[0]
	Expect(endpoint.BearerTokenFile).To(BeEmpty())
	Expect(endpoint.Authorization.Credentials).To(And(HaveField("Name", secret.Name), HaveField("Key", corev1.ServiceAccountTokenKey)))
	Expect(secret).To(And(HaveField("Type", corev1.SecretTypeServiceAccountToken), HaveField("Annotations", HaveKeyWithValue(corev1.ServiceAccountNameKey, account.Name))))
	Expect(ofKind[rbacv1.ClusterRoleBinding](objects, "ClusterRoleBinding")).To(ConsistOf(And(
		HaveField("RoleRef.Name", "ringshard-metrics-reader"),
		HaveField("Subjects", ConsistOf(rbacv1.Subject{Kind: "ServiceAccount", Namespace: account.Namespace, Name: account.Name})))))
})
