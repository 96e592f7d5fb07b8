package stalls_test

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/ringshard/ringshard/test/testenv"
)

// convert is a conversion webhook for versions that differ only in name.
func convert(w http.ResponseWriter, r *http.Request) {
	var review apiextensionsv1.ConversionReview
	_ = json.NewDecoder(r.Body).Decode(&review)
	review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
	for _, raw := range review.Request.Objects {
		obj := &unstructured.Unstructured{}
		_ = obj.UnmarshalJSON(raw.Raw)
		obj.SetAPIVersion(review.Request.DesiredAPIVersion)
		review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, runtime.RawExtension{Object: obj})
	}
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	_ = json.NewEncoder(w).Encode(review)
}

// webhookServer gives a replica's webhook server a port and a certificate.
func webhookServer(r *replica) {
	GinkgoHelper()
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	host, port, err := net.SplitHostPort(must(testenv.FreeAddress()))
	Expect(err).NotTo(HaveOccurred())
	r.options.WebhookServer = webhook.NewServer(webhook.Options{Host: host, Port: must(strconv.Atoi(port)), TLSOpts: []func(*tls.Config){func(c *tls.Config) {
		c.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &donor.TLS.Certificates[0], nil }
	}}})
}

var _ = DescribeTable("An operator that serves its CRD's conversion webhook starts on a new version", func(m mode, ownServer bool) {
	group := fmt.Sprintf("group-%d.example.com", worlds)
	version := func(name string) apiextensionsv1.CustomResourceDefinitionVersion {
		return apiextensionsv1.CustomResourceDefinitionVersion{
			Name: name, Served: true, Storage: name == "v1",
			Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object"}},
		}
	}
	widget := func(version string) *unstructured.Unstructured {
		return &unstructured.Unstructured{Object: map[string]any{"apiVersion": group + "/" + version, "kind": "Widget"}}
	}
	crd := &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: "widgets." + group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: group, Scope: apiextensionsv1.NamespaceScoped, Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: "widgets", Kind: "Widget"},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{version("v1")},
		},
	}
	install := func() {
		GinkgoHelper()
		must(envtest.InstallCRDs(cluster.Config, envtest.CRDInstallOptions{CRDs: []*apiextensionsv1.CustomResourceDefinition{crd.DeepCopy()}}))
	}
	install()
	w, old := newWorld(m), widget("v1")
	old.SetNamespace(w.name)
	old.SetName("old")
	create(old)
	w.edit(resource(crd.Name))
	w.awaitReady()

	// Like a Service, this passes requests on only to a replica that is ready.
	var endpoint atomic.Pointer[replica]
	url, caBundle := serve(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if r := endpoint.Load(); r != nil && r.ready() == nil {
			convert(w, req)
		} else {
			http.Error(w, "no endpoints available", http.StatusServiceUnavailable)
		}
	}))
	crd.Spec.Versions = append(crd.Spec.Versions, version("v2"))
	install()
	Expect(api.Get(ctx, client.ObjectKeyFromObject(crd), crd)).To(Succeed())
	before := crd.DeepCopy()
	crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.WebhookConverter, Webhook: &apiextensionsv1.WebhookConversion{
		ClientConfig: &apiextensionsv1.WebhookClientConfig{URL: new(*url + "/convert"), CABundle: caBundle}, ConversionReviewVersions: []string{"v1"},
	}}
	Expect(api.Patch(ctx, crd, client.MergeFrom(before))).To(Succeed())
	DeferCleanup(api.Delete, ctx, crd)
	Eventually(func() error { return api.Get(ctx, client.ObjectKeyFromObject(old), widget("v2")) }).Should(MatchError(ContainSubstring("conversion webhook")))

	endpoint.Store(w.start("a", func(mgr ctrl.Manager) error {
		if !ownServer {
			mgr.GetWebhookServer().Register("/convert", http.HandlerFunc(convert))
		}
		return ctrl.NewControllerManagedBy(mgr).For(widget("v2")).Complete(reconcile.Func(func(_ context.Context, req ctrl.Request) (ctrl.Result, error) {
			w.note(req.Name, "v2")
			return ctrl.Result{}, nil
		}))
	}, webhookServer))
	w.await("v2", "old")
},
	Entry("unsharded", unsharded, false),
	Entry("Share", share, false),
	Entry("Whole", whole, false),
	Entry("Share, with a server that is not the manager's", share, true),
)

var _ = Describe("A replica", func() {
	It("is ready when it restarts under its old name while the sharder is down", func() {
		all := []*world{newWorld(unsharded), newWorld(share, resource("secrets")), newWorld(whole, resource("secrets"))}
		for _, w := range all {
			w.start("a", w.plain)
			w.await("", w.secrets(1)...)
		}
		withoutSharder(func() {
			for _, w := range all {
				w.replicas[0].stop()
				w.set("changed", "s0")
				Eventually(w.start("a", w.plain).ready).Should(Succeed(), "in mode %q", w.mode)
			}
		})
		for _, w := range all {
			w.await("changed", "s0")
		}
	})

	It("that serves webhooks stays ready when its ring is deleted, but does not start without one", func() {
		w := newWorld(whole, resource("secrets"))
		program := func(mgr ctrl.Manager) error {
			mgr.GetWebhookServer().Register("/convert", http.HandlerFunc(convert))
			return w.plain(mgr)
		}
		a := w.start("a", program, webhookServer)
		w.await("", w.secrets(1)...)
		Expect(api.Delete(ctx, w.ring())).To(Succeed())
		Eventually(a.log).Should(MatchRegexp(`(?s)Joined the ring.*does not exist`))
		Eventually(a.ready).Should(Succeed())

		b := w.start("b", program, webhookServer)
		Eventually(b.ready).Should(MatchError(ContainSubstring("does not exist")))
		Consistently(b.ready, "4s").ShouldNot(Succeed())
	})

	It("names all the rights that it lacks at once, and joins only when it has them", func() {
		w := newWorld(whole, resource("secrets"))
		a := w.start("a", func(mgr ctrl.Manager) error {
			return ctrl.NewControllerManagedBy(mgr).For(&corev1.Secret{}).Watches(&corev1.ServiceAccount{}, handler.Funcs{}).Complete(w.noting(mgr))
		}, w.account())
		Eventually(a.ready).Should(MatchError(And(
			ContainSubstring("list, watch on controllerrings.ringshard.dev"), ContainSubstring("list, watch on ringassignments.ringshard.dev"))))

		w.allow("ringshard.dev", "*", "list", "watch")
		w.allow("", "secrets", "list")
		w.allow("coordination.k8s.io", "leases", "get", "create")
		named := And(
			ContainSubstring("; watch on secrets in namespace "+w.name), ContainSubstring("list, watch on serviceaccounts in namespace "+w.name),
			ContainSubstring("update on leases.coordination.k8s.io in namespace "+w.name), Not(ContainSubstring("on ringassignments")))
		Eventually(a.ready).Should(MatchError(named))
		Eventually(a.log).Should(ContainSubstring("list, watch on serviceaccounts"))

		w.allow("", "*", "list", "watch")
		Eventually(a.log).Should(ContainSubstring("Starting workers"))
		Consistently(a.log).ShouldNot(ContainSubstring("Joined the ring"))
		w.allow("coordination.k8s.io", "leases", "update")
		w.await("", w.secrets(1)...)
		Eventually(a.ready).Should(Succeed())
	})
})
