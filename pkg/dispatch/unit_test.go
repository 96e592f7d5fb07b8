package dispatch

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func TestEarliest(t *testing.T) {
	after := func(d time.Duration) reconcile.Result { return reconcile.Result{RequeueAfter: d} }
	now := reconcile.Result{Requeue: true} //nolint:staticcheck // Handlers can still return it.
	for _, c := range [][3]reconcile.Result{
		{{}, {}, {}},
		{{}, after(5), after(5)},
		{after(-1), after(5), after(5)},
		{after(3), after(5), after(3)},
		{now, after(5), now},
		{{Priority: new(-1)}, after(5), {RequeueAfter: 5, Priority: new(-1)}},
		{{RequeueAfter: 9, Priority: new(2)}, {RequeueAfter: 5, Priority: new(1)}, {RequeueAfter: 5, Priority: new(2)}},
	} {
		NewWithT(t).Expect([]reconcile.Result{earliest(c[0], c[1]), earliest(c[1], c[0])}).To(HaveEach(c[2]))
	}
}

func TestSelectorsAgainstEveryLabelSet(t *testing.T) {
	var universe []labels.Set
	values := []string{"absent", "", "p", "q", "z", "0", "00", "1", "01", "2", "02", "3", "4"}
	for _, a := range values {
		for _, b := range values {
			set := labels.Set{"a": a, "b": b}
			for key, value := range set {
				if value == "absent" {
					delete(set, key)
				}
			}
			universe = append(universe, set)
		}
	}
	requirement := rapid.StringMatching(`![ab]|[ab](|!?=[pq12]?| (not)?in \([pq012],[pq012]\)|[<>][0-3])`)
	selector := rapid.Custom(func(t *rapid.T) labels.Selector {
		s, err := labels.Parse(strings.Join(rapid.SliceOfN(requirement, 0, 3).Draw(t, "requirements"), ","))
		if err != nil {
			t.Fatal(err)
		}
		return s
	})
	rapid.Check(t, func(t *rapid.T) {
		a := selector.Draw(t, "a")
		for _, b := range rapid.SliceOfN(selector, 20, 20).Draw(t, "b") {
			some, both, same := false, false, true
			for _, set := range universe {
				some = some || a.Matches(set)
				both = both || a.Matches(set) && b.Matches(set)
				same = same && a.Matches(set) == b.Matches(set)
			}
			if overlap(a, b) != both || some && equivalent(a, b) != same {
				t.Fatalf("%q and %q: want overlap %t, equivalent %t", a, b, both, same)
			}
		}
	})
}

func TestTombstones(t *testing.T) {
	key := types.NamespacedName{Name: "a"}
	state := func(uid types.UID, version string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: uid, ResourceVersion: version}}
	}
	run := func(name string, f func(Gomega, *Dispatcher[*corev1.Secret])) {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { f(NewWithT(t), New(&corev1.Secret{})) })
		})
	}
	pass := func(d time.Duration) { time.Sleep(d); synctest.Wait() }

	run("expire unless a reconcile keeps asking", func(g Gomega, d *Dispatcher[*corev1.Secret]) {
		d.deleted.add(state("1", "1"), tombstoneLife)
		for range 10 {
			pass(1000 * time.Second)
			g.Expect(d.deleted.pending(key)).To(HaveLen(1))
		}
		pass(tombstoneLife)
		g.Expect(d.deleted.byKey).To(BeEmpty())
	})
	run("keep the latest event of a UID, also while an earlier one is being settled", func(g Gomega, d *Dispatcher[*corev1.Secret]) {
		d.deleted.add(state("1", "1"), tombstoneLife)
		earlier := d.deleted.pending(key)
		d.deleted.add(state("1", "2"), tombstoneLife)
		g.Expect(d.deleted.pending(key)).To(HaveLen(1))
		d.deleted.forget(key, earlier[0])
		g.Expect(d.deleted.pending(key)[0].last.ResourceVersion).To(Equal("2"))
	})
}
