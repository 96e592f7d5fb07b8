package stalls_test

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/test/testenv"
)

// brisk makes a shard report every second, and its ring's grace 5 s.
func brisk(r *replica) { r.shard.LeaseDuration = 5 * time.Second }

// pastGrace is long enough for a report and the grace of brisk shards.
const pastGrace = 8 * time.Second

// condition returns, for example, "False NoShards: No shard is available."
func (w *world) condition(kind string) string {
	ring := w.ring()
	Expect(api.Get(ctx, client.ObjectKeyFromObject(ring), ring)).To(Succeed())
	if c := meta.FindStatusCondition(ring.Status.Conditions, kind); c != nil {
		return fmt.Sprintf("%s %s: %s", c.Status, c.Reason, c.Message)
	}
	return ""
}

func (w *world) serving() string  { return w.condition(v1alpha1.ConditionServing) }
func (w *world) balanced() string { return w.condition(v1alpha1.ConditionBalanced) }

func (w *world) change(edit func(*v1alpha1.ControllerRingSpec)) {
	GinkgoHelper()
	ring := w.ring()
	Expect(api.Get(ctx, client.ObjectKeyFromObject(ring), ring)).To(Succeed())
	before := ring.DeepCopy()
	edit(&ring.Spec)
	Expect(api.Patch(ctx, ring, client.MergeFrom(before))).To(Succeed())
}

func (w *world) where(secret string) string {
	return string(must(exec.Command(testenv.Binary("ringshard"), "where", "secret/"+secret, "-n", w.name, "--kubeconfig", cluster.Kubeconfig).Output()))
}

var _ = Describe("Green means working:", func() {
	It("errors on one shard turn Serving false, and errors on all or of one object do not", func() {
		w := newWorld(whole, resource("secrets"))
		var broken atomic.Value
		broken.Store("")
		for _, name := range []string{"a", "b"} {
			w.start(name, func(mgr ctrl.Manager) error {
				return ctrl.NewControllerManagedBy(mgr).For(&corev1.Secret{}).Complete(reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
					if which := broken.Load(); which == "all" || which == name || req.Name == "s0" {
						return ctrl.Result{}, fmt.Errorf("no connection\x1b[2J\nfor %s", req.Name)
					}
					return w.noting(mgr)(ctx, req)
				}))
			}, brisk)
		}
		shares := w.settle()
		all := w.secrets(24)
		w.await("", all[1:]...)
		Eventually(w.where).WithArguments("s0").Should(MatchRegexp(`Held up: +\(ReconcileFails\) .*secret.*no connection.*for s0`))
		Expect(w.where("s1")).NotTo(ContainSubstring("for s0"))
		Consistently(w.serving, pastGrace).Should(HavePrefix("True"))

		broken.Store("all")
		w.set("1", all...)
		Consistently(w.serving, pastGrace).Should(HavePrefix("True"))

		broken.Store("b")
		w.set("2", all...)
		Eventually(w.serving).Should(MatchRegexp(`^False ReconcilesFail: .*b \(controller secret .* on a.*no connection.*for s\d+`))
		Expect(w.serving()).To(MatchRegexp(`^[[:print:]]*$`))
		for _, name := range all {
			if shares["b"].Has(w.partitionOf(name)) {
				Expect(w.where(name)).To(And(MatchRegexp(`no connection.*for %s\b`, name), Not(ContainSubstring("\x1b"))))
				break
			}
		}

		broken.Store("")
		w.set("3", all...)
		Eventually(w.serving).Should(HavePrefix("True"))
	})

	DescribeTable("a channel", func(m mode, leaderOnly bool) {
		w := newWorld(m, resource("secrets"))
		all, feed := w.secrets(12), make(chan struct{})
		program := func(mgr ctrl.Manager) error {
			events := make(chan event.GenericEvent)
			send := manager.RunnableFunc(func(ctx context.Context) error {
				select {
				case <-feed:
					for _, name := range all {
						events <- event.GenericEvent{Object: w.secret(name)}
					}
				case <-ctx.Done():
				}
				return nil
			})
			var feeder manager.Runnable = onEveryReplica{send}
			if leaderOnly {
				feeder = send
			}
			return errors.Join(mgr.Add(feeder), mgr.Add(idle), ctrl.NewControllerManagedBy(mgr).For(&corev1.Secret{}).
				WatchesRawSource(source.Channel(events, &handler.EnqueueRequestForObject{})).Complete(w.noting(mgr)))
		}
		w.start("a", program, brisk)
		w.start("b", program, brisk)
		w.settle()
		Eventually(w.serving).Should(HavePrefix("True"))
		close(feed)
		if leaderOnly {
			Eventually(w.serving).Should(MatchRegexp(`^False EventsDropped: .*[ab] \(a channel of controller secret`))
		} else {
			Consistently(w.serving, pastGrace).Should(HavePrefix("True"))
		}
	},
		Entry("that the leader feeds turns Serving false", whole, true),
		Entry("that the leader feeds turns Serving false in Share", share, true),
		Entry("that every replica feeds does not", whole, false),
	)

	It("a right that an edit of the ring calls for is named", func() {
		w := newWorld(whole, resource("secrets"))
		account := w.account()
		w.allow("ringshard.dev", "*", "list", "watch")
		w.allow("", "secrets", "list", "watch")
		w.allow("coordination.k8s.io", "leases", "get", "create", "update")
		a := w.start("a", w.withWebhook, account, webhookServer)
		w.await("", w.secrets(1)...)
		w.change(func(spec *v1alpha1.ControllerRingSpec) {
			spec.NamespaceSelector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: "tier", Operator: metav1.LabelSelectorOpDoesNotExist}}
		})
		Eventually(w.serving, "14s").Should(MatchRegexp(`^False MissingRBAC: .*a \(list, watch on namespaces\)`))
		Expect(w.where("s0")).To(ContainSubstring("list, watch on namespaces"))
		Expect(a.ready()).To(Succeed(), "its webhooks must stay in their Service")

		role := create(&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: w.name}, Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: []string{"namespaces"}, Verbs: []string{"list", "watch"}},
		}})
		create(&rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: w.name}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: w.name, Name: "operator"}},
		})
		w.set("changed", "s0")
		w.await("changed", "s0")
		Eventually(w.serving).Should(HavePrefix("True"))
	})

	It("the right on the singletons' Lease is named", func() {
		w, home := newWorld(whole, resource("secrets")), newWorld(unsharded)
		account := w.account()
		w.allow("ringshard.dev", "*", "list", "watch")
		w.allow("", "secrets", "list", "watch")
		w.allow("coordination.k8s.io", "leases", "get", "create", "update")
		leases := func(names []string, verbs ...string) rbacv1.PolicyRule {
			return rbacv1.PolicyRule{APIGroups: []string{"coordination.k8s.io"}, Resources: []string{"leases"}, ResourceNames: names, Verbs: verbs}
		}
		role := create(&rbacv1.Role{ObjectMeta: home.meta("leader"), Rules: []rbacv1.PolicyRule{leases([]string{"operator"}, "get", "update"), leases(nil, "create")}})
		create(&rbacv1.RoleBinding{
			ObjectMeta: home.meta("leader"), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: role.Name},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: w.name, Name: "operator"}},
		})
		a := w.start("a", func(mgr ctrl.Manager) error {
			return errors.Join(w.plain(mgr), mgr.Add(manager.RunnableFunc(func(context.Context) error { w.note("singleton", "ran"); return nil })))
		}, account, brisk, func(r *replica) { r.options.LeaderElectionNamespace = home.name })
		named := ContainSubstring("get, update on leases.coordination.k8s.io in namespace " + home.name + " named operator-singletons")
		Eventually(a.ready).Should(MatchError(named))
		Eventually(w.balanced).Should(named)

		role.Rules[0].ResourceNames = append(role.Rules[0].ResourceNames, "operator-singletons")
		Expect(api.Update(ctx, role)).To(Succeed())
		w.await("ran", "singleton")
		Eventually(w.serving).Should(HavePrefix("True"))
	})

	It("shards that stand by for an old leader say so", func() {
		w := newWorld(whole, resource("secrets"))
		Eventually(w.balanced).Should(And(HavePrefix("False NoShards"), Not(ContainSubstring("--ring"))))
		old := w.startUnsharded("old")
		a := w.start("a", w.plain, brisk)
		standsBy := MatchRegexp(`^False StandingBy: .*a \(.* holds the leader Lease %s/operator`, w.name)
		Eventually(w.balanced).Should(standsBy)
		Expect(w.serving()).To(standsBy)
		Eventually(a.ready).Should(Succeed())
		old.stop()
		Eventually(w.serving).Should(HavePrefix("True"))
		Eventually(w.balanced).ShouldNot(ContainSubstring("leader Lease"))
	})

	It("shards that stand by for a version with other singletons say so", func() {
		w := newWorld(whole, resource("secrets"))
		w.start("old", w.plain, brisk)
		w.settle()
		w.start("new", func(mgr ctrl.Manager) error {
			return errors.Join(w.plain(mgr), ctrl.NewControllerManagedBy(mgr).For(&corev1.ConfigMap{}).Complete(w.noting(mgr)))
		}, brisk)
		Eventually(w.balanced).Should(MatchRegexp(`^True .*new \(a version with other singleton controllers holds the leader Lease`))
		Expect(w.serving()).To(HavePrefix("True"))
	})

	It("two rings of one program that select the same object both say so", func() {
		one, other, foreign := newWorld(whole, resource("secrets")), newWorld(whole, resource("secrets")), newWorld(whole, resource("secrets"))
		everyNamespace := func(r *replica) { r.options.Cache.DefaultNamespaces = nil }
		selects := func(w *world, namespaces ...string) {
			w.change(func(spec *v1alpha1.ControllerRingSpec) {
				spec.NamespaceSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
					{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: namespaces},
				}}
			})
		}
		// They have only a namespace in common that does not exist, and the third is another program's.
		selects(one, one.name, "absent")
		selects(other, other.name, "absent")
		selects(foreign, one.name)
		foreign.start("a", func(mgr ctrl.Manager) error {
			return ctrl.NewControllerManagedBy(mgr).Named("foreign").For(&corev1.Secret{}).Complete(foreign.noting(mgr))
		}, brisk, everyNamespace)
		for _, w := range []*world{one, other} {
			w.start("a", w.plain, brisk, everyNamespace)
			w.await("", w.secrets(1)...)
			Eventually(w.serving).Should(HavePrefix("True"))
		}
		Consistently(one.serving, "3s").Should(HavePrefix("True"))

		selects(other, other.name, one.name)
		Eventually(one.serving).Should(MatchRegexp(`^False RingsOverlap: .*%s \(secrets in namespace %s\)`, other.name, one.name))
		Eventually(other.serving).Should(MatchRegexp(`^False RingsOverlap: .*%s \(secrets in namespace %[1]s\)`, one.name))
		Expect(foreign.serving()).To(HavePrefix("True"))

		Expect(api.Delete(ctx, other.ring())).To(Succeed())
		Eventually(one.serving).Should(HavePrefix("True"))
	})
})

// idle gives a program a leader.
var idle = manager.RunnableFunc(func(context.Context) error { return nil })

type onEveryReplica struct{ manager.Runnable }

func (onEveryReplica) NeedLeaderElection() bool { return false }
