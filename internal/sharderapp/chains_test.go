package sharderapp_test

import (
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	eventsv1 "k8s.io/api/events/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/ring/placement"
)

var _ = Describe("An ownership chain", func() {
	var (
		ns string
		r  ring
	)
	BeforeEach(func() {
		ns = newNamespace()
		r = newRing(secrets.controlling(serviceAccounts, roles, configMaps), nodes.controlling(serviceAccounts))
		r.Spec.NamespaceSelector = only(ns)
	})
	// descend creates objects of the kinds, each controlled by the one before.
	descend := func(root object, kinds ...kind) (chain []object) {
		for _, k := range kinds {
			root = k.create(ns, ownedBy(root))
			chain = append(chain, root)
		}
		return chain
	}
	events := func() (found []eventsv1.Event) {
		var list eventsv1.EventList
		Expect(k8s.List(ctx, &list, client.MatchingFields{"regarding.name": r.Name, "reportingController": "ringshard.dev/labeller"})).To(Succeed())
		return list.Items
	}

	It("lands in the partition of a namespaced or a cluster-scoped root", func() {
		roots := []object{secrets.create(ns), nodes.create("")}
		existing := [][]object{descend(roots[0], serviceAccounts, roles, configMaps), descend(roots[1], serviceAccounts, roles, configMaps)}
		r.start().awaitWebhook(secrets.new(ns))
		for i, root := range roots {
			Expect(r.labels(existing[i]...)()).To(HaveEach(r.partitionOf(root)))
			Expect(descend(root, serviceAccounts, roles, configMaps)).To(HaveEach(WithTransform(r.labelOf, Equal(r.partitionOf(root)))))
		}
	})

	It("of a kind that owns its own kind is labelled from the deepest up", func() {
		r.Spec.Resources[0] = secrets.controlling(secrets, configMaps)
		root := secrets.create(ns)
		chain := append([]object{root}, descend(root, secrets, secrets, secrets, configMaps)...)
		r.start().awaitWebhook(secrets.new(ns))
		Expect(r.labels(chain...)()).To(HaveEach(r.partitionOf(root)))
		for i := range len(chain) - 1 {
			Expect(writtenAt(chain[i+1])).To(BeNumerically("<", writtenAt(chain[i])))
		}
		Expect(r.labelOf(secrets.create(ns, ownedBy(chain[2]), generateName))).To(Equal(r.partitionOf(root)))

		By("making an orphan the root of its descendants")
		update(chain[2], orphaned)
		Eventually(r.labels(chain[2:]...)).Should(HaveEach(r.partitionOf(chain[2])))
		Expect(writtenAt(chain[4])).To(BeNumerically("<", writtenAt(chain[2])))
		Expect(r.labels(chain[:2]...)()).To(HaveEach(r.partitionOf(root)))
	})

	It("takes in a child that was made before its parent", func() {
		r.start().awaitWebhook(secrets.new(ns))
		root := secrets.new(ns)
		parent := serviceAccounts.new(ns, ownedBy(root))
		early := descend(parent, roles, configMaps)
		Consistently(r.labels(early...)).Should(HaveEach(none))
		Expect(r.labelOf(create(parent))).To(Equal(r.partitionOf(root)))
		Eventually(r.labels(early...)).Should(HaveEach(r.partitionOf(root)))
	})

	DescribeTable("follows an object in its middle that is adopted or orphaned", func(webhook bool) {
		if !webhook {
			startSharder(withoutWebhook)
		}
		first, second, middle := secrets.create(ns), nodes.create(""), serviceAccounts.create(ns)
		all := r.labels(append(descend(middle, roles, configMaps), middle)...)
		r.start()
		Expect(all()).To(HaveEach(none))

		update(middle, ownedBy(first))
		Eventually(all).Should(HaveEach(r.partitionOf(first)))
		// A shard's client sets the right label along with the owner.
		update(middle, ownedBy(second), labelled(r.label(), r.partitionOf(second)))
		Eventually(all).Should(HaveEach(r.partitionOf(second)))
		update(middle, orphaned)
		Consistently(all).Should(HaveEach(r.partitionOf(second)))
	}, Entry("with the webhook", true), Entry("without it", false))

	It("costs nothing when an owner changes in another way, and keeps its labels when one is deleted", func() {
		root := secrets.create(ns)
		chain := descend(root, serviceAccounts, roles, configMaps)
		r.start()
		update(chain[0], labelled("app", "x"))
		Expect(k8s.Delete(ctx, chain[1])).To(Succeed())
		update(chain[2], labelled("app", "x"))
		Consistently(r.labels(chain[2])).Should(HaveEach(r.partitionOf(root)))
		Expect(r.count(labellerAudits)()).To(BeEquivalentTo(1))
	})

	It("with a cycle is reported once for each object, and comes back when it is mended", func() {
		root := secrets.create(ns)
		cycle := descend(root, serviceAccounts, roles)
		r.start()
		update(cycle[0], ownedBy(cycle[1]))
		Eventually(events).Should(HaveLen(2))
		Expect(r.labels(cycle...)()).To(HaveEach(r.partitionOf(root)))
		for _, obj := range cycle {
			update(obj, labelled("app", "x"))
			Expect(events()).To(ContainElement(And(HaveField("Reason", "OwnerCycle"), HaveField("Note", ContainSubstring(obj.GetName())))))
		}
		Consistently(r.count(flawedChains)).Should(BeEquivalentTo(2))
		Expect(r.count(labellerAudits)()).To(BeEquivalentTo(2))
		Expect(r.ready()).To(beReady())

		other := secrets.create(ns)
		update(cycle[0], ownedBy(other))
		Eventually(r.labels(cycle...)).Should(HaveEach(r.partitionOf(other)))
	})

	It("is followed up to the depth limit, and reported beyond it", func() {
		r.start()
		root := secrets.create(ns)
		chain := descend(root, slices.Repeat([]kind{configMaps}, placement.MaxDepth+1)...)
		Eventually(r.labels(chain[:placement.MaxDepth]...)).Should(HaveEach(r.partitionOf(root)))
		tooDeep := chain[placement.MaxDepth]
		Eventually(events).Should(ConsistOf(And(HaveField("Reason", "OwnerChainTooDeep"), HaveField("Related.Name", tooDeep.GetName()))))
		Expect(r.labels(tooDeep)()).To(HaveEach(none))
		Expect(r.count(flawedChains)()).To(BeEquivalentTo(1))
	})
})
