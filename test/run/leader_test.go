//go:build linux

package run_test

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/test/testenv"
)

// campaign is the leader election of an unsharded replica.
func campaign(lease string) (leads func() bool, stop func()) {
	elector := must(leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			Client:     coordinationclient.NewForConfigOrDie(cluster.Config),
			LeaseMeta:  metav1.ObjectMeta{Namespace: example, Name: lease},
			LockConfig: resourcelock.ResourceLockConfig{Identity: "unsharded"},
		},
		LeaseDuration: time.Minute, RenewDeadline: 30 * time.Second, RetryPeriod: 200 * time.Millisecond, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(context.Context) {}, OnStoppedLeading: func() {}},
	}))
	running, cancel := context.WithCancel(ctx)
	DeferCleanup(cancel)
	go elector.Run(running)
	return elector.IsLeader, cancel
}

var _ = Describe("a program's leader Lease", func() {
	const program = "echo pid $$; exec sleep 600"

	It("keeps the shards and an unsharded replica apart, in both directions", func() {
		r := newRing("leader", 2)
		leads, stop := campaign("program")
		Eventually(leads).Should(BeTrue())

		probes := must(testenv.FreeAddress())
		a := r.start("a", "--leader-lease=program", "--health-probe-bind-address="+probes, "--", "sh", "-c", program)
		b := r.start("b", "--leader-lease= "+example+"/Program\r\n", "--", "sh", "-c", program)
		Eventually(a.Output).Should(ContainSubstring("holds the leader Lease reloader/program"))
		Eventually(get("http://"+probes+"/readyz")).Should(Equal("ok"), "a rollout must be able to stop the leader")
		Consistently(r.members, 2*time.Second).Should(BeEmpty())
		stop()
		r.settled("a", "b")
		processIn(a.Output)
		processIn(b.Output)

		leads, _ = campaign("program")
		a.Terminate()
		Consistently(leads, 6*time.Second).Should(BeFalse(), "that is longer than the Lease lasts")
		b.Terminate()
		Eventually(leads).Should(BeTrue())
	})

	It("is left alone by a shard whose ring does not exist", func() {
		shard := ring("mistyped").start("a", "--leader-lease=untouched", "--", "sh", "-c", program)
		Eventually(shard.Output).Should(ContainSubstring("does not exist"))
		Consistently(func() error {
			return cluster.Client.Get(ctx, client.ObjectKey{Namespace: example, Name: "untouched"}, &coordinationv1.Lease{})
		}, time.Second).Should(MatchError(ContainSubstring("not found")))
	})
})
