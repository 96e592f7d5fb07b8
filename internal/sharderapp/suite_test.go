package sharderapp_test

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"

	"github.com/ringshard/ringshard/internal/sharderapp"
	"github.com/ringshard/ringshard/test/testenv"
)

const (
	sharderUser = "sharder"
	// quiet is how long a spec watches for something that must not happen.
	quiet = 500 * time.Millisecond
)

var (
	ctx     = context.Background()
	cluster *testenv.Cluster
	k8s     client.WithWatch
	// sharderConfig has the rights of the ClusterRole below, which leaves out some core resources.
	sharderConfig *rest.Config
	// running is the sharder that a spec finds. It keeps its address when it is started again.
	running *sharder
	address string
)

func TestSharder(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(20 * time.Millisecond)
	SetDefaultConsistentlyDuration(quiet)
	SetDefaultConsistentlyPollingInterval(50 * time.Millisecond)
	RunSpecs(t, "Labelling")
}

var _ = BeforeSuite(func() {
	log.SetLogger(zap.New(zap.WriteTo(GinkgoWriter), zap.UseDevMode(true)))
	var err error
	cluster, err = testenv.Start()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(cluster.Stop)
	k8s = cluster.Client

	user, err := cluster.Env.AddUser(envtest.User{Name: sharderUser}, nil)
	Expect(err).NotTo(HaveOccurred())
	sharderConfig = user.Config()
	all := []string{"*"}
	grant(
		rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets", "configmaps", "serviceaccounts", "namespaces", "nodes", "events"}, Verbs: all},
		rbacv1.PolicyRule{Resources: all, Verbs: all, APIGroups: []string{
			"ringshard.dev", "coordination.k8s.io", "events.k8s.io", "admissionregistration.k8s.io", "apiextensions.k8s.io",
			"authentication.k8s.io", "authorization.k8s.io", rbacv1.GroupName, testGroup,
		}},
	)
	address = freeAddress()
	DeferCleanup(func() { running.stop() })
})

var _ = BeforeEach(func() {
	if running == nil || running.stopped {
		startSharder()
	}
})

func grant(rules ...rbacv1.PolicyRule) *rbacv1.ClusterRole {
	GinkgoHelper()
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: unique("sharder")}, Rules: rules}
	Expect(k8s.Create(ctx, role)).To(Succeed())
	Expect(k8s.Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: role.Name},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: sharderUser}},
	})).To(Succeed())
	DeferCleanup(func() { Expect(client.IgnoreNotFound(k8s.Delete(ctx, role))).To(Succeed()) })
	return role
}

func freeAddress() string {
	GinkgoHelper()
	free, err := testenv.FreeAddress()
	Expect(err).NotTo(HaveOccurred())
	return free
}

type sharder struct {
	stop    func()
	stopped bool
}

func runSharder(config *rest.Config, configure ...func(*sharderapp.Options)) *sharder {
	opts := sharderapp.DefaultOptions()
	opts.WebhookBindAddress, opts.WebhookURL = address, "https://"+address
	for _, f := range configure {
		f(&opts)
	}
	runCtx, cancel := context.WithCancel(ctx)
	var done sync.WaitGroup
	done.Go(func() {
		defer GinkgoRecover()
		Expect(sharderapp.Run(runCtx, config, opts)).To(Succeed())
	})
	s := &sharder{}
	s.stop = func() {
		cancel()
		done.Wait()
		s.stopped = true
	}
	return s
}

// startSharder replaces the running sharder. One with options of its own lasts for the spec.
func startSharder(configure ...func(*sharderapp.Options)) {
	if running != nil {
		running.stop()
	}
	running = runSharder(sharderConfig, configure...)
	if len(configure) > 0 {
		DeferCleanup(running.stop)
	}
}

// startSharderWith replaces the running sharder, for the spec, by one with another client.
func startSharderWith(config *rest.Config) {
	running.stop()
	running = runSharder(config)
	DeferCleanup(running.stop)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// withoutWebhook makes the API server call an address at which nothing listens.
func withoutWebhook(opts *sharderapp.Options) { opts.WebhookBindAddress = freeAddress() }

var serial int

func unique(prefix string) string {
	serial++
	return fmt.Sprintf("%s-%d", prefix, serial)
}
