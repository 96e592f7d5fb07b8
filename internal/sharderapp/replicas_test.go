package sharderapp_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/sharderapp"
	"github.com/ringshard/ringshard/internal/webhook"
	"github.com/ringshard/ringshard/internal/webhook/certificate"
	"github.com/ringshard/ringshard/test/testenv"
)

var _ = Describe("The sharder", func() {
	var ns, own string
	BeforeEach(func() {
		running.stop()
		ns, own = newNamespace(), unique("not-created-yet")
	})
	// replica listens at bind, but has the API server call the suite's address.
	replica := func(bind string, configure ...func(*sharderapp.Options)) *sharder {
		s := runSharder(sharderConfig, append(configure, func(o *sharderapp.Options) {
			o.Namespace, o.LeaderElect, o.WebhookBindAddress = own, true, bind
		})...)
		DeferCleanup(s.stop)
		return s
	}
	lease := func() (*coordinationv1.Lease, error) {
		found := &coordinationv1.Lease{}
		return found, k8s.Get(ctx, client.ObjectKey{Namespace: own, Name: sharderapp.LeaseName}, found)
	}
	holder := func() (string, error) {
		found, err := lease()
		return ptr.Deref(found.Spec.HolderIdentity, ""), err
	}
	handshake := func(r ring, address string) error {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(r.configuration().Webhooks[0].ClientConfig.CABundle)
		conn, err := tls.Dial("tcp", address, &tls.Config{RootCAs: roots})
		if err != nil {
			return err
		}
		return conn.Close()
	}

	It("serves the webhook on a standby, and hands over its Lease as it stops", func() {
		leader := replica(freeAddress())
		r := newRing(secrets.controlling()).start()
		probes := freeAddress()
		standby := replica(address, func(o *sharderapp.Options) { o.Manager.HealthProbeBindAddress = probes })
		for _, path := range []string{"/healthz", "/readyz"} {
			Eventually(http.Get).WithArguments("http://" + probes + path).Should(HaveHTTPStatus(http.StatusOK))
		}
		r.awaitWebhook(secrets.new(ns))

		first, err := holder()
		Expect(err).NotTo(HaveOccurred())
		leader.stop()
		Expect(holder()).NotTo(Equal(first))
		generated := secrets.create(ns, generateName)
		Eventually(r.labels(generated)).Should(HaveEach(r.partitionOf(generated)))
		standby.stop()
		Expect(holder()).To(BeEmpty())
	})

	It("waits for an API server that is away when it starts", func() {
		link, err := testenv.NewProxy(sharderConfig)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(link.Close)
		var requests atomic.Int64
		link.Intercept(func(w http.ResponseWriter, req *http.Request, apiServer http.Handler) {
			switch requests.Add(1) {
			case 1:
				panic(http.ErrAbortHandler)
			case 2, 3:
				w.WriteHeader(http.StatusServiceUnavailable)
			default:
				apiServer.ServeHTTP(w, req)
			}
		})
		startSharderWith(link.Config)
		newRing(secrets.controlling()).start()
	})

	It("ends with the loss of its Lease, and leads again after a restart", func() {
		opts := sharderapp.DefaultOptions()
		opts.Namespace, opts.LeaderElect, opts.WebhookBindAddress, opts.WebhookURL = own, true, address, "https://"+address
		runCtx, cancel := context.WithCancel(ctx)
		DeferCleanup(cancel)
		ended := make(chan error, 1)
		go func() { ended <- sharderapp.Run(runCtx, sharderConfig, opts) }()
		r := newRing(secrets.controlling()).start().awaitWebhook(secrets.new(ns))
		setHolder := func(identity string) {
			Expect(retry.RetryOnConflict(retry.DefaultRetry, func() error {
				found, err := lease()
				Expect(err).NotTo(HaveOccurred())
				found.Spec.HolderIdentity, found.Spec.LeaseDurationSeconds, found.Spec.RenewTime = &identity, new(int32(3600)), new(metav1.NowMicro())
				return k8s.Update(ctx, found)
			})).To(Succeed())
		}
		setHolder("another")
		Eventually(ended).Should(Receive(MatchError("leader election lost")))
		// Its server closes a moment after Run has returned.
		Eventually(handshake).WithArguments(r, address).ShouldNot(Succeed())
		replica(address)
		r.awaitWebhook(secrets.new(ns))

		main, generated := secrets.create(ns), secrets.create(ns, generateName)
		Expect(r.labelOf(main)).To(Equal(r.partitionOf(main)))
		Consistently(r.labels(generated)).Should(HaveEach(none))
		setHolder("")
		Eventually(r.labels(generated)).Should(HaveEach(r.partitionOf(generated)))
	})

	It("rotates its authority without a failed admission or handshake on any replica", func() {
		// A third of the lifetime is what a replica has to catch up in, however busy the machine is.
		shortLived := func(o *sharderapp.Options) { o.CertificateLifetime = 12 * time.Second }
		second := freeAddress()
		replica(address, shortLived)
		replica(second, shortLived)
		r := newRing(secrets.controlling()).start().awaitWebhook(secrets.new(ns))
		Eventually(handshake).WithArguments(r, second).Should(Succeed())

		// The first bundle has one authority, the second adds one, and the third drops the first.
		bundles := sets.New[string]()
		Eventually(func() int {
			trial := secrets.new(ns)
			Expect(k8s.Create(ctx, trial, client.DryRunAll)).To(Succeed())
			Expect(r.labelOf(trial)).To(Equal(r.partitionOf(trial)))
			Expect(handshake(r, address)).To(Succeed())
			Expect(handshake(r, second)).To(Succeed())
			return bundles.Insert(string(r.configuration().Webhooks[0].ClientConfig.CABundle)).Len()
		}).Should(Equal(3))
	})

	It("restores its Secret when that is garbled or deleted", func() {
		replica(address, func(o *sharderapp.Options) { o.CertificateLifetime = 20 * time.Second })
		secret := &corev1.Secret{}
		authorities := func() (map[string][]byte, error) {
			secret = &corev1.Secret{}
			err := k8s.Get(ctx, client.ObjectKey{Namespace: own, Name: certificate.SecretName}, secret)
			return secret.Data, err
		}
		Eventually(authorities).Should(HaveKey("ca.key"))
		key := secret.Data["ca.key"]
		Expect(k8s.Patch(ctx, secret, client.RawPatch(types.MergePatchType, []byte(`{"stringData":{"ca.crt":"garbled"}}`)))).To(Succeed())
		Eventually(authorities).Should(And(ContainElement(key), HaveKeyWithValue("ca.crt", ContainSubstring("CERTIFICATE"))))
		Expect(k8s.Delete(ctx, secret)).To(Succeed())
		Eventually(authorities).Should(ContainElement(key))
	})

	It("is called through its Service, with a certificate for that name, when it has no URL", func() {
		replica(address, func(o *sharderapp.Options) { o.WebhookURL = "" })
		// The ring has no objects, so the API server never calls the Service.
		custom := newCustomKind()
		custom.install(apiextensionsv1.NamespaceScoped)
		target := newRing(custom.controlling()).start().configuration().Webhooks[0].ClientConfig
		Expect(target.Service).To(And(HaveField("Namespace", own), HaveField("Name", webhook.ServiceName), HaveField("Port", HaveValue(BeEquivalentTo(443)))))
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(target.CABundle)
		conn, err := tls.Dial("tcp", address, &tls.Config{RootCAs: roots, ServerName: "ringshard-webhook." + own + ".svc"})
		Expect(err).NotTo(HaveOccurred())
		Expect(conn.Close()).To(Succeed())
	})
})

var _ = DescribeTable("The sharder refuses a bad option and names its flag", func(flag string, mistake func(*sharderapp.Options)) {
	opts := sharderapp.DefaultOptions()
	opts.WebhookBindAddress = address
	mistake(&opts)
	Expect(sharderapp.Run(ctx, sharderConfig, opts)).To(MatchError(ContainSubstring(flag)))
},
	Entry(nil, "--namespace", func(o *sharderapp.Options) { o.Namespace = "" }),
	Entry(nil, "--webhook-bind-address", func(o *sharderapp.Options) { o.WebhookBindAddress = "9443" }),
	Entry(nil, "--webhook-url", func(o *sharderapp.Options) { o.WebhookURL = "http://" + address }),
	Entry(nil, "--label-workers", func(o *sharderapp.Options) { o.LabelWorkers = 0 }),
	Entry(nil, "--label-rate", func(o *sharderapp.Options) { o.LabelRate = -1 }),
)
