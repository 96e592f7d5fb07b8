package stalls_test

import (
	"encoding/json"
	"net/http"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

func (w *world) withWebhook(mgr ctrl.Manager) error {
	mgr.GetWebhookServer().Register("/convert", http.HandlerFunc(convert))
	return w.plain(mgr)
}

// startUnsharded starts the version from before the ring, and waits until it leads.
func (w *world) startUnsharded(name string) *replica {
	GinkgoHelper()
	defer func(m mode) { w.mode = m }(w.mode)
	w.mode = unsharded
	r := w.start(name, w.plain)
	Eventually(r.log).Should(ContainSubstring("Starting workers"))
	return r
}

// column returns what `kubectl get controllerrings` shows of the ring.
func (w *world) column(name string) any {
	GinkgoHelper()
	var table metav1.Table
	Expect(json.Unmarshal(must(must(discovery.NewDiscoveryClientForConfig(cluster.Config)).RESTClient().Get().
		AbsPath("/apis/ringshard.dev/v1alpha1/controllerrings", w.name).SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io").DoRaw(ctx)), &table)).To(Succeed())
	i := slices.IndexFunc(table.ColumnDefinitions, func(c metav1.TableColumnDefinition) bool { return c.Name == name && c.Priority == 0 })
	Expect(i).NotTo(Equal(-1), "no column %s", name)
	return table.Rows[0].Cells[i]
}

var _ = Describe("Green means working:", func() {
	It("without the sharder a rollout stalls while old replicas work, and no longer", func() {
		fresh, namesake, first, alone := newWorld(whole, resource("secrets")), newWorld(share, resource("secrets")), newWorld(whole, resource("secrets")), newWorld(whole, resource("secrets"))
		for _, w := range []*world{fresh, namesake, alone} {
			w.start("a", w.plain, brisk)
		}
		namesake.start("b", namesake.plain, brisk)
		for _, w := range []*world{fresh, namesake, alone} {
			w.settle()
		}
		first.startUnsharded("old")

		var stalled []*replica
		withoutSharder(func() {
			namesake.replicas[0].stop()
			stalled = []*replica{
				fresh.start("b", fresh.plain, brisk), fresh.start("c", fresh.withWebhook, brisk, webhookServer),
				namesake.start("a", namesake.plain, brisk), first.start("a", first.withWebhook, brisk, webhookServer),
			}
			alone.replicas[0].stop()
			Eventually(alone.start("b", alone.withWebhook, brisk, webhookServer).ready).Should(Succeed())
			allStall := func(g Gomega) {
				for _, r := range stalled {
					g.Expect(r.ready()).To(MatchError(ContainSubstring("no sharder")), "%s of %s", r.name, r.world.name)
				}
			}
			Eventually(allStall).Should(Succeed())
			Consistently(allStall, pastGrace, "250ms").Should(Succeed())
			fresh.await("", fresh.secrets(1)...)

			fresh.replicas[0].stop()
			Eventually(stalled[1].ready).Should(Succeed())
		})
		for _, r := range stalled {
			Eventually(r.ready).Should(Succeed())
		}
	})

	It("kubectl get shows for how long the sharder has been gone", func() {
		w := newWorld(whole, resource("secrets"))
		recent := MatchRegexp(`^\d+s$`)
		Eventually(w.column).WithArguments("Heartbeat").Should(And(Not(BeNil()), recent))
		withoutSharder(func() {
			// As if ten minutes had passed.
			then := time.Now().Add(-10 * time.Minute).UTC().Format(time.RFC3339)
			Expect(api.Status().Patch(ctx, w.ring(), client.RawPatch(types.MergePatchType, []byte(`{"status":{"lastHeartbeatTime":"`+then+`"}}`)))).To(Succeed())
			Expect(w.column("Heartbeat")).To(Equal("10m"))
		})
		Eventually(w.column).WithArguments("Heartbeat").Should(recent)
	})

	It("shards whose ring is deleted export what the alert asks for", func() {
		w := newWorld(whole, resource("secrets"))
		missing := func() (values []float64) {
			for _, family := range must(metrics.Registry.Gather()) {
				for _, m := range family.GetMetric() {
					if family.GetName() == "ringshard_shard_ring_missing" && m.GetLabel()[0].GetValue() == w.name {
						values = append(values, m.GetGauge().GetValue())
					}
				}
			}
			return values
		}
		w.start("a", w.plain)
		w.settle()
		Expect(missing()).To(ConsistOf(0.0))
		Expect(api.Delete(ctx, w.ring())).To(Succeed())
		Eventually(missing).Should(ConsistOf(1.0))
		w.edit(resource("secrets"))
		Eventually(missing).Should(ConsistOf(0.0))
	})
})
