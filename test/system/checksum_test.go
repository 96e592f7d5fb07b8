package system_test

import (
	"context"
	"fmt"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/test/checksums"
	"github.com/ringshard/ringshard/test/testenv"
)

var _ = Describe("The checksum controller with 3,000 Secrets", Ordered, func() {
	const (
		namespace = "work"
		count     = 3000
	)
	var (
		fleet      *checksums.Fleet
		shardLink  *testenv.Proxy
		behindLink string
	)

	verify := func() error { return checksums.Verify(ctx, cluster.Client, namespace, count) }
	idle := func() (shares testenv.Shares) {
		GinkgoHelper()
		Eventually(func() (err error) {
			shares, err = fleet.Idle(ctx)
			return err
		}).Should(Succeed())
		return shares
	}
	secretsIn := func(partitions partition.Set) (n int) {
		// The ring selects every Secret, the sharder's own too.
		all := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "SecretList"}}
		Expect(cluster.Client.List(ctx, all)).To(Succeed())
		for _, secret := range all.Items {
			if partitions.Has(partition.KeyOf(schema.GroupKind{Kind: "Secret"}, secret.Namespace, secret.Name).Partition(partition.Max)) {
				n++
			}
		}
		return n
	}
	writes := func() int { return must(cluster.Metrics(ctx)).Writes("secrets", "configmaps") }
	start := func(name string, leaseDuration time.Duration) {
		GinkgoHelper()
		fleet.Args = []string{"--lease-duration=" + leaseDuration.String()}
		Expect(fleet.Start(ctx, name)).To(Succeed())
	}

	BeforeAll(func() {
		fleet = &checksums.Fleet{Cluster: cluster, Kubeconfig: must(cluster.Install("checksum-controller"))}
		shardLink, behindLink = behindProxy(fleet.Kubeconfig)
		DeferCleanup(fleet.Kill)
		for i := range 3 {
			start(fmt.Sprint("old-", i), 2*time.Minute)
		}
		idle()
		Expect(checksums.Create(ctx, cluster.Client, namespace, count)).To(Succeed())
		Eventually(verify).WithPolling(time.Second).Should(Succeed())
	})

	It("goes from three shards to four with no write, and reconciles only what moved", func() {
		before := idle()
		writesBefore, statesBefore := writes(), must(fleet.States(ctx))
		Expect(writesBefore).To(BeNumerically(">=", 2*count), "the API server's count of writes is not being read")

		start("old-3", 2*time.Minute)
		after := idle()
		moved := after.MovedSince(before)
		Expect(moved).To(Equal(after["old-3"]))
		Expect(moved.Len()).To(Equal(partition.Max / 4))

		want := map[string]checksums.State{}
		for name, share := range after {
			held := secretsIn(share)
			want[name] = checksums.State{
				Partitions: share.Len(), Secrets: held, ConfigMaps: held + must(fleet.Unlabelled(ctx)),
				Reconciles: statesBefore[name].Reconciles + secretsIn(share.Intersect(moved)),
			}
		}
		Eventually(fleet.States).WithArguments(ctx).Should(Equal(want))
		Consistently(fleet.States, "1s", "250ms").WithArguments(ctx).Should(Equal(want))
		Expect(writes()).To(Equal(writesBefore))
	})

	It("hands over on SIGTERM without waiting for the Lease, which here would take two minutes", func() {
		Expect(fleet.Remove("old-3").Terminate()).To(BeZero())
		Eventually(fleet.Idle).WithArguments(ctx).WithTimeout(time.Minute).ShouldNot(BeEmpty())
		leases := &coordinationv1.LeaseList{}
		Eventually(func() ([]coordinationv1.Lease, error) {
			err := cluster.Client.List(ctx, leases, client.InNamespace(checksums.Namespace))
			return leases.Items, err
		}).Should(And(HaveLen(3+1), ContainElement(And(
			HaveField("Name", "checksum-controller"), HaveField("Spec.HolderIdentity", HaveValue(Equal("ringshard:checksum"))),
		))), "one Lease for each shard, and the leader Lease, which the ring keeps")
	})

	It("brings back every ConfigMap deleted during a scale-out, a rolling replacement and a crash", func() {
		deleted := 0
		churning, stop := context.WithCancel(ctx)
		var churn sync.WaitGroup
		defer churn.Wait()
		defer stop()
		churn.Go(func() {
			defer GinkgoRecover()
			// Each one only once, so that no later event can cover up a lost one.
			wait.NonSlidingUntilWithContext(churning, func(context.Context) {
				if deleted < count {
					Expect(cluster.Client.Delete(ctx, checksums.ConfigMapOf(namespace, checksums.SecretName(deleted)))).To(Succeed())
					deleted++
				}
			}, 100*time.Millisecond)
		})

		start("old-3", 2*time.Minute)
		idle()
		fleet.Kubeconfig = behindLink
		for i := range 4 {
			start(fmt.Sprint("new-", i), 10*time.Second)
			Expect(fleet.Remove(fmt.Sprint("old-", i)).Terminate()).To(BeZero())
		}
		idle()
		fleet.Remove("new-0").Kill()
		killed := time.Now()
		idle()
		AddReportEntry("SIGKILL to all moved Secrets reconciled, with a Lease of 10 s", time.Since(killed))

		stop()
		churn.Wait()
		AddReportEntry("ConfigMaps deleted", deleted)
		Expect(deleted).To(BeNumerically(">", 50))
		Eventually(verify).WithPolling(time.Second).Should(Succeed())
	})

	It("is back with no move and no restart of a shard after the API server was away for longer than every Lease", func() {
		before := idle()
		sharderLink.Cut()
		shardLink.Cut()
		Consistently(cluster.Settled, "16s", "1s").WithArguments(ctx, checksums.Ring, "new-1", "new-2", "new-3").Should(Equal(before))
		Expect(must(fleet.States(ctx))).To(HaveEach(HaveField("Partitions", 0)))
		Expect(cluster.Client.Delete(ctx, checksums.ConfigMapOf(namespace, checksums.SecretName(count-1)))).To(Succeed())

		Eventually(sharder.Done()).Should(BeClosed())
		Expect(sharder.Output()).To(And(ContainSubstring("leader election lost"), Not(ContainSubstring("is forbidden: User"))))

		sharderLink.Intercept(nil)
		shardLink.Intercept(nil)
		returned := time.Now()
		startSharder()
		Expect(idle()).To(Equal(before))
		AddReportEntry("Return of the API server to every partition open", time.Since(returned))
		Eventually(func() float64 {
			return must(sharder.Metrics(ctx)).Sum("ringshard_ring_partitions_held", "ring=checksum")
		}).
			Should(BeEquivalentTo(partition.Max))
		AddReportEntry("Return of the API server to the sharder leading", time.Since(returned))
		Eventually(verify).WithPolling(time.Second).Should(Succeed())
		Expect(idle()).To(Equal(before))
	})

	It("rejects no Secret while the webhook is unreachable, and reconciles them with no label", func() {
		Expect(sharder.Terminate()).To(BeZero())
		Expect(checksums.Create(ctx, cluster.Client, "during-outage", 20)).To(Succeed())
		reconciled := func() error { return checksums.Verify(ctx, cluster.Client, "during-outage", 20) }
		Eventually(reconciled).Should(Succeed())
		startSharder()
		Consistently(reconciled).Should(Succeed())
	})

	It("follows a change to a Secret, and puts right a ConfigMap that was tampered with", func() {
		secret, tampered := &corev1.Secret{}, checksums.ConfigMapOf(namespace, checksums.SecretName(1))
		Expect(cluster.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: checksums.SecretName(0)}, secret)).To(Succeed())
		secret.Data = map[string][]byte{"other": []byte("value"), "empty": {}}
		Expect(cluster.Client.Update(ctx, secret)).To(Succeed())
		tampered.Data = map[string]string{"wrong": "and with no label or owner"}
		Expect(cluster.Client.Update(ctx, tampered)).To(Succeed())
		Eventually(verify).WithPolling(time.Second).Should(Succeed())
		for name, shard := range fleet.Shards {
			Expect(shard.Output()).NotTo(ContainSubstring("is forbidden: User"), name)
		}
	})
})

var _ = DescribeTable("A shard with bad input exits with the cause", func(arg, cause string) {
	shard := must(cluster.RunManager(testenv.Binary("checksum-controller"), cluster.Kubeconfig, "--ring=checksum", arg))
	DeferCleanup(shard.Kill)
	Eventually(shard.Done()).Should(BeClosed())
	Expect(shard.ExitCode()).NotTo(BeZero())
	Expect(shard.Output()).To(ContainSubstring(cause))
},
	Entry(nil, "--shard-name=not_valid", `--shard-name "not_valid" is not a valid name`),
	Entry(nil, "--lease-duration=15", `invalid value "15" for flag -lease-duration`),
	Entry(nil, "--lease-duration=10m", "from 1s to 2m"),
	Entry(nil, "--workers=0", "must be at least 1"),
	Entry(nil, "checksum", `unexpected argument "checksum"`),
)
