package labeller

import (
	"context"
	"slices"
	"strconv"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"

	"github.com/ringshard/ringshard/internal/ring/placement"
)

// scripted answers GETs from a function, so that a test can put an event in the middle of one.
type scripted struct {
	metadata.ResourceInterface
	answer func() *metav1.ObjectMeta
}

func (s scripted) Resource(schema.GroupVersionResource) metadata.Getter { return s }
func (s scripted) Namespace(string) metadata.ResourceInterface          { return s }
func (s scripted) Get(context.Context, string, metav1.GetOptions, ...string) (*metav1.PartialObjectMetadata, error) {
	return &metav1.PartialObjectMetadata{ObjectMeta: *s.answer()}, nil
}

var middleKind = &placement.Kind{Controlled: true, Namespaced: true, ObjectSelector: labels.Everything()}

func middle(i int) placement.Ref {
	return placement.Ref{Kind: middleKind, Namespace: "ns", Name: strconv.Itoa(i)}
}

func controlledBy(name string) *metav1.ObjectMeta {
	return &metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{Name: name, Controller: new(true)}}}
}

func scriptedOwners(answer func() *metav1.ObjectMeta) (*owners, *[]string) {
	var moved []string
	return newOwners(&placement.Ring{}, scripted{answer: answer}, func(scope string) { moved = append(moved, scope) }), &moved
}

func TestAnEventDuringAReadIsNotLost(t *testing.T) {
	var o *owners
	stored := controlledBy("old")
	o, _ = scriptedOwners(func() *metav1.ObjectMeta {
		answer := stored
		stored = controlledBy("new")
		o.observe(middle(0), stored)
		return answer
	})
	if got, err := o.get(t.Context(), middle(0), false); err != nil || got.OwnerReferences[0].Name != "new" {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestOwnersAreBoundedAndStillNoticed(t *testing.T) {
	o, moved := scriptedOwners(func() *metav1.ObjectMeta { return controlledBy("old") })
	for i := range maxTrackedOwners + 1 {
		if o.blind() {
			t.Fatalf("blind after %d owners", i)
		}
		if _, err := o.get(t.Context(), middle(i), false); err != nil {
			t.Fatal(err)
		}
	}
	if !o.blind() || o.cached.Len() != maxCachedOwners || len(o.fingerprints) != maxTrackedOwners {
		t.Errorf("blind is %v with %d cached and %d tracked", o.blind(), o.cached.Len(), len(o.fingerprints))
	}
	o.observe(middle(0), controlledBy("old"))
	o.observe(middle(1), nil)
	o.observe(middle(2), controlledBy("new"))
	if !slices.Equal(*moved, []string{"ns"}) {
		t.Errorf("of owners long out of the cache, only the adopted one should ask for an audit; got %q", *moved)
	}
}
