//go:build e2e

package e2e

import (
	"context"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/test/checksums"
)

// workload is a namespace of Secrets that lasts for one spec.
type workload struct {
	namespace string
	secrets   int
}

func newWorkload(ctx context.Context) *workload {
	GinkgoHelper()
	w := &workload{namespace: "e2e-" + rand.String(5), secrets: 50}
	Expect(checksums.Create(ctx, cluster.Client, w.namespace, w.secrets)).To(Succeed())
	DeferCleanup(func(ctx SpecContext) { must(ctx, "kubectl", "delete", "namespace", w.namespace, "--wait=false") })
	return w
}

func (w *workload) secret(i int) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.namespace, Name: checksums.SecretName(i)}}
}

// add creates one more Secret.
func (w *workload) add(ctx context.Context) *corev1.Secret {
	GinkgoHelper()
	secret := w.secret(w.secrets)
	Expect(cluster.Client.Create(ctx, secret)).To(Succeed())
	w.secrets++
	return secret
}

func (w *workload) change(ctx context.Context, i int) {
	GinkgoHelper()
	secret := w.secret(i)
	secret.Data = checksums.Payload()
	Expect(cluster.Client.Patch(ctx, secret, client.MergeFrom(w.secret(i)))).To(Succeed())
}

func (w *workload) changeAll(ctx context.Context) {
	GinkgoHelper()
	for i := range w.secrets {
		w.change(ctx, i)
	}
}

func (w *workload) isReconciled(ctx context.Context) {
	GinkgoHelper()
	Eventually(func() error { return checksums.Verify(ctx, cluster.Client, w.namespace, w.secrets) }).Should(Succeed())
}

func (w *workload) versions(ctx context.Context) string {
	GinkgoHelper()
	return must(ctx, "kubectl", "get", "secrets,configmaps", "--namespace", w.namespace, "--output=jsonpath={.items[*].metadata.resourceVersion}")
}

// during changes and adds Secrets while step runs, and checks that no two processes claim one
// meanwhile. Then it waits until every change is reconciled.
func (w *workload) during(ctx context.Context, step func()) {
	GinkgoHelper()
	leases, err := cluster.Client.Watch(ctx, &coordinationv1.LeaseList{}, client.InNamespace(checksumController.namespace))
	Expect(err).NotTo(HaveOccurred())
	running, stop := context.WithCancel(ctx)
	var background sync.WaitGroup
	background.Go(func() {
		defer GinkgoRecover()
		defer leases.Stop()
		expectExclusive(running, leases)
	})
	background.Go(func() {
		defer GinkgoRecover()
		n := 0
		wait.Until(func() {
			if n++; n%10 == 0 {
				w.add(ctx)
			} else {
				w.change(ctx, n%w.secrets)
			}
		}, 200*time.Millisecond, running.Done())
	})
	func() {
		defer background.Wait()
		defer stop()
		step()
	}()
	w.isReconciled(ctx)
}

// expectExclusive goes through every state of the Leases, in the API server's order. A shard claims
// what it reports as held, and an unsharded leader claims all.
func expectExclusive(ctx context.Context, leases watch.Interface) {
	claims := map[string]partition.Set{}
	for {
		select {
		case <-ctx.Done():
			Expect(claims).NotTo(BeEmpty())
			return
		case event := <-leases.ResultChan():
			obj, ok := event.Object.(*coordinationv1.Lease)
			Expect(ok).To(BeTrue(), "the watch of Leases ended: %v", event.Object)
			lease, claim := protocol.ParseLease(obj), partition.Set{}
			switch {
			case event.Type == watch.Deleted || lease.Ended():
			case lease.Ring != "":
				claim = lease.Report.Held
			case obj.Name == leaderLease && !strings.HasPrefix(lease.Holder, ringsIdentity):
				claim = partition.First(partitions)
			}
			delete(claims, obj.Name)
			for name, other := range claims {
				Expect(claim.Intersect(other).String()).To(BeEmpty(), "both %s and %s claim these partitions", obj.Name, name)
			}
			claims[obj.Name] = claim
		}
	}
}

// The checksum controller's leader Lease, and how the holder begins when that is its ring.
const leaderLease, ringsIdentity = "checksum-controller", "ringshard:"

func holder(ctx context.Context, a app, lease string) string {
	GinkgoHelper()
	return a.kubectl(ctx, "get", "lease", lease, "--output=jsonpath={.spec.holderIdentity}")
}
