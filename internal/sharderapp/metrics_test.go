package sharderapp_test

import (
	"crypto/tls"
	"flag"
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ringshard/ringshard/internal/kube/managerflags"
	"github.com/ringshard/ringshard/internal/sharderapp"
)

var _ = It("The metrics endpoint serves only those who may get /metrics", func() {
	metrics := freeAddress()
	set := flag.NewFlagSet("sharder", flag.ContinueOnError)
	flags := managerflags.Bind(set)
	Expect(set.Parse([]string{"--metrics-bind-address", metrics, "--health-probe-bind-address", "0"})).To(Succeed())
	startSharder(func(o *sharderapp.Options) { o.Manager = flags.Options() })

	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: newNamespace(), Name: "scraper"}}
	Expect(k8s.Create(ctx, account)).To(Succeed())
	token := &authenticationv1.TokenRequest{}
	Expect(k8s.SubResource("token").Create(ctx, account, token)).To(Succeed())

	// The endpoint's certificate is self-signed.
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}
	scrape := func(authorization string) (*http.Response, error) {
		req, err := http.NewRequest(http.MethodGet, "https://"+metrics+"/metrics", nil)
		Expect(err).NotTo(HaveOccurred())
		req.Header.Set("Authorization", authorization)
		return transport.RoundTrip(req)
	}
	Eventually(scrape).WithArguments("").Should(HaveHTTPStatus(http.StatusUnauthorized))
	Expect(scrape("Bearer not-a-token")).To(HaveHTTPStatus(http.StatusUnauthorized))
	Expect(scrape("Bearer " + token.Status.Token)).To(HaveHTTPStatus(http.StatusForbidden))

	role := &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: unique("scraper")},
		Rules:      []rbacv1.PolicyRule{{NonResourceURLs: []string{"/metrics"}, Verbs: []string{"get"}}},
	}
	Expect(k8s.Create(ctx, role)).To(Succeed())
	Expect(k8s.Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: role.Name},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: account.Namespace, Name: account.Name}},
	})).To(Succeed())
	Eventually(scrape).WithArguments("Bearer " + token.Status.Token).Should(And(
		HaveHTTPStatus(http.StatusOK), HaveHTTPBody(ContainSubstring("ringshard_webhook_certificate_expiration_timestamp_seconds")),
	))
})
