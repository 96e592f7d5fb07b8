package decide

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/ringshard/ringshard/internal/kube/selectors"
	"github.com/ringshard/ringshard/internal/ring/placement"
)

// SameProgram takes the Status.Parts of two rings, and reports whether a controller is at work in both.
func SameProgram(a, b string) bool {
	others := strings.Fields(b)
	return slices.ContainsFunc(strings.Fields(a), func(part string) bool { return slices.Contains(others, part) })
}

// Overlap names main objects that both rings select, or returns "". The sharder may not read the objects, so two
// objectSelectors overlap if any labels could match both.
func Overlap(a, b *placement.Ring, namespaces []metav1.PartialObjectMetadata) string {
	shared := slices.IndexFunc(namespaces, func(n metav1.PartialObjectMetadata) bool {
		return a.NamespaceSelector.Matches(labels.Set(n.Labels)) && b.NamespaceSelector.Matches(labels.Set(n.Labels))
	})
	for _, kind := range a.Kinds {
		other := b.Kind(kind.GroupKind)
		if !kind.Main || other == nil || !other.Main {
			continue
		}
		switch both, _ := selectors.Compare(kind.ObjectSelector, other.ObjectSelector); {
		case !both:
		case !kind.Namespaced && kind.GroupKind != placement.NamespaceKind:
			return kind.Resource.GroupResource().String() + ", to which no namespaceSelector applies"
		case shared >= 0:
			return fmt.Sprintf("%s in namespace %s", kind.Resource.GroupResource(), namespaces[shared].Name)
		}
	}
	return ""
}

// SeeOverlaps takes the other rings of the same program that select objects of this one, each as "ring (objects)".
// It reports whether that is news.
func (r *Ring) SeeOverlaps(overlaps []string) (news bool) {
	news, r.overlaps = !slices.Equal(r.overlaps, overlaps), overlaps
	return news
}

func explainOverlaps(overlaps []string) string {
	return "The same program reconciles objects of this ring in other rings too, so two processes can work on one at once: " + list(overlaps) +
		". Give the rings selectors that exclude each other, or take the resource out of all but one."
}
