package labeller

import (
	"slices"
	"strconv"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func TestOverflowBecomesOneAudit(t *testing.T) {
	b := newBacklog()
	for i := range maxBacklog {
		b.add(item{obj: &metav1.ObjectMeta{UID: types.UID(strconv.Itoa(i))}})
		b.add(item{obj: &metav1.ObjectMeta{UID: "0"}})
	}
	if audits := b.takeAudits(); len(audits) > 0 {
		t.Fatalf("a backlog within its bound asked for %q", audits)
	}
	b.add(item{obj: &metav1.ObjectMeta{UID: "one too many"}})
	if b.deferred("ns") {
		t.Error("an overflow moves nothing, so main objects need not wait")
	}
	if audits, items := b.takeAudits(), b.takeItems(); !slices.Equal(audits, []string{metav1.NamespaceAll}) || len(items) > 0 {
		t.Errorf("got the audits %q and %d items", audits, len(items))
	}
}

func TestManyNamespacesBecomeOneAudit(t *testing.T) {
	for namespaces, want := range map[int]int{maxScopes: maxScopes, maxScopes + 5: 1} {
		b := newBacklog()
		for i := range namespaces {
			b.moved(strconv.Itoa(i))
		}
		if !b.deferred("0") {
			t.Error("a namespace was forgotten")
		}
		if got := len(b.takeAudits()); got != want {
			t.Errorf("%d namespaces gave %d audits, want %d", namespaces, got, want)
		}
	}
}

func TestMainObjectsWaitForAFewAuditsOnly(t *testing.T) {
	b := newBacklog()
	var waited []bool
	for range maxDeferrals + 2 {
		b.moved("restless")
		if b.deferred("calm") {
			t.Fatal("a main object in another namespace waits")
		}
		waited = append(waited, b.deferred("restless"))
		b.takeAudits()
	}
	if want := append(slices.Repeat([]bool{true}, maxDeferrals), false, true); !slices.Equal(waited, want) {
		t.Errorf("got %v, want %v", waited, want)
	}
}

func TestSiftingKeepsALaterEvent(t *testing.T) {
	b := newBacklog()
	b.add(item{obj: &metav1.ObjectMeta{UID: "a"}, unsure: true})
	sifted := b.unsure()[0]
	b.add(item{obj: &metav1.ObjectMeta{UID: "a"}})
	b.settle(sifted, false)
	if items := b.takeItems(); len(items) != 1 {
		t.Errorf("the backlog has %d items, want the later event", len(items))
	}
}
