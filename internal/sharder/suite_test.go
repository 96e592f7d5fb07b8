package sharder_test

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/ringshard/ringshard/internal/sharder"
	"github.com/ringshard/ringshard/internal/shardlease"
	"github.com/ringshard/ringshard/test/testenv"
)

var (
	cluster *testenv.Cluster
	// sharderLink connects the sharder to the API server, and stopSharder ends it.
	sharderLink *link
	stopSharder func()
)

func TestSharder(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(patience)
	SetDefaultEventuallyPollingInterval(poll)
	SetDefaultConsistentlyPollingInterval(poll)
	RunSpecs(t, "Hand-over")
}

func rule(group, resource string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
}

// allow gives a user exactly these rules, so that a call outside the documented RBAC fails a spec.
func allow(ctx context.Context, user string, rules ...rbacv1.PolicyRule) {
	name := metav1.ObjectMeta{Name: user}
	Expect(cluster.Client.Create(ctx, &rbacv1.ClusterRole{ObjectMeta: name, Rules: rules})).To(Succeed())
	Expect(cluster.Client.Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: name,
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: user},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}},
	})).To(Succeed())
}

var _ = BeforeSuite(func(ctx context.Context) {
	log.SetLogger(GinkgoLogr)
	var err error
	cluster, err = testenv.Start()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(cluster.Stop)

	allow(ctx, "shard",
		rule("ringshard.dev", "controllerrings", "list", "watch"),
		rule("ringshard.dev", "ringassignments", "list", "watch"),
		rule("coordination.k8s.io", "leases", "get", "create", "update"))
	allow(ctx, "sharder",
		rule("ringshard.dev", "controllerrings", "get", "list", "watch"),
		rule("ringshard.dev", "controllerrings/status", "patch"),
		rule("ringshard.dev", "ringassignments", "get", "list", "watch", "create", "update", "delete"),
		rule("coordination.k8s.io", "leases", "get", "list", "watch", "patch", "delete"),
		rule("events.k8s.io", "events", "create", "patch"))
	startSharder()
	DeferCleanup(func() { stopSharder() })
})

func startSharder() {
	sharderLink = newLink()
	mgr, err := manager.New(sharderLink.config("sharder"), manager.Options{
		Scheme:     testenv.Scheme(),
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
	})
	Expect(err).NotTo(HaveOccurred())
	api, err := client.New(mgr.GetConfig(), client.Options{Scheme: mgr.GetScheme()})
	Expect(err).NotTo(HaveOccurred())
	leases, err := shardlease.Add(mgr, api)
	Expect(err).NotTo(HaveOccurred())
	Expect(sharder.Add(mgr, api, leases)).To(Succeed())
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- mgr.Start(ctx) }()
	stopSharder = sync.OnceFunc(func() {
		cancel()
		Expect(<-done).To(Succeed())
	})
}

// link is a way to the API server that can be cut.
type link struct {
	down   atomic.Bool
	dialer *connrotation.Dialer
}

func newLink() *link {
	l := &link{}
	l.dialer = connrotation.NewDialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		if l.down.Load() {
			return nil, errors.New("the link is cut")
		}
		return (&net.Dialer{}).DialContext(ctx, network, address)
	})
	return l
}

func (l *link) config(user string) *rest.Config {
	config := rest.CopyConfig(cluster.Config)
	config.Dial, config.Impersonate.UserName = l.dialer.DialContext, user
	return config
}

func (l *link) cut() {
	l.down.Store(true)
	l.dialer.CloseAll()
}

func (l *link) mend() { l.down.Store(false) }
