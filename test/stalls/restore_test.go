package stalls_test

import (
	"fmt"
	"os"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/test/testenv"
)

// stopped calls do with the directory of etcd while that and the API server are down.
func stopped(do func(data string)) {
	GinkgoHelper()
	plane := &cluster.Env.ControlPlane
	Expect(plane.APIServer.Stop()).To(Succeed())
	Expect(plane.Etcd.Stop()).To(Succeed())
	do(plane.Etcd.DataDir)
	Expect(plane.Etcd.Start()).To(Succeed())
	Expect(plane.APIServer.Start()).To(Succeed())
	Eventually(func() error { return api.List(ctx, &corev1.SecretList{}, client.InNamespace("none")) }).Should(Succeed())
}

// It has no meaning unsharded: client-go's informers wait until the revision is as high as it was.
var _ = It("Shards recover when etcd is restored with no bump of its revision, before and after a move", func() {
	both := []*world{newWorld(share, resource("secrets")), newWorld(whole, resource("secrets"))}
	var all []string
	for _, w := range both {
		all = w.secrets(20)
		// They outlast the outages, so they never join anew.
		patient := func(r *replica) { r.shard.LeaseDuration = 2 * time.Minute }
		w.start("a", w.plain, patient)
		w.start("b", w.plain, patient)
		w.settle()
		w.await("", all...)
	}
	snapshot := GinkgoT().TempDir()
	withoutSharder(func() {
		stopped(func(data string) { Expect(os.CopyFS(snapshot, os.DirFS(data))).To(Succeed()) })
		// The rest of the test must not use up the revisions that are lost.
		for i := range 1000 {
			both[0].set(fmt.Sprint(i), all[0])
		}
		for _, w := range both {
			w.set("undone", all...)
			w.await("undone", all...)
			// With no sharder it gets no label, so the copy of another's stands in.
			extra, like := w.secret("extra"), w.secret(all[0])
			Expect(api.Get(ctx, client.ObjectKeyFromObject(like), like)).To(Succeed())
			for key := range like.Labels {
				extra.Labels = map[string]string{key: fmt.Sprint(w.partitionOf(extra.Name))}
			}
			w.await("", create(extra).Name)
		}
		stopped(func(data string) {
			Expect(os.RemoveAll(data)).To(Succeed())
			Expect(os.CopyFS(data, os.DirFS(snapshot))).To(Succeed())
		})
	})
	for _, w := range both {
		w.await("", all...)
		w.await(gone, "extra")
		w.replicas[1].stop()
		w.settle()
		w.set("changed", all...)
		w.await("changed", all...)
	}
})

// Unsharded, the leader loses its Lease in the outage, and starts again with no memory.
var _ = It("An embedded ring recovers when etcd is restored to an earlier table", func() {
	w := newWorld(whole)
	all, id := w.secrets(20), w.name+"/"+w.name
	start := func(name string) *replica {
		return w.start(name, w.plain, func(r *replica) { r.shard.Embedded, r.shard.LeaseDuration = true, 10*time.Second })
	}
	settle := func(names ...string) {
		GinkgoHelper()
		Eventually(func() (testenv.Shares, error) { return cluster.Settled(ctx, id, names...) }).ShouldNot(BeEmpty())
	}
	start("a")
	start("b")
	lost := start("c")
	settle("a", "b", "c")
	snapshot := GinkgoT().TempDir()
	withoutSharder(func() {
		stopped(func(data string) { Expect(os.CopyFS(snapshot, os.DirFS(data))).To(Succeed()) })
		lost.stop()
		settle("a", "b")
		stopped(func(data string) {
			Expect(os.RemoveAll(data)).To(Succeed())
			Expect(os.CopyFS(data, os.DirFS(snapshot))).To(Succeed())
		})
	})
	settle("a", "b")
	w.set("changed", all...)
	w.await("changed", all...)
})
