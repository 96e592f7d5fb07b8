package stalls_test

import (
	"context"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// serve returns the address and the certificate of a server for the API server to call.
func serve(handler http.Handler) (url *string, caBundle []byte) {
	server := httptest.NewTLSServer(handler)
	DeferCleanup(server.Close)
	return &server.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

// admit has the API server call a function before each such write in the world's namespace.
func (w *world) admit(resource string, operation admissionv1.OperationType, before func(context.Context, admission.Request)) {
	GinkgoHelper()
	var called atomic.Bool
	url, caBundle := serve(&admission.Webhook{Handler: admission.HandlerFunc(func(ctx context.Context, req admission.Request) admission.Response {
		if called.Store(true); !*req.DryRun {
			before(ctx, req)
		}
		return admission.Allowed("")
	})})
	rule := func(resource string, operation admissionv1.OperationType) admissionv1.RuleWithOperations {
		return admissionv1.RuleWithOperations{
			Operations: []admissionv1.OperationType{operation},
			Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{resource}},
		}
	}
	DeferCleanup(api.Delete, ctx, create(&admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: w.name},
		Webhooks: []admissionv1.ValidatingWebhook{{
			Name: "slow.example.com", ClientConfig: admissionv1.WebhookClientConfig{URL: url, CABundle: caBundle},
			Rules:             []admissionv1.RuleWithOperations{rule(resource, operation), rule("limitranges", admissionv1.Create)},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: w.name}},
			SideEffects:       new(admissionv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"}, TimeoutSeconds: new(int32(30)),
		}},
	}))
	Eventually(func() (bool, error) {
		err := api.Create(ctx, &corev1.LimitRange{ObjectMeta: w.meta("trial")}, client.DryRunAll)
		return called.Load(), err
	}).Should(BeTrue())
}

// account makes replicas run as a service account that has no rights yet.
func (w *world) account() func(*replica) {
	GinkgoHelper()
	token := &authenticationv1.TokenRequest{}
	Expect(api.SubResource("token").Create(ctx, create(&corev1.ServiceAccount{ObjectMeta: w.meta("operator")}), token)).To(Succeed())
	config := rest.AnonymousClientConfig(cluster.Config)
	config.BearerToken = token.Status.Token
	return func(r *replica) { r.config = config }
}

// allow gives the account rights on a resource: on Ringshard's everywhere, and on others in the world's namespace.
func (w *world) allow(group, resource string, verbs ...string) {
	GinkgoHelper()
	generated := metav1.ObjectMeta{Namespace: w.name, GenerateName: w.name}
	role := create(&rbacv1.ClusterRole{ObjectMeta: generated, Rules: []rbacv1.PolicyRule{{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}}})
	ref := rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name}
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: w.name, Name: "operator"}}
	if group == "ringshard.dev" {
		create(&rbacv1.ClusterRoleBinding{ObjectMeta: generated, RoleRef: ref, Subjects: subjects})
	} else {
		create(&rbacv1.RoleBinding{ObjectMeta: generated, RoleRef: ref, Subjects: subjects})
	}
}
